"""HDF5 files with a row for each step, perhaps in a group for each episode: D4RL, d3rlpy v1 and others."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import h5py
import numpy as np

from peerpl.demos.layout import held
from peerpl.envs.spaces import Array
from peerpl.importers.columns.arrays import Column
from peerpl.importers.draft import Draft
from peerpl.importers.readers.blocks import Block
from peerpl.importers.readers.hdf5 import read
from peerpl.importers.readers.keyed import keyed_blocks
from peerpl.importers.source import Source
from peerpl.importers.table_source import table_source


class _Dataset:
    """It is checked when it is first read, so that an unused one cannot stop the import."""

    def __init__(self, file: h5py.File, path: str) -> None:
        self._id = h5py.h5o.open(file.id, path.encode())
        is_data = isinstance(self._id, h5py.h5d.DatasetID)
        self.shape: tuple[int, ...] = (self._id.shape or ()) if is_data else ()

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self._id.dtype
        return dtype

    @cached_property
    def _checked(self) -> h5py.Dataset:
        return held(h5py.Dataset(self._id, readonly=True))

    def __getitem__(self, rows: Any) -> Any:
        return self._checked[rows]


def _paths(file: h5py.File) -> list[str]:
    """Of all that has nothing below it. Nothing is opened, and links to other places are not followed."""
    paths: list[str] = []

    def visit(name: bytes, link: Any) -> None:
        if link.type == h5py.h5l.TYPE_HARD:
            paths.append(name.decode())

    file.id.links.visit(visit, info=True)
    groups = {path.rpartition("/")[0] for path in paths}
    return [path for path in paths if path not in groups]


def _attributes(file: h5py.File, paths: list[str], name: str | None) -> dict[str, Array]:
    """The groups' attributes of this name, under the path that a dataset in their place would have."""
    groups = dict.fromkeys(["", *(path[: path.rfind("/") + 1] for path in paths)] if name else ())
    found = {f"{group}{name}": file[f"/{group}"].attrs.get(name) for group in groups}
    return {path: np.ravel(value) for path, value in found.items() if value is not None}


def _read_d3rlpy(file: h5py.File, blocks: Iterator[Block], draft: Draft) -> Source:
    # d3rlpy sets `terminals` on two rows running, so only `episode_terminals` can be cut at.
    source = table_source(blocks, draft, cut_only_at="done" if "episode_terminals" in file else "any")
    source.continuous = not read(file, "discrete_action")
    if "version" in file:
        return source
    draft.decide("layout: as up to d3rlpy 1.0.0, with each reward a row late and no action on a last row")
    return source.mapped(lambda batch: batch.shifted(["rewards"]))


def read_hdf5_table(file: h5py.File, draft: Draft, lasting: bool) -> Source | Iterator[Block]:
    paths = _paths(file)
    is_d3rlpy = "discrete_action" in paths and "terminals" in paths
    name = "d3rlpy v1" if is_d3rlpy else "D4RL" if "terminals" in paths else "HDF5"
    named = _attributes(file, paths, draft.config.demonstrator)

    def open_key(path: str) -> Column:
        return named[path] if path in named else _Dataset(file, path)

    blocks = keyed_blocks(name, [*paths, *named], open_key, draft, lasting)
    return _read_d3rlpy(file, blocks, draft) if is_d3rlpy else blocks
