"""An environment's arguments, and keeping the secret ones out of everything that is written."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, JsonValue, PlainSerializer, SerializationInfo

from peerpl.errors import UnplayableError

MAX_DEPTH = 16
NOT_STORED = "<not stored>"
WITH_SECRETS = {"secrets": True}  # the context of a dump that stays in memory
_WORDS = {"yes": True, "on": True, "no": False, "off": False, "none": None}
_SECRET_NAME = re.compile(
    r"secret|passw(or)?d|passphrase|credential"
    r"|(token|(api|access|private|licen[sc]e|auth|signing|ssh)_?key|(^|_)(pwd|auth|jwt)|authorization|cookie)$"
)
_LOGIN_IN_URL = re.compile(r"\w+://[^/\s@]*:[^/\s@]+@|\w+://\S*[?&]\w*(token|key|secret)=")


class Unquoted(str):
    """A word that YAML 1.2 reads as text, though its writer probably meant true, false or null."""

    @staticmethod
    def applies_to(text: str) -> bool:
        return text.lower() in _WORDS and text != "none"  # in lower case, that is an ordinary choice


def _as_meant(value: Any, depth: int = 0) -> Any:
    """An environment would take the text 'no' as true."""
    if depth > MAX_DEPTH:
        raise ValueError(f"is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {key: _as_meant(child, depth + 1) for key, child in value.items()}
    if isinstance(value, list):
        return [_as_meant(child, depth + 1) for child in value]
    return _WORDS[value.lower()] if isinstance(value, Unquoted) else value


def _is_secret(name: str, value: Any) -> bool:
    if isinstance(value, str) and _LOGIN_IN_URL.match(value):
        return True
    plain = re.sub(r"[^a-z0-9]+", "_", name.lower())
    return not isinstance(value, bool | None) and value != "" and bool(_SECRET_NAME.search(plain))


def _with_each_secret(value: Any, change: Callable[[str, Any], Any], name: str = "") -> Any:
    if value == NOT_STORED or _is_secret(name, value):
        return change(name, value)
    if isinstance(value, dict):
        return {key: _with_each_secret(child, change, str(key)) for key, child in value.items()}
    return [_with_each_secret(child, change, name) for child in value] if isinstance(value, list) else value


def without_secrets(values: dict[str, Any]) -> dict[str, Any]:
    hidden: dict[str, Any] = _with_each_secret(values, lambda _name, _value: NOT_STORED)
    return hidden


def with_secrets(kwargs: dict[str, Any], env_id: str) -> dict[str, Any]:
    """The arguments, with those that were not stored taken from the variables PEERPL_SECRET_NAME."""

    def supplied(name: str, value: Any) -> Any:
        variable = f"PEERPL_SECRET_{re.sub(r'[^A-Z0-9]+', '_', name.upper())}"
        if value == NOT_STORED and variable not in os.environ:
            raise UnplayableError(
                f"{env_id} needs its argument {name}, which looks like a secret and so was not stored; "
                f"give it with --env-kwargs, or in the variable {variable}"
            )
        return os.environ[variable] if value == NOT_STORED else value

    whole: dict[str, Any] = _with_each_secret(kwargs, supplied)
    return whole


def _dumped(values: dict[str, Any], info: SerializationInfo) -> dict[str, Any]:
    return values if info.context == WITH_SECRETS else without_secrets(values)


# JSON that may hold an environment's arguments, at any depth.
Discreet = Annotated[dict[str, JsonValue], PlainSerializer(_dumped, when_used="json")]
EnvKwargs = Annotated[Discreet, BeforeValidator(_as_meant)]
