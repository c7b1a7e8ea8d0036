"""JSON with a record for each step or for each episode: one on each line, or all in one document."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from peerpl.demos.importers.blocks import Block, cells_of, columns_of, flat_items
from peerpl.demos.importers.roles import usual
from peerpl.demos.importers.source import Context
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

MAX_DOCUMENT = 2**26
_BLOCK_CHARACTERS = 2**19

Record = tuple[int, int, Any]  # its number, its size in characters, and itself


def _parsed(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise PeerPLError(f"line {line + error.lineno - 1} is not valid JSON: {error.msg}") from None


def _document(lines: Iterable[str]) -> Iterator[Record]:
    kept, size = [], 0
    for line in lines:
        kept.append(line)
        if (size := size + len(line)) > MAX_DOCUMENT:
            raise PeerPLError(
                f"it is one JSON document past the limit of {MAX_DOCUMENT:,} characters; "
                "save it with a record on each line"
            )
    records = document if isinstance(document := _parsed("".join(kept), 1), list) else [document]
    return ((number, size // len(records), record) for number, record in enumerate(records, 1))


def tables_in(record: Any, context: Context) -> Iterator[dict[str, Array]]:
    """The columns of an episode that lists its steps, or its values for each key. Nothing for one step."""
    if isinstance(record, list):
        if record and all(isinstance(step, dict) for step in record):
            yield columns_of(record)
        return
    lists = {name: value for name, value in flat_items(record) if isinstance(value, list) and value}
    names = [name for name, _ in flat_items(record)]
    if not (actions := usual("actions", names, context.config)):
        for value in lists.values():  # such as {"episodes": [{"steps": [...]}]}
            nested = [t for one in value if isinstance(one, dict | list) for t in tables_in(one, context)]
            if nested:
                yield from nested
            elif isinstance(value[0], dict) and usual("actions", list(dict(flat_items(value[0]))), context.config):
                yield columns_of(value)
        return
    steps = len(lists.get(actions[0], ()))
    seen = [lists.get(name, ()) for name in usual("observations", names, context.config)]
    rewards = [name in lists for name in usual("rewards", names, context.config)]
    are_rows = seen and all(len(one) - steps in (0, 1) and one and isinstance(one[0], list | dict) for one in seen)
    if steps and (rewards[0] if rewards else are_rows or (seen and steps >= 16 and len(seen[0]) - steps in (0, 1))):
        yield table_of(lists)


def table_of(lists: dict[str, Any]) -> dict[str, Array]:
    """Columns from a list for each key, whose items may be records."""
    columns: dict[str, Array] = {}
    for name, values in lists.items():
        is_nested = isinstance(values[0], dict)
        columns |= columns_of([{name: value} for value in values]) if is_nested else {name: cells_of(values)}
    return columns


def read_json(lines: Iterator[str], context: Context) -> Iterator[Block]:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    head = list(itertools.islice(numbered, 2))
    noun = "line"
    if head[0][1].strip()[-1] in "}]" and len(head) == 2 and head[1][1].lstrip()[0] in "{[":
        records: Iterator[Record] = (
            (number, len(line), _parsed(line, number)) for number, line in itertools.chain(head, numbered)
        )
    else:
        noun, records = "record", _document(itertools.chain((line for _, line in head), lines))
    first = next(records, None)
    if first is None:
        return
    records = itertools.chain([first], records)
    if isinstance(first[2], dict | list) and next(tables_in(first[2], context), None):
        for number, _, record in records:
            tables = list(tables_in(record, context)) if isinstance(record, dict | list) else []
            if not tables:
                raise PeerPLError(f"{noun} {number} is not an episode with steps, as the first {noun} is")
            for index, columns in enumerate(tables):
                group = f"{noun} {number}" + f", episode {index}" * (len(tables) > 1)
                yield Block(format="JSON", columns=columns, group=group, wording="step {}")
        return
    names: list[str] = []
    for batch in _batches(records):
        if odd := next((number for number, _, record in batch if not isinstance(record, dict)), None):
            raise PeerPLError(f"{noun} {odd} is not a JSON object with a key for each column")
        columns = columns_of([record for *_, record in batch], names)
        numbers = np.array([number for number, *_ in batch])
        yield Block(format="JSON", columns=columns, continues=bool(names), numbers=numbers, wording=f"{noun} {{}}")
        names = list(columns)


def _batches(records: Iterator[Record]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        if (size := size + record[1]) >= _BLOCK_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
