"""NumPy archives: imitation's, Stable-Baselines 2's and people's own. No pickled member is ever opened."""

import math
import shutil
import zipfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from peerpl.demos.importers.columns import Column, DiskArray
from peerpl.demos.importers.images import OpenCVImages
from peerpl.demos.importers.keyed import keyed_source
from peerpl.demos.importers.source import Context, Source
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.runtime.files import writing
from peerpl.runtime.outputs import require_space


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    first_version = npy.read_magic(stream) == (1, 0)
    return npy.read_array_header_1_0(stream) if first_version else npy.read_array_header_2_0(stream)


class _Member:
    """An array in the archive. When it is first read it is unpacked to `path`, where rows can be picked."""

    def __init__(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo, path: Path) -> None:
        self._archive, self._entry, self._path = archive, entry, path
        with archive.open(entry) as stream:
            self.shape, self._fortran, self.dtype = _header(stream)

    @cached_property
    def _unpacked(self) -> DiskArray:
        name = self._entry.filename.removesuffix(".npy")
        if self.dtype.hasobject:
            raise PeerPLError(
                f"'{name}' is pickled, and PeerPL never unpickles. Save plain arrays with a row for each "
                "step, or load the file yourself and pass its episodes to peerpl.import_demos"
            )
        if (size := math.prod(self.shape) * self.dtype.itemsize) > self._entry.file_size:
            raise PeerPLError(f"'{name}' declares {size:,} bytes that the file does not hold")
        require_space(self._path, self._entry.file_size)
        with self._archive.open(self._entry) as stream, writing(self._path), self._path.open("wb") as file:
            _header(stream)
            shutil.copyfileobj(stream, file)
        return DiskArray(self._path, self.dtype, self.shape, "F" if self._fortran else "C")

    def __getitem__(self, rows: Any) -> Array:
        return self._unpacked[rows]


def read_npz(path: Path, context: Context) -> Source:
    archive = context.resources.enter_context(zipfile.ZipFile(path))
    members = {
        entry.filename.removesuffix(".npy"): _Member(archive, entry, context.scratch / f"member-{index}")
        for index, entry in enumerate(archive.infolist())
        if entry.filename.endswith(".npy")
    }
    arrays: dict[str, Column] = dict(members)
    if {"indices", "acts"} <= members.keys():
        arrays.pop("terminal", None)  # one for each episode, and always true
        return replace(keyed_source("imitation npz", arrays, context), settings=("rewards",))
    if "episode_starts" not in members:
        return keyed_source("npz", arrays, context)
    if "obs" in members and members["obs"].dtype.kind in "US":
        arrays["obs"] = OpenCVImages(members["obs"], path.parent, context)
    return keyed_source("Stable-Baselines 2 npz", arrays, context)
