"""Columns of numbers, which may be too large for memory and are read a few rows at a time."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal, Protocol

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.runtime.files import writing

BLOCK_VALUES = 2**18
NO_ROWS = np.empty(0, np.int64)


class Column(Protocol):
    """An array, an HDF5 dataset or the like, whose rows are read by slices."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def __getitem__(self, rows: slice, /) -> Any: ...


def width(column: Column) -> int:
    """The values in one row."""
    return math.prod(column.shape[1:])


def as_matrix(values: Array) -> Array:
    return values.reshape(len(values), math.prod(values.shape[1:]))


def cells_of(values: Sequence[Any] | Array) -> Array:
    """A column with one cell for each value, even if the values are lists."""
    return np.fromiter(values, object, len(values))


def ranges(starts: Array, lengths: Array) -> Array:
    """That many numbers from each start, end to end."""
    return np.asarray(np.repeat(starts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum()))


def has_fractions(values: Array) -> bool:
    """Measurements have, and the states of a finite world have not."""
    return values.dtype.kind == "f" and bool(np.modf(np.nan_to_num(values))[0].any())


def differ(ours: Array, theirs: Array) -> Array:
    """By more than two columns of the same values would, if they were saved with different precision."""
    return np.asarray(~np.isclose(as_matrix(ours), as_matrix(theirs), rtol=1e-4, atol=1e-6, equal_nan=True))


def slices(start: int, stop: int, row_values: int) -> Iterator[slice]:
    """Slices that cover these rows, each of a bounded size."""
    size = max(1, BLOCK_VALUES // row_values if row_values else stop)
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def blocks(column: Column) -> Iterator[slice]:
    return slices(0, column.shape[0], width(column))


def values_at(column: Column, rows: Array) -> Array:
    """The given rows, which ascend. Each stretch of them is read in one go."""
    stretch = rows // max(1, BLOCK_VALUES // max(1, width(column)))
    groups = np.split(rows, np.flatnonzero(np.diff(stretch)) + 1) if rows.size else []
    return np.concatenate([column[0:0], *(column[g[0] : g[-1] + 1][g - g[0]] for g in groups)])


@dataclass(frozen=True)
class DiskArray:
    """The raw bytes of an array. It is mapped only while rows are copied, so they do not stay in memory."""

    file: Path | BinaryIO
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    order: Literal["C", "F"] = "C"
    offset: int = 0

    def __getitem__(self, rows: slice | Array) -> Array:
        if not math.prod(self.shape):  # an empty file cannot be mapped
            return np.empty(self.shape, self.dtype)[rows]
        return np.array(np.memmap(self.file, self.dtype, "r", self.offset, self.shape, self.order)[rows])


@dataclass(frozen=True)
class Flattened:
    """An array of (a, b, ...) as one of (a * b, ...)."""

    column: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.column.shape[0] * self.column.shape[1], *self.column.shape[2:])

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.column.dtype
        return dtype

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        (first, head), (last, tail) = (divmod(row, self.column.shape[1]) for row in (start, stop))
        if first == last:
            return np.asarray(self.column[first, head:tail])
        whole = np.asarray(self.column[first + 1 : last]).reshape(-1, *self.shape[1:])
        return np.concatenate(
            [self.column[first, head:], whole, *([self.column[last, :tail]] if tail else [])]
        )


def side_by_side(parts: Sequence[Array]) -> Array:
    """Several columns as the entries of one vector."""
    return parts[0] if len(parts) == 1 else np.concatenate([as_matrix(part) for part in parts], axis=1)


class Spool:
    """A column that grows in a temporary file. Its type widens to hold all that is added."""

    def __init__(self, folder: Path, resources: ExitStack) -> None:
        self._folder, self._resources = folder, resources
        self.dtype: np.dtype[Any] = np.dtype(bool)
        self.shape: tuple[int, ...] = (0,)

    def append(self, values: Array) -> None:
        with writing(self._folder):
            if not self.shape[0] or np.result_type(self.dtype, values.dtype) != self.dtype:
                earlier = self._array() if self.shape[0] else values[:0]
                self.dtype = np.result_type(values.dtype, earlier.dtype)
                self._file = self._resources.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
                self._file.writelines(earlier[rows].astype(self.dtype).tobytes() for rows in blocks(earlier))
            self._file.seek(0, 2)
            self._file.write(values.astype(self.dtype, copy=False).tobytes())
            self._file.flush()
        self.shape = (self.shape[0] + len(values), *values.shape[1:])

    def extend(self, column: Any, rows: Array | None = None) -> "Spool":
        """By a whole column, or by these rows of a spool or an array."""
        for own in slices(0, column.shape[0] if rows is None else len(rows), width(column)):
            self.append(np.asarray(column[own if rows is None else rows[own]]))
        return self

    def _array(self) -> DiskArray:
        return DiskArray(self._file, self.dtype, self.shape)

    def __getitem__(self, rows: slice | Array) -> Array:
        return self._array()[rows]
