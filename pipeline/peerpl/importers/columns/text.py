"""Columns of text. Arrow holds them, so that Python looks only at cells that differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute

from peerpl.envs.spaces import Array


def text_of(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None or (isinstance(cell, float) and np.isnan(cell)) else str(cell)


@dataclass(frozen=True)
class Text:
    """A column whose cells are strings. A blank one is empty, and never null."""

    cells: Any
    dtype = np.dtype(object)

    @classmethod
    def of(cls, cells: Any) -> "Text":
        return cls(pyarrow.array(list(map(text_of, cells)), pyarrow.string()))

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.cells),)

    def __getitem__(self, rows: slice) -> Array:
        return np.array(self.cells[rows].to_pylist(), object)

    def distinct(self) -> tuple[list[str], Array]:
        """Its values in the order of their first use, and each cell's position among them."""
        encoded = self.cells.dictionary_encode()
        return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices)

    def blanked(self, is_blank: Array) -> "Text":
        return Text(compute.if_else(pyarrow.array(is_blank), "", self.cells)) if is_blank.any() else self

    def has(self, part: str) -> bool:
        return bool(compute.any(compute.match_substring(self.cells, part)).as_py())

    def numbers(self, decimal: str) -> Array | None:
        """If every cell is blank or a plain number with this decimal mark."""
        cells = compute.ascii_trim_whitespace(self.cells)
        cells = cells if decimal == "." else compute.replace_substring(cells, decimal, ".")
        if not compute.min(compute.binary_length(cells)).as_py():
            cells = compute.replace_substring_regex(cells, "^$", "nan")
        try:
            return np.from_dlpack(cells.cast(pyarrow.float64()))
        except pyarrow.ArrowInvalid:
            return None


def as_cells(column: Any, rows: slice) -> Text | Array:
    """These rows of a column: as text if any is a string, and otherwise as numbers or Python's values."""
    if isinstance(column := getattr(column, "loaded", column), Text):
        return Text(column.cells[rows])
    values = np.asarray(column[rows])
    if values.dtype.kind not in "OUS" or values.size != len(values):
        return values
    cells = values.ravel().tolist()
    return Text.of(cells) if {str, bytes} & set(map(type, cells)) else values
