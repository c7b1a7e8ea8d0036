"""Columns that stay on disk, and are read a few rows at a time."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal, Protocol

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.importers.source import Context
from peerpl.runtime.files import writing

BLOCK_VALUES = 2**16
_AHEAD_VALUES = 2**12
_NOTHING: tuple[range, Array] = range(0), np.empty(0)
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


def has_fractions(values: Array) -> bool:
    """Measurements have, and the states of a finite world have not."""
    return values.dtype.kind == "f" and bool(np.modf(np.nan_to_num(values))[0].any())


def differ(ours: Array, theirs: Array) -> Array:
    """By more than two columns of the same values would, if they were saved with different precision."""
    return np.asarray(~np.isclose(as_matrix(ours), as_matrix(theirs), rtol=1e-4, atol=1e-6))


def slices(start: int, stop: int, row_values: int) -> Iterator[slice]:
    """Slices that cover these rows, each of a bounded size."""
    size = max(1, BLOCK_VALUES // max(1, row_values))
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

    path: Path
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    order: Literal["C", "F"] = "C"
    offset: int = 0

    def __getitem__(self, rows: slice) -> Array:
        if not math.prod(self.shape):  # an empty file cannot be mapped
            return np.empty(self.shape, self.dtype)[rows]
        return np.array(np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)[rows])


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

    def __init__(self, context: Context, dtype: np.dtype[Any], row_shape: tuple[int, ...]) -> None:
        self._context, self.dtype, self.shape = context, dtype, (0, *row_shape)
        self._file = self._new_file()
        self._ahead = _NOTHING  # the rows last read, among which the next short episode's lie

    @classmethod
    def of(cls, column: Column, context: Context) -> "Spool":
        if isinstance(column, Spool):
            return column
        spool = cls(context, column.dtype, column.shape[1:])
        for rows in blocks(column):
            spool.append(np.asarray(column[rows]))
        return spool

    def _new_file(self) -> BinaryIO:
        with writing(self._context.scratch):
            file = tempfile.TemporaryFile(dir=self._context.scratch, buffering=0)  # noqa: SIM115
        return self._context.resources.enter_context(file)

    def _write(self, file: BinaryIO, values: Array) -> None:
        rest = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        with writing(self._context.scratch):
            while rest.size:
                rest = rest[file.write(rest.data) :]

    def _copy(self, start: int, dtype: np.dtype[Any]) -> BinaryIO:
        file = self._new_file()
        for rows in slices(start, self.shape[0], width(self)):
            self._write(file, self[rows].astype(dtype, copy=False))
        return file

    def append(self, values: Array) -> None:
        if (dtype := np.result_type(self.dtype, values.dtype)) != self.dtype:
            narrow, self._file, self.dtype = self._file, self._copy(0, dtype), dtype
            narrow.close()
        self._write(self._file, values.astype(dtype, copy=False))
        self.shape, self._ahead = (self.shape[0] + len(values), *self.shape[1:]), _NOTHING

    def _read(self, file: BinaryIO, start: int, stop: int) -> Array:
        values = np.empty((max(0, stop - start), *self.shape[1:]), self.dtype)
        if not values.size:
            return values
        done = os.preadv(file.fileno(), [values.data], offset := start * values.strides[0])
        while done < values.nbytes:  # one call reads at most 2 GB
            done += os.preadv(file.fileno(), [values.data.cast("B")[done:]], offset + done)
        return values

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self.shape[0])
        held, values = self._ahead
        if not held.start <= start < stop <= held.stop:
            held = range(start, min(self.shape[0], max(stop, start + _AHEAD_VALUES // max(1, width(self)))))
            self._ahead = held, (values := self._read(self._file, held.start, held.stop))
            values.flags.writeable = False
        return values[start - held.start : max(start, stop) - held.start]

    def rearrange(self, destination: Callable[[slice], Array], start: int = 0) -> None:
        """Move each row from `start` on to its `destination`. Both count from `start`."""
        with self._copy(start, self.dtype) as before:
            for rows in slices(0, self.shape[0] - start, width(self)):
                mapped = np.memmap(self._file, self.dtype, "r+", shape=self.shape)
                mapped[start + destination(rows)] = self._read(before, rows.start, rows.stop)
        self._ahead = _NOTHING
