"""Reading settings from YAML 1.2, the dialect that DVC reads."""

import re
from collections.abc import Container
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.constructor import ConstructorError, SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from peerpl.errors import PeerPLError, did_you_mean
from peerpl.runtime.env_kwargs import Unquoted
from peerpl.runtime.inputs import check_input

MAX_BYTES = 256 * 1024
MAX_VALUES = 200_000
MAX_NESTING = 32  # lists and mappings; room for a study's sections around an environment's arguments

# What web pages, word processors and editors leave in a line, where YAML's own error would not point to it.
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200b\u202f\u3000]")
_CAUSES = {
    re.compile("^ *```"): "it has a Markdown code fence; remove that line",
    re.compile("^ *\t"): "it is indented with a tab; use spaces",
    _ODD_SPACE: "it has a no-break or other unusual space; type an ordinary one",
}
_TEXT = "tag:yaml.org,2002:str"
_CURLY_QUOTE = re.compile("[\u2018\u201c\u201e]")


class _TooDeepError(Exception):
    pass


class _Composer(Composer):
    """Stops at the limit, since the time to parse grows with the square of the depth."""

    nesting = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.nesting > MAX_NESTING:
            raise _TooDeepError
        self.nesting += 1
        node = super().compose_node(parent, index)
        self.nesting -= 1
        return node


class _Constructor(SafeConstructor):
    """Under `text_keys`, a value or a list of them stays as it is spelt, be it 007 or true."""

    text_keys: Container[str] = ()

    def flatten_mapping(self, node: Any) -> Any:
        for key, value in node.value:
            if isinstance(key, ScalarNode) and key.value in self.text_keys:
                for own in value.value if isinstance(value, SequenceNode) else [value]:
                    if isinstance(own, ScalarNode) and own.value:
                        own.tag = _TEXT
        return super().flatten_mapping(node)

    def construct_text(self, node: ScalarNode) -> str:
        text: str = self.construct_scalar(node)
        if node.style is not None:
            return text
        # YAML would take these as part of the word, and so read another key or value than the one meant.
        if _ODD_SPACE.search(text):
            raise ConstructorError(problem=_CAUSES[_ODD_SPACE], problem_mark=node.start_mark)
        if _CURLY_QUOTE.match(text):
            raise ConstructorError(
                problem="it has curly quotes; type straight ones", problem_mark=node.start_mark
            )
        return Unquoted(text) if Unquoted.applies_to(text) else text


_Constructor.add_constructor(_TEXT, _Constructor.construct_text)


def _fault(error: MarkedYAMLError) -> str:
    """The line and the cause. YAML often notices a fault only on the line after it."""
    if (mark := error.problem_mark) is None:
        return f": {error.problem}"
    if not isinstance(error, ConstructorError):
        lines = re.split("\r\n|\r|\n", (mark.buffer or "").lstrip("\ufeff"))
        for number, line in list(enumerate(lines, 1))[max(mark.line - 1, 0) : mark.line + 1]:
            for pattern, cause in _CAUSES.items():
                if pattern.search(line.partition("#")[0]):
                    return f" on line {number}: {cause}"
    return f" on line {mark.line + 1}: {error.problem}"


def _check_expansion(document: Any, source: str, most: int) -> None:
    """Aliases let a few lines stand for billions of values, for any depth, or for a cycle."""
    level, seen, nesting = [document], 0, 0
    while level := [value for value in level if isinstance(value, dict | list | tuple)]:
        seen, nesting = seen + sum(map(len, level)), nesting + 1
        if seen > most:
            raise PeerPLError(f"{source} expands to more than {most:,} values")
        level = [child for value in level for child in (value.values() if isinstance(value, dict) else value)]
    if nesting > MAX_NESTING:
        raise _TooDeepError


def parse_yaml(text: str | bytes, source: str, text_keys: Container[str] = ()) -> Any:
    """Plain data from YAML or JSON; `source` names it in errors."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer, yaml.Constructor = _Composer, _Constructor
    yaml.constructor.text_keys = text_keys
    try:
        document = yaml.load(text)
        _check_expansion(document, source, max(MAX_VALUES, len(text) // 2))
    except _TooDeepError:
        raise PeerPLError(f"{source} is nested more than {MAX_NESTING} deep") from None
    except ReaderError as error:
        raise PeerPLError(
            f"{source} is not plain UTF-8 text at position {error.position:,}; save it as UTF-8"
        ) from None
    except MarkedYAMLError as error:
        raise PeerPLError(f"{source} is not valid YAML{_fault(error)}") from None
    except (YAMLError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise PeerPLError(f"{source} is not valid YAML: {error}") from None
    return document


def read_settings(
    path: Path, section: str | None = None, *, max_bytes: int = MAX_BYTES, text_keys: Container[str] = ()
) -> dict[Any, Any]:
    """The mapping in a YAML file, or the one under its dotted key `section`."""
    if check_input(path) > max_bytes:
        raise PeerPLError(f"{path} is too large for a settings file (the limit is {max_bytes // 1024:,} KiB)")
    node = parse_yaml(path.read_bytes(), str(path), text_keys)
    for key in section.split(".") if section else ():
        children = {str(name): child for name, child in node.items()} if isinstance(node, dict) else {}
        if key not in children:
            raise PeerPLError(f"{path} has no section '{section}'{did_you_mean(key, children)}")
        node = children[key]
    if node is None:
        return {}
    if not isinstance(node, dict):
        where = f"section '{section}' of {path}" if section else path
        raise PeerPLError(f"{where} should hold 'key: value' lines, not a {type(node).__name__}")
    return node
