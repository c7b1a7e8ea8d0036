"""Reading settings from YAML 1.2, the dialect that DVC reads."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode

from peerpl.config.env_kwargs import Unquoted
from peerpl.errors import PeerPLError, did_you_mean
from peerpl.runtime.inputs import check_input

MAX_BYTES = 256 * 1024
MAX_VALUES = 200_000


class _Constructor(SafeConstructor):
    def construct_text(self, node: ScalarNode) -> str:
        text: str = self.construct_scalar(node)
        return Unquoted(text) if node.style is None and Unquoted.applies_to(text) else text


_Constructor.add_constructor("tag:yaml.org,2002:str", _Constructor.construct_text)


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Plain data from YAML or JSON; `source` names it in errors."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        document = yaml.load(text)
    except MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise PeerPLError(f"{source} is not valid YAML{line}: {error.problem}") from None
    except (YAMLError, ValueError, TypeError, KeyError, RecursionError) as error:
        raise PeerPLError(f"{source} is not valid YAML: {error}") from None
    # Aliases let a few lines stand for billions of values, or for a cycle.
    pending, seen = [document], 0
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list | tuple):
            seen += len(value)
            if seen > MAX_VALUES:
                raise PeerPLError(f"{source} expands to more than {MAX_VALUES:,} values")
            pending.extend(value.values() if isinstance(value, dict) else value)
    return document


def read_settings(path: Path, section: str | None = None) -> dict[Any, Any]:
    """The mapping in a YAML file, or the one under its dotted key `section`."""
    if check_input(path) > MAX_BYTES:
        raise PeerPLError(f"{path} is too large for a settings file (the limit is {MAX_BYTES // 1024} KiB)")
    node = parse_yaml(path.read_bytes(), str(path))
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
