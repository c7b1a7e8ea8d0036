"""Which of a CSV file's first rows names its columns, and which rows below it are not data."""

import re
from dataclasses import dataclass

from peerpl.errors import PeerPLError
from peerpl.importers.cells import is_number
from peerpl.importers.roles import usual
from peerpl.importers.source import Context

NO_TABLE = "it is in no format that PeerPL reads: its first 100 rows hold no table of numbers"
_TOTAL = re.compile(r"(\S+ )?(sub-?)?totals?", re.I)
_REMARK = re.compile(r"```|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error
_STATISTIC = re.compile(r"sum|mean|average|avg|median|min|max|count|std", re.I)

_NO_DIGIT_LAST = re.compile(r"\0(?<![\d\])]\0)|#|\ufeff")

Row = list[str]


def tidy(row: Row) -> Row:
    """numpy.savetxt writes its header as a comment, and joined files have a byte-order mark each."""
    cells = [cell.strip().lstrip("\ufeff") for cell in row]
    if cells and cells[0].startswith("#"):
        first = cells[0].lstrip("# ")
        # Between spaces the sign is a cell of its own. Between commas it may head the rows' numbers.
        cells = [first or "#", *cells[1:]]
    return cells


def _has_numbers(row: Row) -> bool:
    return any(map(is_number, row))


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def is_blank(row: Row) -> bool:
    """Or a rule of dashes, a comment or a code fence."""
    text = "".join(row).strip()
    return not text.strip("-=: ") or (bool(_REMARK.match(text)) and not _has_numbers(row))


@dataclass
class Header:
    """`number` is its row, or 0 if the columns only have numbers. `above` counts the rows before the data."""

    names: Row
    number: int
    above: int

    def is_repeated_by(self, row: Row) -> bool:
        return bool(self.number) and [cell for cell in tidy(row) if cell not in ("", "#")] == [
            name for name in self.names if name not in ("", "#")
        ]

    def fitted(self, row: Row, number: int) -> Row:
        """A row of another length, as one of the right one. A closing row may lack its blank cells."""
        size = len(self.names)
        if is_blank(row) or self.is_repeated_by(row):
            return [""] * size
        if any(map(str.strip, row[size:])) or (not self.number and len(row) < size):
            raise PeerPLError(
                f"row {number} has {len(row)} cells under {size} {'names' if self.number else 'columns'}. "
                "Put quotes around cells that hold the delimiter, or name the right one with --delimiter"
            )
        return row[:size] + [""] * (size - len(row))

    def other_rows(self, rows: list[Row], starts_with_numbers: bool) -> dict[int, str]:
        """What each row is that holds no step. Its first cell shows whether it could be such a row."""
        firsts = [row[0] for row in rows]
        if self.names[0] not in firsts and not _NO_DIGIT_LAST.search("\0".join(["", *firsts, ""]), 1):
            return {}
        suspects = {}
        for cell in set(firsts):
            text = cell.strip("\ufeff#-=:` \t")
            if text[-1:].isdigit() and text != self.names[0] and "#" not in cell:
                continue
            is_total = _TOTAL.fullmatch(text) or (starts_with_numbers and _STATISTIC.fullmatch(text))
            if is_total or text in ("", self.names[0]) or cell.startswith(("#", "`")):
                suspects[cell] = bool(is_total)
        found = {}
        for at in (at for at, cell in enumerate(firsts) if cell in suspects) if suspects else ():
            if is_blank(rows[at]) or self.is_repeated_by(rows[at]):
                found[at] = "rows that are blank or repeat the header"
            elif suspects[firsts[at]]:
                found[at] = "rows of totals"
        return found


def _naming_actions(rows: dict[int, Row], context: Context) -> int | None:
    """The fullest such row. A row of data can have the word `a` in it, but has measurements too."""
    found, most = None, 1
    for number, row in rows.items():
        if _filled(row) > most and not any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in row):
            words = [cell for cell in row if not is_number(cell)]
            if usual("actions", words, context.config) and not (found and len(words) < len(row)):
                found, most = number, _filled(row)
    return found


def _numbered(number: int, first: Row, context: Context) -> Header:
    size = max(column for column, cell in enumerate(first) if cell) + 1
    if not (context.config.observations and context.config.actions):
        raise PeerPLError(
            f"its {size} columns have no header above row {number}; "
            "name them by number, as in --observations 1..4 --actions 5"
        )
    is_count = size > 2 and first == [str(column) for column in range(size)]  # as pandas names columns
    if is_count:
        context.decide("skipped: a header that only counts the columns")
    return Header([str(column + 1) for column in range(size)], 0, number - (not is_count))


def find_header(head: list[Row], has_spaces: bool, context: Context) -> Header:
    """The row that names the actions, or else the row above the first of data."""
    rows = {number: tidy(row) for number, row in enumerate(head, 1) if re.search(r"\w", "".join(row))}
    if (number := _naming_actions(rows, context)) is None:
        widths = {number: _filled(row) for number, row in rows.items() if _has_numbers(row)}
        if (widest := max(widths.values(), default=0)) < 2:
            raise PeerPLError(f"{NO_TABLE}. If it is a CSV file, name its --delimiter")
        first = next(number for number, filled in widths.items() if 2 * filled > widest)
        number = max((number for number in rows if number < first), default=0)
        if not number or 2 * _filled(rows[number]) <= widest:
            return _numbered(first, rows[first], context)
    names = rows[number][1:] if has_spaces and rows[number][0] == "#" else rows[number]
    header = Header(names, number, number)
    below = [at for at in rows if at > number][:2]
    if len(below) == 2 and not _has_numbers(rows[below[0]]) and not header.is_repeated_by(rows[below[0]]):
        context.decide("skipped: a row of units under the header")
        header.above = below[0]
    return header
