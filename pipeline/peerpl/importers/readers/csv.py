"""CSV files. CleverCSV finds the delimiter, Arrow splits regular stretches, and Python's csv the others."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import TextIO

import pyarrow
import pyarrow.csv

from peerpl.errors import PeerPLError
from peerpl.importers.columns.text import Text
from peerpl.importers.draft import Draft
from peerpl.importers.readers.blocks import Block
from peerpl.importers.readers.grid import HEAD_ROWS, Grid
from peerpl.importers.readers.header import NO_TABLE, Row, find_header
from peerpl.importers.readers.text import MAX_LINE, lines_of

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SAMPLE_CHARACTERS, _BLOCK_CHARACTERS = 2**14, 2**22
_FEW_ROWS = 8


def _sniffed(head: list[str]) -> str:
    sample = "".join(head)
    if len(sample) > _SAMPLE_CHARACTERS:
        sample = sample[:_SAMPLE_CHARACTERS].rpartition("\n")[0] or sample[:_SAMPLE_CHARACTERS]
    if len(present := [one for one in _DELIMITERS if one in sample]) == 1 and present != [" "]:
        return present[0]
    from clevercsv import Sniffer  # which is slow to load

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


def _regular(text: str, delimiter: str, size: int) -> list[Text] | None:
    """The columns, if each line is one row of that many cells. Arrow would take `, "a"` for unquoted."""
    if delimiter == " " or not delimiter.isascii() or ' "' in text or text.count('"') % 2:
        return None
    names, data = list(map(str, range(size))), text.encode()
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, "string"), check_utf8=False),
        )
    except pyarrow.ArrowInvalid:
        return None
    is_whole = len(table) == data.count(b"\n") + (not text.endswith("\n"))
    return [Text(pyarrow.concat_arrays(column.chunks)) for column in table.columns] if is_whole else None


class CsvReader:
    """Files that share a header share a delimiter, which is then found only once."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._delimiters: dict[str, str] = {}  # by the header's line
        draft.resources.callback(csv.field_size_limit, csv.field_size_limit(MAX_LINE))

    def blocks(self, head: list[str], stream: TextIO) -> Iterator[Block]:
        """`head` has the lines that were already read."""
        draft, head = self._draft, [*head, *itertools.islice(lines_of(stream), HEAD_ROWS)]
        if any("\0" in line for line in head):
            raise PeerPLError("it is in no format that PeerPL reads; if it is text, name its --encoding")
        known = (self._delimiters[line] for line in head if line in self._delimiters)
        delimiter = draft.settle("delimiter", lambda: next(known, None) or _sniffed(head)).replace(
            "tab", "\t"
        )
        draft.decide(f"table: split at {_DELIMITERS.get(delimiter, repr(delimiter))}")
        is_known = bool(head) and head[0] in self._delimiters  # and so only a row of units is to be sought
        reader = csv.reader(
            head[:_FEW_ROWS] if is_known else head, delimiter=delimiter, skipinitialspace=True
        )
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True) if head else ((), ())
        header = find_header(list(rows), delimiter == " ", draft)
        if header.number and header.names[0] in (line := head[ends[header.number - 1] - 1]):
            self._delimiters[line] = delimiter
        head = head[ends[header.above - 1] if header.above else 0 :]
        if not header.number and delimiter == ",":
            _refuse_decimal_commas("".join(head[:1]), header.above + 1)
        grid, rest = Grid("CSV", header, delimiter, draft), "".join(head)
        while text := rest + stream.read(_BLOCK_CHARACTERS) + next(lines_of(stream), ""):
            columns, rest = _regular(text, delimiter, len(header.names)), ""
            yield from grid.of_columns(columns) if columns else grid.of_rows(self._rows(text, stream, grid))

    def _rows(self, text: str, stream: TextIO, grid: Grid) -> list[Row]:
        """Those that begin in the text. The last may go on in the stream."""
        lines, rows = io.StringIO(text, newline="").readlines(), []
        whole = itertools.chain(lines, lines_of(stream))
        reader = csv.reader(whole, delimiter=grid.delimiter, skipinitialspace=True)
        try:
            while reader.line_num < len(lines):
                rows.append(next(reader))
        except csv.Error as error:
            raise PeerPLError(f"row {grid.number + len(rows)} is not valid CSV: {error}") from None
        if grid.delimiter != " " and reader.line_num != len(rows):  # some cell spans lines
            _refuse_open_quote(rows, grid.number, grid.size, grid.delimiter)
        if not text.endswith(("\n", "\r")) and rows[1:] and len(rows[-1]) < min(grid.size, len(rows[-2])):
            self._draft.left_out["last rows within which their file ends"] += any(map(str.strip, rows.pop()))
        return rows
