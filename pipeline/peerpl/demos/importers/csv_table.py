"""CSV files. CleverCSV names the dialect; titles, units, totals and repeated headers are steps on the rows."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from peerpl.demos.importers.blocks import Block, check_width
from peerpl.demos.importers.columns import BLOCK_VALUES
from peerpl.demos.importers.roles import usual
from peerpl.demos.importers.source import Context
from peerpl.demos.importers.text import MAX_LINE
from peerpl.errors import PeerPLError

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_HEAD_ROWS = 103  # a header on row 100, its units, and data
_SAMPLE_CHARACTERS = 2**14
_LEAST_BLOCK_ROWS = 16
_NUMBER = re.compile(r"[\[(][-+\s\[(]*\.?\d|[-+\N{MINUS SIGN}]?[.,]?\d[\d.,e+\s-]*$|[\w.(]+\([\[\d-]|(true|false)$", re.I)
_TOTAL = re.compile(r"(\S+ )?(sub-?)?totals?:?", re.I)
_STATISTIC = re.compile(r"(sum|mean|average|avg|median|min|max|count|std):?", re.I)
_NOT_A_TABLE = "it is in no format that PeerPL reads"

Row = list[str]


@dataclass
class _Header:
    """`rows` counts those above the data. `cells` are None where the columns only have numbers."""

    names: Row
    rows: int
    cells: Row | None = None


def _tidy(row: Row) -> Row:
    """numpy.savetxt writes its header as a comment, and joined files have a byte-order mark each."""
    cells = [cell.strip().lstrip("\ufeff") for cell in row]
    if cells and cells[0].startswith("#"):
        cells = [cells[0].lstrip("# "), *cells[1:]]
    return cells


def _numbers(row: Row) -> Iterator[bool]:
    return (bool(_NUMBER.match(cell.strip())) for cell in row)


def _is_blank(row: Row) -> bool:
    """Or a rule of dashes, a comment or a code fence."""
    text = "".join(row).strip()
    return not text.strip("-=: ") or (text.startswith(("# ", "```")) and not any(_numbers(row)))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


class CsvReader:
    """Files that share a header share a dialect, which is then found only once."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._delimiters: dict[str, str] = {}
        context.resources.callback(csv.field_size_limit, csv.field_size_limit(MAX_LINE))

    def _delimiter(self, head: list[str]) -> str:
        if given := self._context.config.delimiter:
            return given.replace("tab", "\t")
        if known := next((self._delimiters[line] for line in head if line in self._delimiters), None):
            return known
        from clevercsv import Sniffer  # a third of a second

        sample = "".join(head)
        if len(sample) > _SAMPLE_CHARACTERS:
            sample = sample[:_SAMPLE_CHARACTERS].rpartition("\n")[0] or sample[:_SAMPLE_CHARACTERS]
        dialect = Sniffer().sniff(sample, list(_DELIMITERS))
        if dialect is None or not dialect.delimiter:
            raise PeerPLError(
                f"{_NOT_A_TABLE}: it holds no table of numbers. If it is a CSV file, name its --delimiter"
            )
        return str(dialect.delimiter)

    def _header(self, head: list[Row], delimiter: str) -> _Header:
        """The fullest row that names the actions, or else the row above the first of data."""
        config, found = self._context.config, None
        rows = [(number, _tidy(row)) for number, row in enumerate(head, 1) if re.search(r"\w", "".join(row))]
        for number, row in rows:
            if found and _filled(row) >= _filled(found[1]) and any(_numbers(row)):
                break
            words = [cell for cell, is_number in zip(row, _numbers(row), strict=True) if not is_number]
            if _filled(row) > (_filled(found[1]) if found else 1) and usual("actions", words, config):
                found = number, row
        if not found:
            widest = max((_filled(row) for _, row in rows if any(_numbers(row))), default=0)
            if widest < 2:
                raise PeerPLError(
                    f"{_NOT_A_TABLE}: split at {_DELIMITERS.get(delimiter, delimiter)}, its first 100 rows "
                    "hold no table of numbers. If it is a CSV file, name its --delimiter"
                )
            at = next(i for i, (_, row) in enumerate(rows) if 2 * _filled(row) > widest and any(_numbers(row)))
            if not at or 2 * _filled(rows[at - 1][1]) <= widest:
                return self._numbered(*rows[at])
            found = rows[at - 1]
        number, cells = found
        # Between spaces, the # of a comment is a cell of its own.
        is_comment = delimiter == " " and head[number - 1][0] == "#"
        names = cells[is_comment:]
        below = [(at, row) for at, row in rows if at > number][:2]
        if len(below) == 2 and not any(_numbers(below[0][1])) and below[0][1] != cells:
            self._context.decide("skipped: a row of units under the header")
            number = below[0][0]
        return _Header(names, number, cells)

    def _numbered(self, number: int, first: Row) -> _Header:
        config, size = self._context.config, len(first)
        if not (config.observations and config.actions):
            raise PeerPLError(
                f"its {size} columns have no header above row {number}; "
                "name them by number, as in --observations 1..4 --actions 5"
            )
        is_count = size > 2 and first == [str(column) for column in range(size)]  # pandas' default header
        if is_count:
            self._context.decide("skipped: a header that only counts the columns")
        size = max(column for column, cell in enumerate(first) if cell) + 1
        return _Header([str(column + 1) for column in range(size)], number - (not is_count))

    def _fitted(self, row: Row, number: int, header: _Header) -> Row:
        """A row of another length, as one of the header's. A closing row may stop before its blank cells."""
        size = len(header.names)
        if _is_blank(row):
            return [""] * size
        if _tidy(row) == header.cells:
            return header.names
        if header.cells is None and (len(row) < size or any(map(str.strip, row[size:]))):
            raise PeerPLError(
                f"row {number} has {len(row)} cells, and the first row has {size}. If its numbers have "
                "decimal commas, save it with another delimiter"
            )
        if any(map(str.strip, row[size:])):
            raise PeerPLError(
                f"row {number} has {len(row)} cells under {size} names. Put quotes around cells "
                "that hold the delimiter, or name the right one with --delimiter"
            )
        return row[:size] + [""] * (size - len(row))

    def _skipped(self, rows: list[Row], header: _Header, counts: bool) -> list[int]:
        """The rows that are not data. The first cell shows which could be; `counts` if it is a number."""
        firsts, name = [row[0] for row in rows], header.names[0] if header.cells else None

        def is_total(cell: str) -> bool:
            return bool(_TOTAL.fullmatch(cell) or (counts and _STATISTIC.fullmatch(cell)))

        tidied = {cell: cell.strip("\ufeff#-=:` \t") for cell in set(firsts) if not cell[-1:].isdigit() or name in (cell, cell[1:]) or "#" in cell}
        suspects = {cell for cell, text in tidied.items() if text in ("", name) or "#" in cell or is_total(text) or "`" in cell}
        skipped = []
        for at in (at for at, cell in enumerate(firsts) if cell in suspects) if suspects else ():
            if _is_blank(rows[at]) or _tidy(rows[at]) == header.names:
                self._context.left_out["rows that are blank or repeat the header"] += 1
            elif is_total(tidied[firsts[at]]):
                self._context.left_out["rows of totals"] += 1
            else:
                continue
            skipped.append(at)
        return skipped

    def blocks(self, lines: Iterator[str]) -> Iterator[Block]:
        """Rows are numbered as a spreadsheet numbers them."""
        head = list(itertools.islice(lines, _HEAD_ROWS))
        if "\0\0" in (text := "".join(head)) or "\0" in text[:100]:
            raise PeerPLError(f"{_NOT_A_TABLE}; if it is text, name its --encoding")
        delimiter = self._delimiter(head)
        reader = csv.reader(itertools.chain(head, lines), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = list(itertools.islice(reader, _HEAD_ROWS))
            check_width(max(map(len, rows), default=0))
            header = self._header(rows, delimiter)
            if header.cells:
                self._delimiters[head[rows.index(next(r for r in rows if _tidy(r) == header.cells))]] = delimiter
            elif delimiter == ",":
                _refuse_decimal_commas(head[header.rows :][:1], header.rows + 1)
            self._context.decide(f"table: split at {_DELIMITERS.get(delimiter, repr(delimiter))}")
            yield from self._data(itertools.chain(rows[header.rows :], reader), header, delimiter)
        except csv.Error as error:
            raise PeerPLError(f"line {reader.line_num} is not valid CSV: {error}") from None

    def _data(self, reader: Iterator[Row], header: _Header, delimiter: str) -> Iterator[Block]:
        names, first, widest, counts = header.names, header.rows + 1, 0, None
        twice = frozenset(name for name, count in Counter(names).items() if count > 1)
        continues = False
        while rows := list(itertools.islice(reader, max(_LEAST_BLOCK_ROWS, BLOCK_VALUES // len(names)))):
            lengths = set(map(len, rows))
            widest = max(widest, *lengths)
            if lengths != {len(names)}:
                rows = [
                    row if len(row) == len(names) else self._fitted(row, number, header)
                    for number, row in enumerate(rows, first)
                ]
            counts = next(_numbers(rows[0])) if counts is None else counts
            grid, numbers = np.array(rows, object), np.arange(first, first := first + len(rows))
            if skipped := self._skipped(rows, header, counts):
                grid, numbers = np.delete(grid, skipped, axis=0), np.delete(numbers, skipped)
            if not len(grid):
                continue
            if widest < (needed := max(at for at, name in enumerate(names) if name) + 1) and not continues:
                raise PeerPLError(
                    f"its header has {needed} names, and the rows from row {numbers[0]} on have at most "
                    f"{widest} cells; mend the header, or name the right --delimiter"
                )
            yield Block(
                format="CSV",
                columns={name: grid[:, at] for at, name in enumerate(names) if name},
                continues=continues,
                numbers=numbers,
                wording="row {}",
                delimiter=delimiter,
                twice=twice,
            )
            continues = True


def _refuse_decimal_commas(lines: list[str], number: int) -> None:
    """With no header to count against, `0,15, 0,85` would pass for four numbers."""
    text = re.sub(r'"[^"]*"', "", "".join(lines))
    if ", " in text and (split := re.search(r"-?\d+,\d+", text)) and "." not in re.sub(r"\.[A-Za-z]", "", text):
        raise PeerPLError(
            f"row {number} has '{split[0]:.40}' between commas with a space, so its decimal commas cannot be "
            "told from its delimiters; save it with another delimiter, and name that with --delimiter"
        )
