"""What a column holds becomes numbers, as its role asks: measurements, flags, times, labels or words."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import Column, as_matrix
from peerpl.importers.columns.expressions import as_operand, seconds, typed_text
from peerpl.importers.columns.labels import BLANK, Labels, name_of
from peerpl.importers.columns.numbers import CellError, Numbers, is_flag_word, is_number
from peerpl.importers.columns.text import Text, text_of
from peerpl.importers.columns.words import Words, is_word
from peerpl.importers.infer.names import ROLES, flag

_ENTRY = re.compile(r"(?<![\w.])[-+]?\.?\d[\d.]*(?:e[-+]?\d+)?")
_DIGITS_OF_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
_FIRST_CELLS = 200
_REMEDIES = {
    "observations": "--missing names the marks of a missing value, and --categories the columns of codes",
    "actions": "--action-names lists words and numbers as choices, and --actions names another column",
}

Place = Callable[[int], str]


def row_shape(column: Column) -> tuple[int, ...] | None:
    """The shape of a row, or None if the column holds no numbers. Cells are judged by the first few."""
    if column.dtype.kind not in "OUS":
        return column.shape[1:] if column.dtype.kind in "fiub" else None
    cell = next((cell for cell in np.ravel(column[:100]) if is_number(cell)), None)
    if cell is None:
        return None
    if not isinstance(cell, str | bytes):
        return (*column.shape[1:], *np.shape(cell))
    entries = len(_ENTRY.findall(text := text_of(cell).strip()))
    return (entries,) if entries > 1 and re.search(r"[\[( ]", text) else ()


def _cell(cells: Text | Array, row: int) -> str:
    return text_of(cells[row : row + 1][0])


class Cells:
    """Reads one column of a table, through all its blocks.

    Attributes:
        words: given if it could hold categories or choices.
        labels: given if its cells are names.
        shape: that of a row, once there has been one.
        is_empty: whether all cells so far were blank.
        is_flag: whether the first that were not are true or false.
        is_dated: whether it has had dates or durations, which are read as seconds.
    """

    def __init__(
        self, role: str, numbers: Numbers, words: Words | None = None, labels: Labels | None = None
    ) -> None:
        self._role, self._kind, self._numbers = role, ROLES[role].kind, numbers
        self.words, self.labels = words, labels
        self.shape: tuple[int, ...] | None = None if self._kind == "vector" and not labels else ()
        self.is_empty, self.is_flag, self.is_dated = True, False, False

    def _unmarked(self, cells: Text | Array) -> Text | Array:
        """With a blank for each of the user's marks of a missing value."""
        marks = self._numbers.marks
        if not marks or self._kind == "label":
            return cells
        if isinstance(cells, Text):
            distinct, positions = cells.distinct()
            return cells.blanked(np.array([name_of(cell) in marks for cell in distinct])[positions])
        return self._numbers.unmarked(cells)

    def _has_dates(self, cells: Text | Array) -> bool:
        """Whether the first cell that is filled is a date, and not a number of seconds or steps."""
        if not isinstance(cells, Text) and cells.dtype.kind in "mM":
            return True
        first = next(filter(None, map(name_of, cells[:_FIRST_CELLS].flat)), "")
        return self._role == "time" and bool(_DIGITS_OF_DATE.fullmatch(first) or (first and is_word(first)))

    def _times(self, cells: Text | Array) -> Array:
        if not isinstance(cells, Text) and cells.dtype.kind in "mM":
            return np.asarray((cells - np.zeros((), cells.dtype)) / np.timedelta64(1, "s"))
        text = cells if isinstance(cells, Text) else Text.of(map(name_of, cells.flat))
        for row in np.flatnonzero(np.isnan(values := seconds(text))).tolist():
            if _cell(text, row).strip():
                raise CellError(
                    row,
                    "which is no time that starts with its year. Say how to read it, as in "
                    "--time \"strptime(stamp, '%d.%m.%Y %H:%M')\", or add --time none",
                )
        return values

    def _values(self, cells: Text | Array, delimiter: str, place: Place) -> Array:
        if self.labels:
            return self.labels.codes(cells)
        if self._role in ("time", "step") and self._has_dates(cells):
            self.is_dated = True
            return self._times(cells)
        if self.words and self.words.are_in(cells):
            return self.words.codes(cells)
        if isinstance(cells, Text) or cells.dtype.kind in "OUS":
            wanted = "flags" if self._role == "action_mask" else self._kind
            return self._numbers.unmarked(self._numbers.read(cells, wanted, delimiter, place))
        if cells.dtype.kind not in "fiub":
            raise CellError(0)
        return cells

    def _shaped(self, values: Array) -> Array:
        shape = self.shape = values.shape[1:] if self.shape is None else self.shape
        if (size := math.prod(values.shape[1:])) == math.prod(shape):
            return values.reshape(len(values), *shape)
        filled = np.flatnonzero(~np.isnan(as_matrix(values)).all(axis=1))
        if filled.size:
            raise CellError(int(filled[0]), f"which is {size:,} numbers where {math.prod(shape):,} should be")
        return np.full((len(values), *shape), np.nan)

    def __call__(self, cells: Text | Array, name: str, delimiter: str, place: Place) -> Array:
        try:
            values = self._shaped(self._values(self._unmarked(cells), delimiter, place))
        except CellError as error:
            remedy = f"write the column as numbers, or name another with {flag(self._role)}"
            raise PeerPLError(
                f"{place(error.row)} has '{_cell(cells, error.row):.40}' under '{name}', "
                + (error.fault or f"which is not a number; {_REMEDIES.get(self._role, remedy)}")
            ) from None
        if self.is_empty and not (is_blank := values == BLANK if self.labels else np.isnan(values)).all():
            row = int(as_matrix(is_blank).all(axis=1).argmin())
            self.is_empty, self.is_flag = False, not self.shape and is_flag_word(_cell(cells, row))
        return values

    def operand(self, cells: Text | Array, name: str, delimiter: str, place: Place) -> Any:
        """As an expression takes them: an Arrow array of words, times, whole numbers or others."""
        cells = self._unmarked(cells)
        if not isinstance(cells, Text) and cells.dtype.kind == "O" and not any(map(is_number, cells.flat)):
            cells = Text.of(cells.flat)  # such as pandas' times with a zone
        if isinstance(cells, Text) and self.words and self.words.are_in(cells):
            return typed_text(cells)
        with suppress(pyarrow.ArrowInvalid):  # so that a long id keeps its last digits
            if isinstance(cells, Text) or (cells.ndim == 1 and cells.dtype.kind == "i"):
                return (cells.cells if isinstance(cells, Text) else pyarrow.array(cells)).cast("int64")
        if not isinstance(cells, Text) and cells.dtype.kind in "mM":
            return pyarrow.array(cells.astype(f"{cells.dtype.kind}8[us]"))
        if (values := self(cells, name, delimiter, place)).size != len(values):
            raise PeerPLError(f"'{name}' holds several numbers in a row, and an expression takes only one")
        return as_operand(values.ravel())
