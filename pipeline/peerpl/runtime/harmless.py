"""Which of an environment's arguments are plainly harmless, and so may be stored or printed.

Secrets come in too many forms to list, so this lists what is none.
"""

import re
from collections.abc import Iterable
from typing import Any

_LONGEST_WORD, _LONGEST_FILE_NAME = 32, 80
# As in human, RGB, PickCube, float32, 4x4 or 2024. A random key changes between its kinds of characters more.
_SYLLABLE = re.compile(r"\d{0,4}([a-z]+|[A-Z]+|[a-z]*([A-Z][a-z]{2,})+)\d{0,4}[dD]?|\d{0,8}")
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,10}$")
_ISSUED = re.compile(r"(sk|pk|rk|hf|gh[pousr]|glpat|xox[a-z])[-_]")  # how services start their keys

_ALWAYS_SECRET = re.compile(r"secret|passw|passphrase|passcode|credential|authori[sz]ation|authentication")
_SECRET_WORD = re.compile(
    r"(?!compass|bypass|lowpass|highpass|[dm]onkey|hockey|turkey).*(key|token|pass|pw|pwd|auth|cookie)s?"
    r"|(api|access|auth)(key|token).*|bearer|creds?|dsn|hmac|jwt|login|otp|pat|pin|psk|salt|session|sig|signature|totp"
)
_SECRET_CODE = re.compile(r"(access|auth|pin|security)_code|(^|_)pwd?(_|$)")  # also as a number
# Keys and tokens that are those of a dictionary or a model, as in filter_keys and max_tokens.
_OTHER_SENSE = re.compile(
    r"(^|_)(action|camera|filter|goal|image|info|max|min|n|num|obs|observation|reward|state|time)"
    r"_(key|token)s?$"
)


def _suggests_secret(name: str, *, of_number: bool) -> bool:
    """A number is what the last word of its name says, so key_reward is a reward."""
    spelt = re.sub(r"[^a-z]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")
    words = _OTHER_SENSE.sub(r"\1\2", spelt).split("_")
    telling = words[-1:] if of_number else words
    is_certain = _ALWAYS_SECRET.search("".join(words)) or _SECRET_CODE.search(spelt)
    return bool(is_certain) or any(map(_SECRET_WORD.fullmatch, telling))


def _labels_secret(entries: Iterable[Any]) -> bool:
    """As in [--token, abc] or {name: db_pass, value: abc}. A bare key is more often a thing in a maze."""
    texts = (one for one in entries if isinstance(one, str) and one != "key" and is_plain(one))
    return any(_suggests_secret(text, of_number=True) for text in texts)


def is_plain(text: str) -> bool:
    """Whether it is a short word, such as arm/angle, or the relative name of a file."""
    if len(text) > (_LONGEST_FILE_NAME if _EXTENSION.search(text) else _LONGEST_WORD) or text.startswith("/"):
        return False
    syllables = re.split(r"[-_./]", text)
    return all(len(one) <= _LONGEST_WORD and _SYLLABLE.fullmatch(one) for one in syllables)


def is_harmless(name: str, value: Any) -> bool:
    """Of a list, whether all its entries are. Of a mapping, whether its keys are."""
    if isinstance(value, list | tuple):
        return all(is_harmless(name, child) for child in value) and not _labels_secret(value[:-1])
    if isinstance(value, bool | None) or (isinstance(value, str) and not value):
        return True
    names_entry = name == "key" and re.fullmatch(r"[a-z_]+(/[a-z_]+)+", str(value))  # as of a dictionary
    if not names_entry and _suggests_secret(name, of_number=isinstance(value, int | float)):
        return False
    if isinstance(value, dict):
        labels = (child for key, child in value.items() if str(key).lower() in ("name", "key"))
        return all(is_plain(str(key)) for key in value) and not _labels_secret(labels)
    if isinstance(value, str):
        return is_plain(value) and not _ISSUED.match(value) and not _ALWAYS_SECRET.search(value.lower())
    return isinstance(value, int | float)
