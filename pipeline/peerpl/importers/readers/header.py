"""Which of a grid's first rows names its columns, and which rows below it are not data."""

import re
from dataclasses import dataclass

import numpy as np
from pyarrow import compute

from peerpl.errors import PeerPLError
from peerpl.importers.columns.numbers import is_no_number, is_number
from peerpl.importers.columns.text import Text
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import usual
from peerpl.importers.readers.blocks import check_width

NO_TABLE = "it is in no format that PeerPL reads: its first 100 rows hold no table of numbers"
_TOTAL = re.compile(r"(\S+ )?(sub-?)?totals?", re.I)
_REMARK = re.compile(r"```|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error
_STATISTIC = re.compile(r"sum|mean|average|avg|median|min|max|count|std", re.I)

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

    def other_rows(self, columns: list[Text], starts_with_numbers: bool) -> dict[int, str]:
        """What each row is that holds no step. Its first cell shows whether it could be such a row."""
        firsts, found = columns[0].cells, {}
        is_odd = compute.match_substring_regex(firsts, r"(^|[^\d\])])$|#|\x{feff}")
        is_odd = compute.or_(is_odd, compute.starts_with(firsts, self.names[0] or "#"))
        odd = compute.indices_nonzero(is_odd)
        distinct, positions = Text(firsts.take(odd)).distinct()
        kinds = np.array([self._kind_of(cell, starts_with_numbers) for cell in distinct], str)[positions]
        for at, kind in zip(np.from_dlpack(odd)[kinds != ""].tolist(), kinds[kinds != ""], strict=True):
            if is_blank(row := [column.cells[at].as_py() for column in columns]) or self.is_repeated_by(row):
                found[at] = "rows that are blank or repeat the header"
            elif kind == "total":
                found[at] = "rows of totals"
        return found

    def _kind_of(self, cell: str, starts_with_numbers: bool) -> str:
        text = cell.strip("\ufeff#-=:` \t")
        if _TOTAL.fullmatch(text) or (starts_with_numbers and _STATISTIC.fullmatch(text)):
            return "total"
        return "other" if text in ("", self.names[0]) or cell.startswith(("#", "`")) else ""


def _naming_actions(rows: dict[int, Row], draft: Draft) -> int | None:
    """The fullest such row. A row of data can have the word `a` in it, but has measurements too."""
    found, most = None, 1
    for number, row in rows.items():
        if _filled(row) > most and not any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in row):
            words = [cell for cell in row if not is_number(cell)]
            if usual("actions", words, draft.config) and not (found and len(words) < len(row)):
                found, most = number, _filled(row)
    return found


def _numbered(number: int, first: Row, draft: Draft) -> Header:
    size = max(column for column, cell in enumerate(first) if cell) + 1
    if not (draft.config.observations and draft.config.actions):
        raise PeerPLError(
            f"its {size} columns have no header above row {number}; "
            "name them by number, as in --observations 1..4 --actions 5"
        )
    is_count = size > 2 and first == [str(column) for column in range(size)]  # as pandas names columns
    if is_count:
        draft.decide("skipped: a header that only counts the columns")
    return Header([str(column + 1) for column in range(size)], 0, number - (not is_count))


def _has_units(row: Row, below: list[Row]) -> bool:
    """Words above columns of numbers. A step's words stand above other words."""
    for at, cell in enumerate(row if not _has_numbers(row) else ()):
        cells = [own[at] for own in below if len(own) > at and not is_no_number(own[at])]
        if cells and not is_no_number(cell) and all(map(is_number, cells)):
            return True
    return False


def _header_row(rows: dict[int, Row], draft: Draft) -> int:
    """The row that names the actions, or else the one above the first of data, or 0."""
    if (number := _naming_actions(rows, draft)) is not None:
        return number
    first, widest = _first_of_data(rows)
    number = max((number for number in rows if number < first), default=0)
    return number if number and 2 * _filled(rows[number]) > widest else 0


def _first_of_data(rows: dict[int, Row]) -> tuple[int, int]:
    """Its number, and the most cells that any has."""
    widths = {number: _filled(row) for number, row in rows.items() if _has_numbers(row)}
    if (widest := max(widths.values(), default=0)) < 2:
        raise PeerPLError(f"{NO_TABLE}. If it is a CSV file, name its --delimiter")
    return next(number for number, filled in widths.items() if 2 * filled > widest), widest


def find_header(head: list[Row], has_spaces: bool, draft: Draft) -> Header:
    check_width(max(map(len, head), default=0))
    rows = {number: tidy(row) for number, row in enumerate(head, 1) if re.search(r"\w", "".join(row))}
    if not (number := draft.settle("header_row", lambda: _header_row(rows, draft))):
        first, _ = _first_of_data(rows)
        return _numbered(first, rows[first], draft)
    if draft.stated("header_row") and not usual("actions", rows.get(number, []), draft.config):
        elsewhere, is_unsplit = _naming_actions(rows, draft), len(rows.get(number, [])) < 2
        cause = (
            f"row {elsewhere} does" if elsewhere else f"check its {'delimiter' if is_unsplit else 'actions'}"
        )
        wanted = draft.config.actions or "the actions"
        raise PeerPLError(f"row {number}, the schema's header_row, does not name '{wanted:.80}'; {cause}")
    names = rows[number][1:] if has_spaces and rows[number][0] == "#" else rows[number]
    header = Header(names, number, number)
    first, *others = [at for at in rows if at > number and not header.is_repeated_by(rows[at])] or [0]
    if others and _has_units(rows[first], [rows[at] for at in others if _has_numbers(rows[at])]):
        draft.decide("skipped: a row of units under the header")
        header.above = first
    return header
