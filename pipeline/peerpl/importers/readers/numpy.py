"""NumPy's files: imitation's, Stable-Baselines 2's and people's own. No pickled array is ever opened."""

import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy

from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import Column, DiskArray
from peerpl.importers.draft import Draft
from peerpl.importers.readers.blocks import Block
from peerpl.importers.readers.keyed import keyed_blocks
from peerpl.importers.source import Source
from peerpl.importers.table_source import table_source
from peerpl.runtime.files import writing
from peerpl.runtime.outputs import require_space

_SMALL_BYTES = 2**18


class _Array:
    """An array in the npy format. A small one is read whole, a large one from the file of `unpack`."""

    def __init__(
        self, name: str, size: int, read: Callable[[], IO[bytes]], unpack: Callable[[], Path]
    ) -> None:
        self._name, self._size, self._read, self._unpack = name, size, read, unpack
        with read() as stream:
            is_first = npy.read_magic(stream) == (1, 0)
            header = npy.read_array_header_1_0(stream) if is_first else npy.read_array_header_2_0(stream)
            self._offset = stream.tell()
        self.shape, fortran, dtype = header
        self._order: Literal["C", "F"] = "F" if fortran else "C"
        self._is_pickled = dtype.hasobject
        if self._is_pickled:  # as a column that holds no numbers, whose cells nobody looks at
            self.shape, dtype = self.shape or (1,), np.dtype("V1")
        self.dtype: np.dtype[Any] = dtype

    @cached_property
    def _values(self) -> Any:
        if self._is_pickled:
            raise PeerPLError(
                f"'{self._name}' is pickled, and PeerPL never unpickles. Save plain arrays with a row for "
                "each step, or load the file yourself and pass its episodes to peerpl.import_demos"
            )
        if (size := math.prod(self.shape) * self.dtype.itemsize) > self._size - self._offset:
            raise PeerPLError(f"'{self._name}' declares {size:,} bytes that the file does not hold")
        if self._size > _SMALL_BYTES:
            return DiskArray(self._unpack(), self.dtype, self.shape, self._order, self._offset)
        with self._read() as stream:
            return np.ndarray(self.shape, self.dtype, stream.read(), self._offset, order=self._order)

    def __getitem__(self, rows: Any) -> Any:
        return self._values[rows]


def _member(archive: zipfile.ZipFile, name: str, draft: Draft, held: ExitStack) -> _Array:
    entry = archive.getinfo(f"{name}.npy")

    def unpack() -> Path:
        with writing(draft.scratch):
            file = held.enter_context(tempfile.NamedTemporaryFile(dir=draft.scratch))  # noqa: SIM115
        require_space(Path(file.name), entry.file_size)
        with archive.open(entry) as stream, writing(draft.scratch):
            shutil.copyfileobj(stream, file)
            file.flush()
        return Path(file.name)

    return _Array(name, entry.file_size, partial(archive.open, entry), unpack)


def read_npz(path: Path, draft: Draft, held: ExitStack, lasting: bool) -> Source | Iterator[Block]:
    archive = held.enter_context(zipfile.ZipFile(path))
    keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

    def column(key: str) -> Column:
        array = _member(archive, key, draft, held)
        if key == "obs" and "episode_starts" in keys and array.dtype.kind in "US":
            from peerpl.importers.cameras.images import OpenCVImages

            return OpenCVImages(array, path.parent, draft)
        return array

    if {"indices", "acts"} <= set(keys):
        own = [key for key in keys if key != "terminal"]  # one for each episode, and always true
        source = table_source(keyed_blocks("imitation npz", own, column, draft, lasting), draft)
        return replace(source, settings=("rewards", "demonstrator"))
    name = "Stable-Baselines 2 npz" if "episode_starts" in keys else "npz"
    return keyed_blocks(name, keys, column, draft, lasting)


def read_npy_files(paths: Mapping[str, Path], draft: Draft, lasting: bool) -> Iterator[Block]:
    """A file for each key, perhaps in a folder for each episode or export."""

    def column(key: str) -> Column:
        path = paths[key]
        return _Array(path.name, path.stat().st_size, lambda: path.open("rb"), lambda: path)

    for block in keyed_blocks("npy", list(paths), column, draft, lasting):
        yield replace(block, file=block.group, group="")
