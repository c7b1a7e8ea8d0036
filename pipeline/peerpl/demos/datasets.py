"""The HDF5 datasets of a demonstration file, each opened once it is known to be safe to read."""

import h5py

from peerpl.demos.layout import MAX_TEXT_BYTES, LayoutError, check_form, member, whole
from peerpl.demos.rows import read_rows, stored_parts
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec


def _dataset(file: h5py.File, name: str) -> h5py.Dataset | None:
    folder, _, leaf = name.rpartition("/")
    parent = member(file, folder, h5py.Group) if folder else file
    return whole(member(parent, leaf, h5py.Dataset)) if parent.id.links.exists(leaf.encode()) else None


def text_of(file: h5py.File, name: str) -> str | None:
    """An attribute, or a dataset of bytes if the text was too long for one."""
    if isinstance(value := file.attrs.get(name), bytes | str):
        return value.decode() if isinstance(value, bytes) else value
    if (dataset := _dataset(file, name)) is None:
        return None
    check_form(name, dataset.dtype, dataset.shape, "uint8", (dataset.size,), exact=True)
    if dataset.size > MAX_TEXT_BYTES:
        raise LayoutError(f"its {name} has {dataset.size:,} bytes; the limit is {MAX_TEXT_BYTES:,}")
    return bytes(dataset[:]).decode()


class Datasets:
    def __init__(self, file: h5py.File, env: EnvSpec) -> None:
        self._file, self._env = file, env
        self._open: dict[str, h5py.Dataset | None] = {}

    def column(self, name: str) -> h5py.Dataset | None:
        if name not in self._open:
            self._open[name] = _dataset(self._file, name)
        return self._open[name]

    def gather(self, rows: Array, into: Array) -> None:
        for name, part in stored_parts(self._env, into).items():
            read_rows(self.column(name), rows, part)
