"""CSV files, as blocks of cells. CleverCSV finds the dialect; all else is a step on the parsed rows."""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.blocks import Block, check_width, repeated
from peerpl.importers.cells import is_number
from peerpl.importers.columns import BLOCK_VALUES
from peerpl.importers.csv_header import NO_TABLE, Header, Row, find_header
from peerpl.importers.source import Context
from peerpl.importers.text import MAX_LINE

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_HEAD_ROWS = 103  # a header on row 100, its units, and data
_SAMPLE_CHARACTERS = 2**14
_LEAST_BLOCK_ROWS = 16


def _delimiter_of(head: list[str]) -> str:
    from clevercsv import Sniffer  # which takes a third of a second

    sample = "".join(head)
    if len(sample) > _SAMPLE_CHARACTERS:
        sample = sample[:_SAMPLE_CHARACTERS].rpartition("\n")[0] or sample[:_SAMPLE_CHARACTERS]
    dialect = Sniffer().sniff(sample, list(_DELIMITERS))
    if dialect is None or not dialect.delimiter:
        raise PeerPLError(f"{NO_TABLE}. If it is a CSV file, name its --delimiter")
    return str(dialect.delimiter)


def _refuse_open_quote(rows: list[Row], first: int, size: int, delimiter: str) -> None:
    """A quote that is never closed makes one cell of all the rows after it."""
    for number, row in enumerate(rows, first):
        for cell in (
            cell for cell in row if ("\n" in cell or "\r" in cell) and not re.match(r"\s*[\w.]*[\[(]", cell)
        ):
            if any(line.count(delimiter) >= size - 1 for line in cell.splitlines()[1:]):
                raise PeerPLError(f"row {number} opens a quote that takes in the rows below it; close it")


def _refuse_decimal_commas(line: str, number: int) -> None:
    """With no header to count against, `0,15, 0,85` would pass for four numbers."""
    text = re.sub(r'"[^"]*"', "", line)
    if ", " in text and (split := re.search(r"-?\d+,\d+", text)) and not re.search(r"\d\.\d", text):
        raise PeerPLError(
            f"row {number} has '{split[0]:.40}', so its decimal commas cannot be told from its delimiters; "
            "save it with another delimiter"
        )


class CsvReader:
    """Files that share a header share a dialect, which is then found only once."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._delimiters: dict[str, str] = {}  # by the header's line
        context.resources.callback(csv.field_size_limit, csv.field_size_limit(MAX_LINE))

    def blocks(self, lines: Iterator[str]) -> Iterator[Block]:
        """Rows are numbered as a spreadsheet numbers them."""
        head, given = list(itertools.islice(lines, _HEAD_ROWS)), self._context.config.delimiter
        if any("\0" in line for line in head):
            raise PeerPLError("it is in no format that PeerPL reads; if it is text, name its --encoding")
        known = next((at for at, line in enumerate(head) if line in self._delimiters), None)
        if known is None:
            delimiter = given.replace("tab", "\t") if given else _delimiter_of(head)
        else:
            delimiter = self._delimiters[head[known]]
        self._context.decide(f"table: split at {_DELIMITERS.get(delimiter, repr(delimiter))}")
        reader = csv.reader(itertools.chain(head, lines), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = list(itertools.islice(reader, _HEAD_ROWS if known is None else known + 4))
            check_width(max(map(len, rows), default=0))
            header = find_header(rows, delimiter == " ", self._context)
            if header.number and header.names[0] in head[header.number - 1]:
                self._delimiters[head[header.number - 1]] = delimiter
            elif not header.number and delimiter == ",":
                _refuse_decimal_commas("".join(head[header.above :][:1]), header.above + 1)
            yield from self._data(rows[header.above :], reader, header, delimiter)
        except csv.Error as error:
            raise PeerPLError(f"line {reader.line_num} is not valid CSV: {error}") from None

    def _data(self, head: list[Row], reader: Any, header: Header, delimiter: str) -> Iterator[Block]:
        names, first, continues, starts_with_numbers = header.names, header.above + 1, False, False
        needed = max(at for at, name in enumerate(names) if name) + 1
        whole, lines = itertools.chain(head, reader), header.above
        while rows := list(itertools.islice(whole, max(_LEAST_BLOCK_ROWS, BLOCK_VALUES // len(names)))):
            lengths, numbers = set(map(len, rows)), np.arange(first, first + len(rows))
            if delimiter != " " and reader.line_num - lines != len(rows):  # some cell spans lines
                _refuse_open_quote(rows, first, needed, delimiter)
            lines = reader.line_num
            if lengths != {len(names)}:
                rows = [
                    row if len(row) == len(names) else header.fitted(row, at)
                    for at, row in enumerate(rows, first)
                ]
            grid, first = np.array(rows, object), first + len(rows)
            starts_with_numbers = starts_with_numbers or is_number(rows[0][0])
            if others := header.other_rows(rows, starts_with_numbers):
                self._context.left_out.update(others.values())
                grid, numbers = np.delete(grid, list(others), axis=0), np.delete(numbers, list(others))
            if not len(grid):
                continue
            if not continues and max(lengths) < needed:
                raise PeerPLError(
                    f"its header has {needed} names, and the rows from row {numbers[0]} on have at most "
                    f"{max(lengths)} cells; mend the header, or name the right --delimiter"
                )
            yield Block(
                format="CSV",
                columns={name: grid[:, at] for at, name in enumerate(names) if name},
                continues=continues,
                numbers=numbers,
                wording="row {}",
                delimiter=delimiter,
                twice=frozenset() if continues else repeated(names),
            )
            continues = True
