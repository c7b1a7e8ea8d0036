"""What the HDF5 formats share: opening a file, and reading only data that lies in it."""

import re
from pathlib import Path

import h5py

from peerpl.demos.layout import LayoutError, held, limit_metadata_cache, member
from peerpl.envs.spaces import Array
from peerpl.importers.draft import Draft

_DEEPEST = 8


def open_file(path: Path) -> h5py.File:
    file = h5py.File(path, "r", locking="best-effort")
    limit_metadata_cache(file)
    return file


def open_hdf5(path: Path, draft: Draft) -> h5py.File:
    """It stays open until the import ends."""
    return draft.resources.enter_context(open_file(path))


def dataset(group: h5py.Group, name: str) -> h5py.Dataset:
    return held(member(group, name, h5py.Dataset))


def dataset_at(group: h5py.Group, path: str) -> h5py.Dataset:
    *folders, name = path.lstrip("/").split("/")
    for folder in folders:
        group = member(group, folder, h5py.Group)
    return dataset(group, name)


def read(group: h5py.Group, name: str) -> Array:
    values: Array = dataset(group, name)[()]
    return values


def leaves(group: h5py.Group, depth: int = 0) -> dict[str, h5py.Dataset]:
    """The datasets below a group, by their paths from it. Links to other places are not followed."""
    if depth > _DEEPEST:
        raise LayoutError(f"its groups are nested more than {_DEEPEST} deep")
    found = {}
    for name in group:
        if isinstance(group.get(name, getlink=True), h5py.HardLink):
            child = group[name]
            if isinstance(child, h5py.Group):
                found.update({f"{name}/{path}": leaf for path, leaf in leaves(child, depth + 1).items()})
            elif isinstance(child, h5py.Dataset):
                found[name] = child
    return found


def numbered(group: h5py.Group, prefix: str) -> list[str]:
    """The children named `prefix` and a number, in the order of the numbers."""
    names = [name for name in group if re.fullmatch(rf"{prefix}\d+", name)]
    return sorted(names, key=lambda name: int(name.removeprefix(prefix)))
