"""Columns that stay on disk, and are read a few rows at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

_BLOCK_VALUES = 2**17


class Column(Protocol):
    """An array, an HDF5 dataset or the like. `rows` is a slice or ascending indices."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True)
class DiskArray:
    """The raw bytes of an array. It is mapped only while rows are copied, so they do not stay in memory."""

    path: Path
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    order: Literal["C", "F"] = "C"

    def __getitem__(self, rows: Any) -> Array:
        if not math.prod(self.shape):  # an empty file cannot be mapped
            return np.array(np.empty(self.shape, self.dtype)[rows])
        return np.array(np.memmap(self.path, self.dtype, "r", shape=self.shape, order=self.order)[rows])


@dataclass(frozen=True)
class SideBySide:
    """Several columns as the entries of one vector."""

    columns: Sequence[Column]

    @property
    def shape(self) -> tuple[int, ...]:
        if len(lengths := {column.shape[0] for column in self.columns}) > 1:
            raise PeerPLError(
                f"arrays that make up one vector have {min(lengths):,} and {max(lengths):,} rows"
            )
        return (*lengths, sum(math.prod(column.shape[1:]) for column in self.columns))

    def __getitem__(self, rows: Any) -> Array:
        parts = [np.asarray(column[rows]) for column in self.columns]
        return np.concatenate([part.reshape(len(part), math.prod(part.shape[1:])) for part in parts], axis=1)


def blocks(column: Column) -> Iterator[slice]:
    """Slices that cover the column, each of a bounded size."""
    length, size = column.shape[0], max(1, _BLOCK_VALUES // max(1, math.prod(column.shape[1:])))
    return (slice(start, min(start + size, length)) for start in range(0, length, size))
