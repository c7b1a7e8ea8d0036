"""Writing an HDF5 dataset from rows that come a few at a time.

zlib-ng deflates the chunks, several times faster than HDF5's zlib would. Plain h5py inflates them, and checks
each against the checksum that ends its stream.
"""

import math
from typing import NamedTuple

import h5py
import numpy as np
from numpy.typing import DTypeLike
from zlib_ng import zlib_ng

from peerpl.envs.spaces import Array

# Four Atari frames: small enough to fetch one stack cheaply, large enough to compress well.
_IMAGE_CHUNK_BYTES = 2**15
_CHUNK_BYTES = 2**17
_WORTH_A_SLOWER_PACKING = 0.9


class _Packing(NamedTuple):
    """`shuffle` is HDF5's filter: the first byte of every number, then the second, and so on."""

    shuffle: bool
    level: int
    strategy: int = zlib_ng.Z_DEFAULT_STRATEGY

    def pack(self, chunk: Array) -> bytes:
        data = chunk.reshape(-1, 1).view(np.uint8)
        deflater = zlib_ng.compressobj(self.level, strategy=self.strategy)
        return deflater.compress((data.T if self.shuffle else data).tobytes()) + deflater.flush()


_FRAMES = _Packing(False, 4)
_PHOTOGRAPHS = _Packing(False, 2)  # they gain little from more effort
# The fastest first. They suit measurements, counters, and rounded numbers, which recur whole.
_NUMBERS = (_Packing(True, 2, zlib_ng.Z_RLE), _Packing(True, 2), _Packing(False, 2))


def _best_packing(chunk: Array) -> _Packing:
    sizes = {packing: len(packing.pack(chunk)) for packing in _NUMBERS}
    return next(one for one, size in sizes.items() if _WORTH_A_SLOWER_PACKING * size <= min(sizes.values()))


class ColumnWriter:
    """It holds one chunk in memory. A camera has a chunk for each frame."""

    def __init__(
        self, file: h5py.File, name: str, dtype: DTypeLike, shape: tuple[int, ...], *, is_camera: bool = False
    ) -> None:
        self._file, self._name, self._shape, self.rows = file, name, shape, 0
        row_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        is_image = np.dtype(dtype) == np.uint8 and len(shape) > 1
        rows = 1 if is_camera else max(1, (_IMAGE_CHUNK_BYTES if is_image else _CHUNK_BYTES) // row_bytes)
        self._chunk = np.zeros((rows, *shape), dtype)
        self._packing = _PHOTOGRAPHS if is_camera else _FRAMES if is_image else None
        self._dataset: h5py.Dataset | None = None
        self._room = 0

    def add(self, values: Array) -> None:
        if values.shape[1:] != self._shape:
            raise ValueError(f"the rows of {self._name} have the shape {values.shape[1:]}, not {self._shape}")
        while len(values):
            at = self.rows % len(self._chunk)
            count = min(len(values), len(self._chunk) - at)
            self._chunk[at : at + count], values = values[:count], values[count:]
            self.rows += count
            if at + count == len(self._chunk):
                self._write()

    def _write(self) -> None:
        chunk = self._chunk
        packing = self._packing = self._packing or _best_packing(chunk)
        if self._dataset is None:
            self._dataset = self._file.create_dataset(
                self._name,
                (0, *self._shape),
                chunk.dtype,
                maxshape=(None, *self._shape),
                chunks=chunk.shape,
                compression="gzip",
                shuffle=packing.shuffle,
                track_times=False,  # so that the same episodes give the same bytes
            )
        if self.rows > self._room:
            self._room = 2 * self.rows
            self._dataset.resize(self._room, axis=0)
        corner = ((self.rows - 1) // len(chunk) * len(chunk), *[0] * len(self._shape))
        self._dataset.id.write_direct_chunk(corner, packing.pack(chunk))

    def close(self) -> None:
        if held := self.rows % len(self._chunk):
            self._chunk[held:] = np.zeros((), self._chunk.dtype)
            if self._dataset is None:
                self._chunk = self._chunk[:held]
            self._write()
        if self._dataset is not None:
            self._dataset.resize(self.rows, axis=0)


def write_column(file: h5py.File, name: str, values: Array) -> None:
    column = ColumnWriter(file, name, values.dtype, values.shape[1:])
    column.add(values)
    column.close()
