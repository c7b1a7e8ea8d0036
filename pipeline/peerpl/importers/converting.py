"""What a column holds becomes numbers, as its role asks: measurements, flags, labels or words."""

import math
import re
from collections.abc import Callable

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.cells import CellError, Numbers, is_number, text_of
from peerpl.importers.columns import Column, as_matrix
from peerpl.importers.labels import BLANK, Labels, folded
from peerpl.importers.roles import ROLES
from peerpl.importers.source import flag
from peerpl.importers.words import Words

_CELL_KINDS = "OUS"
_ENTRY = re.compile(r"(?<![\w.])[-+]?\.?\d[\d.]*(?:e[-+]?\d+)?")

Place = Callable[[int], str]


def row_shape(column: Column) -> tuple[int, ...] | None:
    """The shape of a row, or None if the column holds no numbers. Cells are judged by the first few."""
    if column.dtype.kind not in _CELL_KINDS:
        return column.shape[1:] if column.dtype.kind in "fiub" else None
    cell = next((cell for cell in np.ravel(column[:100]) if is_number(cell)), None)
    if cell is None:
        return None
    if not isinstance(cell, str | bytes):
        return (*column.shape[1:], *np.shape(cell))
    entries = len(_ENTRY.findall(text := text_of(cell).strip()))
    return (entries,) if entries > 1 and re.search(r"[\[( ]", text) else ()


class Converter:
    """For one column of a table, through all its blocks. `words` is given if it could name the actions.

    Attributes:
        shape: that of a row, once there has been one.
        is_empty: whether all cells so far were blank.
    """

    def __init__(self, role: str, numbers: Numbers, words: Words | None) -> None:
        self._role, self._kind, self._numbers, self._words = role, ROLES[role].kind, numbers, words
        self.labels = Labels(folded if role == "demonstrator" else str)
        self.shape: tuple[int, ...] | None = None if self._kind == "vector" else ()
        self.is_empty = True

    def _values(self, cells: Array, delimiter: str | None, place: Place) -> Array:
        if self._kind == "label":
            return self.labels.codes(cells)
        if self._words and self._words.are_in(cells):
            return self._words.codes(cells)
        if cells.dtype.kind in _CELL_KINDS:
            kind = "flags" if self._role == "action_mask" else self._kind
            return self._numbers.read(cells.astype(object, copy=False), kind, delimiter, place)
        if cells.dtype.kind in "mM" and self._role == "step":
            return cells.view(np.int64)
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

    def __call__(self, cells: Array, name: str, delimiter: str | None, place: Place) -> Array:
        try:
            values = self._shaped(self._values(cells, delimiter, place))
        except CellError as error:
            remedy = f"write the column as numbers, or name another with {flag(self._role)}"
            raise PeerPLError(
                f"{place(error.row)} has '{text_of(cells[error.row]):.40}' under '{name}', "
                + (error.fault or f"which is not a number; {remedy}")
            ) from None
        if self.is_empty:
            self.is_empty = bool((values == BLANK if self._kind == "label" else np.isnan(values)).all())
        return values
