"""JSON with a record for each step or for each episode: one on each line, or all in one document."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.draft import Draft
from peerpl.importers.readers.blocks import Block, columns_of
from peerpl.importers.readers.records import episode_blocks, episodes_in

MAX_DOCUMENT = 2**26
_BLOCK_CHARACTERS = 2**19
_LZ4 = "BCJNG"  # its first bytes, in base64


class _Record(NamedTuple):
    number: int
    characters: int
    value: Any


def _parsed(text: str, line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise PeerPLError(f"line {line + error.lineno - 1} is not valid JSON: {error.msg}") from None


def _listed(document: Any) -> list[Any]:
    """A document's records. pandas has several ways to write a table, by default by columns."""
    match document:
        case list():
            return document
        case {"columns": [*names], "data": [*rows]}:
            records = [dict(zip(map(str, names), row, strict=True)) for row in rows]
            return _indexed(map(str, document.get("index", range(len(rows)))), records)
        case {"schema": {"fields": _}, "data": [*rows]}:
            return rows
        case dict() if document and all(isinstance(value, dict) and value for value in document.values()):
            first = next(iter(document.values()))
            if _are_indices(first) and all(column.keys() == first.keys() for column in document.values()):
                return _indexed(
                    first, ({name: cells[row] for name, cells in document.items()} for row in first)
                )
            if _are_indices(document):
                return _indexed(document, document.values())
    return [document]


def _indexed(index: Iterable[str], records: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """With pandas' index as a column. It writes a time as milliseconds or as text."""
    pairs = list(zip(index, records, strict=True))
    name = "timestamp" if all(re.fullmatch(r"\d{13}|\d{4}-\d\d-.*", key) for key, _ in pairs) else "index"
    return [{name: key, **record} for key, record in pairs]


def _are_indices(keys: Iterable[str]) -> bool:
    """Numbers, times or ids, as the names of a record's keys are not."""
    return all(any(map(str.isdigit, key)) for key in keys)


def _document(lines: Iterable[str]) -> Iterator[_Record]:
    kept, size = [], 0
    for line in lines:
        kept.append(line)
        if (size := size + len(line)) > MAX_DOCUMENT:
            raise PeerPLError(
                f"it is one JSON document past the limit of {MAX_DOCUMENT:,} characters; "
                "save it with a record on each line"
            )
    values = _listed(_parsed("".join(kept), 1))
    return (_Record(number, size // max(1, len(values)), value) for number, value in enumerate(values, 1))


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
    for index, batch in enumerate(_batches(records)):
        numbers, _, values = zip(*batch, strict=True)
        if odd := next((record.number for record in batch if not isinstance(record.value, dict)), None):
            raise PeerPLError(f"{noun} {odd} is not a JSON object with a key for each column")
        yield Block(
            format="JSON",
            columns=columns_of(values),
            continues=index > 0,
            numbers=np.array(numbers),
            wording=f"{noun} {{}}",
        )


def read_json(lines: Iterator[str], draft: Draft) -> Iterator[Block]:
    numbered = ((number, line.rstrip()) for number, line in enumerate(lines, 1) if not line.isspace())
    head = list(itertools.islice(numbered, 2))
    if len(head) == 2 and head[0][1].endswith(("}", "]")) and head[1][1].lstrip().startswith(("{", "[")):
        noun = "line"
        records = (_Record(at, len(line), _parsed(line, at)) for at, line in itertools.chain(head, numbered))
        return _blocks(records, noun, draft)
    return _blocks(_document(itertools.chain((f"{line}\n" for _, line in head), lines)), "record", draft)


def _blocks(records: Iterator[_Record], noun: str, draft: Draft) -> Iterator[Block]:
    head = list(itertools.islice(records, 1))
    whole = itertools.chain(head, records)
    first = head[0].value if head and isinstance(head[0].value, dict) else {}
    if packed := [key for key, value in first.items() if isinstance(value, str) and value.startswith(_LZ4)]:
        raise PeerPLError(
            f"its '{packed[0]}' are packed pickles, as RLlib writes them, and PeerPL never unpickles. "
            "Write the log with output_compress_columns=[], or load it and pass it to peerpl.import_demos"
        )
    if head and any(episodes_in(head[0].value, draft)):
        return episode_blocks(((record.number, record.value) for record in whole), "JSON", noun, draft)
    return _step_blocks(whole, noun)
