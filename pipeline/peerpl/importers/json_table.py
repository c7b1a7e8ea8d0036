"""JSON with a record for each step or for each episode: one on each line, or all in one document."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.blocks import Block, columns_of
from peerpl.importers.records import episode_blocks, episodes_in
from peerpl.importers.source import Context

MAX_DOCUMENT = 2**26
_BLOCK_CHARACTERS = 2**19


class _Record(NamedTuple):
    number: int
    characters: int
    value: Any


def _parsed(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise PeerPLError(f"line {line + error.lineno - 1} is not valid JSON: {error.msg}") from None


def _document(lines: Iterable[str]) -> Iterator[_Record]:
    kept, size = [], 0
    for line in lines:
        kept.append(line)
        if (size := size + len(line)) > MAX_DOCUMENT:
            raise PeerPLError(
                f"it is one JSON document past the limit of {MAX_DOCUMENT:,} characters; "
                "save it with a record on each line"
            )
    values = document if isinstance(document := _parsed("".join(kept), 1), list) else [document]
    return (_Record(number, size // len(values), value) for number, value in enumerate(values, 1))


def _batches(records: Iterable[_Record]) -> Iterator[list[_Record]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        if (size := size + record.characters) >= _BLOCK_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _step_blocks(records: Iterable[_Record], noun: str) -> Iterator[Block]:
    names: list[str] = []
    for batch in _batches(records):
        numbers, _, values = zip(*batch, strict=True)
        if odd := next((record.number for record in batch if not isinstance(record.value, dict)), None):
            raise PeerPLError(f"{noun} {odd} is not a JSON object with a key for each column")
        columns = columns_of(values, names)
        yield Block(
            format="JSON",
            columns=columns,
            continues=bool(names),
            numbers=np.array(numbers),
            wording=f"{noun} {{}}",
        )
        names = list(columns)


def read_json(lines: Iterator[str], context: Context) -> Iterator[Block]:
    numbered = ((number, line.rstrip()) for number, line in enumerate(lines, 1) if not line.isspace())
    head = list(itertools.islice(numbered, 2))
    if len(head) == 2 and head[0][1].endswith(("}", "]")) and head[1][1].lstrip().startswith(("{", "[")):
        noun = "line"
        records = (_Record(at, len(line), _parsed(line, at)) for at, line in itertools.chain(head, numbered))
        return _blocks(records, noun, context)
    return _blocks(_document(itertools.chain((f"{line}\n" for _, line in head), lines)), "record", context)


def _blocks(records: Iterator[_Record], noun: str, context: Context) -> Iterator[Block]:
    head = list(itertools.islice(records, 1))
    whole = itertools.chain(head, records)
    if head and any(episodes_in(head[0].value, context)):
        return episode_blocks(((record.number, record.value) for record in whole), "JSON", noun, context)
    return _step_blocks(whole, noun)
