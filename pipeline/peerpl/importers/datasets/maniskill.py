"""ManiSkill's HDF5 files, with a group `traj_<i>` for each episode and a JSON file beside them.

`terminated` is set at every step at which the task is solved, and `truncated` at every step past the limit.
So the groups are the episodes, and only their last flags are read.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py

from peerpl.demos.layout import member
from peerpl.errors import PeerPLError
from peerpl.importers.batches import RawEpisode, ending_of
from peerpl.importers.datasets.hdf5_groups import GroupLayout, GroupReader
from peerpl.importers.datasets.outcomes import KEY_SETTINGS
from peerpl.importers.draft import Draft
from peerpl.importers.readers.hdf5 import leaves, numbered, read
from peerpl.importers.source import Source

_LAYOUT = GroupLayout(
    seen="obs", vectors=lambda key: not key.startswith(("sensor_", "camera_", "pointcloud"))
)


def _about(file: h5py.File) -> dict[str, Any]:
    path = Path(file.filename).with_suffix(".json")
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) and "env_info" in found else {}


def is_maniskill(file: h5py.File) -> bool:
    """People also name their own groups traj_0 and so on."""
    first = next((name for name in file if name.startswith("traj_")), None)
    if not first or not isinstance(group := member(file, first, h5py.HLObject), h5py.Group):
        return False
    return "actions" in group and ("env_states" in group or "obs/agent" in group or bool(_about(file)))


def read_maniskill(file: h5py.File, draft: Draft) -> Source:
    names, about = numbered(file, "traj_"), _about(file)
    listed = [f"traj_{one['episode_id']}" for one in about.get("episodes", ())]
    if missing := sorted(set(listed) - set(names)):
        draft.warn(
            f"its JSON file lists {len(listed):,} episodes, and {missing[0]} is not among its {len(names):,}"
        )
    first = member(file, names[0], h5py.Group)
    if not any(key.partition("/")[0] == "obs" for key in leaves(first)):
        raise PeerPLError(
            "it holds simulator states only; add observations with ManiSkill's replay_trajectory"
        )
    reader = GroupReader(first, _LAYOUT, draft)

    def episodes() -> Iterator[RawEpisode]:
        for name in names:
            group = member(file, name, h5py.Group)
            flags = (key in group and read(group, key)[-1:].any() for key in ("terminated", "truncated"))
            yield replace(reader.read(group, name), ending=ending_of(*flags))

    env = about.get("env_info", {})
    return Source(
        format="ManiSkill",
        episodes=episodes,
        settings=KEY_SETTINGS,
        env=env.get("env_id"),
        env_kwargs={key: value for key, value in env.get("env_kwargs", {}).items() if key != "render_mode"},
        acted=reader.acted,
        continuous=True,
        files=[Path(file.filename).with_suffix(".json")] if about else [],
    )
