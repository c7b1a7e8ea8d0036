"""Demonstrations as imitation's trajectories."""

from typing import Any

import numpy as np
from imitation.data import types

from peerpl.demos.episode import Ending, Episode
from peerpl.demos.reader import DemosReader
from peerpl.envs.masks import MASK_KEY
from peerpl.envs.spaces import Array, ObservationSpace
from peerpl.exports.complete import NO_FINAL, all_observations, require_plain_numbers
from peerpl.importers.datasets.blanks import without_blank_final
from peerpl.runtime.files import StrPath
from peerpl.runtime.progress import warn


class _Recorded:
    """What imitation has no field for, under the names that `import_demos` reads."""

    obs: Any
    ending: Ending | None = None
    name: str | None = None
    demonstrator: str | None = None
    action_masks: Array | None = None

    @property
    def observations(self) -> Array | dict[str, Array]:
        """Only those that were recorded."""
        parts = without_blank_final(
            self.obs.unwrap() if isinstance(self.obs, types.DictObs) else {"": self.obs}
        )
        return parts.get("", parts)


class Trajectory(_Recorded, types.Trajectory):
    pass


class TrajectoryWithRew(_Recorded, types.TrajectoryWithRew):
    pass


def _infos(masks: Array | None) -> Array | None:
    """A step's info is from after it, so the first mask has no place there."""
    return None if masks is None else np.array([*({MASK_KEY: mask} for mask in masks[1:]), {}])


def _trajectory(episode: Episode, space: ObservationSpace) -> types.Trajectory:
    seen = all_observations(episode, space)
    fields: dict[str, Any] = {
        "obs": types.DictObs(seen) if isinstance(seen, dict) else seen,
        "acts": episode.actions,
        "infos": _infos(episode.action_masks),
        "terminal": episode.ending == "terminated",
    }
    rewards = episode.rewards
    trajectory = Trajectory(**fields) if rewards is None else TrajectoryWithRew(**fields, rews=rewards)
    # Not fields, so that a copy which `dataclasses.replace` cuts short does not claim the same ending.
    for name in ("ending", "name", "demonstrator", "action_masks"):
        vars(trajectory)[name] = getattr(episode, name)
    return trajectory


def to_trajectories(demos: StrPath) -> list[types.Trajectory]:
    """Every episode, in memory. One that has rewards is a `TrajectoryWithRew`.

    A final observation that was not recorded is NaN, or for integers the least of their type.
    """
    trajectories, blank = [], 0
    with DemosReader(demos) as reader:
        require_plain_numbers(reader.env, "imitation")
        for episode in reader:
            trajectories.append(_trajectory(episode, reader.env.observation_space))
            blank += len(episode.stored) == len(episode)
    if blank:
        warn(NO_FINAL.format(blank))
    return trajectories
