"""Settings files as people save them."""

import time

import pytest

from peerpl import PeerPLError
from peerpl.config.yaml_files import MAX_NESTING, parse_yaml, read_settings

TEXT = "# café\nlr: 3e-4\nenv_kwargs:\n  name: Zoë\n  levels: [1.5, 2]\n"
CLEAN = {"lr": 0.0003, "env_kwargs": {"name": "Zoë", "levels": [1.5, 2]}}


def read(folder, content):
    (folder / "c.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_settings(folder / "c.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "  \n", " # a\u00a0note\n"])
def test_encodings_and_line_ends_give_the_clean_result(tmp_path, encoding, end):
    assert read(tmp_path, TEXT.replace("\n", end).encode(encoding)) == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"```yaml\n{TEXT}```\n", "line 1: it has a Markdown code fence"),
        (TEXT.replace("  name", "\tname"), "line 4: it is indented with a tab"),
        (TEXT.replace("lr: ", "lr:\u00a0"), "line 2: it has a no-break"),
        (TEXT.replace("lr: ", "lr:\u00a0").encode("utf-16"), "line 2: it has a no-break"),
        (TEXT.replace("  ", "\u00a0\u00a0"), "line 4: it has a no-break"),
        (TEXT.replace("Zoë", "Zoë\u00a0"), "line 4: it has a no-break"),
        (TEXT.replace("Zoë", "\u201cZoë\u201d"), "line 4: it has curly quotes"),
        (TEXT.encode("cp1252"), "position 5; save it as UTF-8"),
        (TEXT.encode("utf-16-le"), "save it as UTF-8"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(PeerPLError, match=cause):
        read(tmp_path, content)


def test_quoted_text_may_hold_any_character():
    assert parse_yaml("a: '\u201cb\u00a0c\u201d'", "it") == {"a": "\u201cb\u00a0c\u201d"}


def test_nesting_is_allowed_up_to_the_limit():
    text = "[" * MAX_NESTING + "1" + "]" * MAX_NESTING
    assert str(parse_yaml(text, "it")) == text


@pytest.mark.parametrize(
    "text",
    [
        "[" * 33 + "]" * 33,
        "[" * 100_000,
        "{a: " * 50_000,
        "- " * 100_000,
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(40)),
    ],
    ids=["just past", "lists", "mappings", "blocks", "aliases"],
)
def test_deeper_nesting_is_refused_quickly(text):
    start = time.process_time()
    with pytest.raises(PeerPLError, match=r"^it is nested more than 32 deep$"):
        parse_yaml(text, "it")
    assert time.process_time() - start < 2
