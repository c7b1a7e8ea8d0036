"""Episodes in Minari's HDF5 layout.

Minari's own writer lets HDF5 meet a full disk, which crashes the process.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import h5py
from minari.data_collector.episode_buffer import EpisodeBuffer

from peerpl.runtime.deferred_errors import DeferredErrors

_COLUMNS = ("observations", "actions", "rewards", "terminations", "truncations", "infos")


def _add(group: h5py.Group, columns: Mapping[str, Any]) -> None:
    for key, values in columns.items():
        if isinstance(values, dict):
            _add(group.create_group(key), values)
        else:  # Minari appends to an episode by resizing
            group.create_dataset(key, data=values, chunks=True, maxshape=(None, *values.shape[1:]))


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
            group = file.create_group(f"episode_{index}")
            group.attrs.update(id=index, total_steps=len(episode.rewards), **attributes.get(index, {}))
            _add(group, {key: getattr(episode, key) for key in _COLUMNS})
            totals["total_episodes"] += 1
            totals["total_steps"] += len(episode.rewards)
            raw.raise_error()
    return totals
