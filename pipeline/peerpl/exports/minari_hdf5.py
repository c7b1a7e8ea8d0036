"""Episodes in Minari's HDF5 layout.

Minari's own writer lets HDF5 meet a full disk, which crashes the process.
"""

import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5s, h5t
from minari.data_collector.episode_buffer import EpisodeBuffer

from peerpl.runtime.deferred_errors import DeferredErrors

_COLUMNS = ("observations", "actions", "rewards", "terminations", "truncations", "infos")


def _add(group: h5py.Group, columns: Mapping[str, Any]) -> None:
    for key, values in columns.items():
        if isinstance(values, dict):
            _add(group.create_group(key), values)
        else:  # Minari appends to an episode by resizing
            group.create_dataset(key, data=values, chunks=True, maxshape=(None, *values.shape[1:]))


@functools.cache
def _form(dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[h5t.TypeID, h5s.SpaceID]:
    return h5t.py_create(dtype, logical=True), h5s.create_simple(shape) if shape else h5s.create(h5s.SCALAR)


def _add_decision(parent: h5g.GroupID, name: str, columns: Mapping[str, Any]) -> h5g.GroupID:
    """A log may hold very many episodes of one step, and h5py's usual calls take milliseconds for each."""
    group = h5g.create(parent, name.encode())
    for key, values in columns.items():
        if isinstance(values, dict):
            _add_decision(group, key, values)
        else:
            kind, space = _form(values.dtype, values.shape)
            h5d.create(group, key.encode(), kind, space).write(
                space, space, np.ascontiguousarray(values), kind
            )
    return group


def write_episodes(
    folder: Path, episodes: Iterable[EpisodeBuffer], attributes: Mapping[int, Mapping[str, str]]
) -> dict[str, int]:
    """Returns the totals that the dataset's metadata must have."""
    totals = {"total_episodes": 0, "total_steps": 0}
    with (
        DeferredErrors(folder / "main_data.hdf5", "w+") as raw,
        h5py.File(raw, "w", track_order=True) as file,
    ):
        for index, episode in enumerate(episodes):
            name, columns = f"episode_{index}", {key: getattr(episode, key) for key in _COLUMNS}
            if len(episode.rewards) == 1:
                group = h5py.Group(_add_decision(file.id, name, columns))
            else:
                _add(group := file.create_group(name), columns)
            for key, count in {b"id": index, b"total_steps": len(episode.rewards)}.items():
                value = np.array(count, np.int64)
                h5a.create(group.id, key, *_form(value.dtype, ())).write(value)
            group.attrs.update(attributes.get(index, {}))
            totals["total_episodes"] += 1
            totals["total_steps"] += len(episode.rewards)
            raw.raise_error()
    return totals
