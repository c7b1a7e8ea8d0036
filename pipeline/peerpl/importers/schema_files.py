"""Schemas as people get and give them: YAML, or the one inside a demonstration file or a checkpoint."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from peerpl.config.yaml_files import read_settings
from peerpl.demos.reader import DemosReader
from peerpl.demos.schema import Schema
from peerpl.errors import PeerPLError
from peerpl.policies.files import read_checkpoint
from peerpl.runtime.files import write_bytes
from peerpl.runtime.formats import kind_of
from peerpl.runtime.inputs import check_input
from peerpl.runtime.own_files import with_checksum

MAX_BYTES = 16 * 2**20  # room for several categories of the greatest size

_SECTIONS = {
    "Open questions. Each names a flag; answer it with the entry of that name.": ["questions"],
    "What a policy sees.": ["env", "env_kwargs", "observations", "resize", "next_observations"],
    "What it does.": ["actions", "one_hot", "action_dtype", "action_mask", "mask_marks"],
    "What it is paid.": ["rewards", "last_reward_only", "progress", "success", "keep_columns"],
    "Who acted, and how.": ["task", "propensity", "intervention", "demonstrator"],
    "How the bytes are read.": [
        "encoding",
        "delimiter",
        "decimal",
        "sheet",
        "header_row",
        "missing",
        "layout",
    ],
    "The columns without a role, and the entries that PeerPL proposed.": ["unread", "proposed"],
}
_TEXT_KEYS = ("observations", "actions", "name", "values", "choices", "unread")
_EPISODES = "How rows become episodes, and how those end."


class _Representer(SafeRepresenter):
    def represent_text(self, text: str) -> Any:
        """In quotes unless it is a plain word, which no reader of YAML can mistake."""
        is_plain = re.fullmatch(r"[^\W\d][\w.-]*", text) and text.lower() not in ("yes", "no", "on", "off")
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')

    def represent_list(self, items: list[Any]) -> Any:
        """With a line for each column."""
        node = super().represent_list(items)
        node.flow_style = not any(isinstance(item, dict) for item in items)
        for child in () if node.flow_style else node.value:
            child.flow_style = True
        return node


_Representer.add_representer(str, _Representer.represent_text)
_Representer.add_representer(list, _Representer.represent_list)


def write_schema(path: Path, schema: Schema) -> None:
    yaml, text, entries = YAML(typ="safe", pure=True), io.StringIO(), schema.entries()
    yaml.Representer, yaml.default_flow_style, yaml.width = _Representer, False, 110
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    placed = {name for names in _SECTIONS.values() for name in names}
    sections = list(_SECTIONS.items())
    sections.insert(-2, (_EPISODES, [name for name in entries if name not in placed]))
    text.write("# What a log means. Edit it, and give it to 'peerpl import --schema'.\n")
    text.write("# An entry that is left out is proposed again, and none turns a role off.\n")
    for heading, names in sections:
        if own := {name: entries[name] for name in names if name in entries}:
            text.write(f"\n# {heading}\n")
            yaml.dump(own, text)
    write_bytes(path, with_checksum(text.getvalue().encode()))


def read_schema(path: Path) -> Schema:
    check_input(path)
    if (kind := kind_of(path)) == "demonstrations":
        with DemosReader(path) as demos:
            return Schema.stored(demos.schema, demos.env)
    if kind == "checkpoint":
        header, _ = read_checkpoint(path)
        return Schema.stored(header.log_schema, header.env)
    entries = read_settings(path, max_bytes=MAX_BYTES, text_keys=_TEXT_KEYS)
    try:
        return Schema.from_mapping(entries)
    except PeerPLError as error:
        raise PeerPLError(f"{path} is no valid schema: {error}") from None
