"""Demonstrations as imitation's trajectories."""

from imitation.data.types import DictObs, Trajectory, TrajectoryWithRew

from peerpl.demos.reader import DemosReader
from peerpl.exports.complete import REPEATED, all_observations
from peerpl.runtime.files import StrPath
from peerpl.runtime.progress import warn


def to_trajectories(demos: StrPath) -> list[Trajectory]:
    """Every episode, in memory. One that has rewards is a `TrajectoryWithRew`."""
    trajectories: list[Trajectory] = []
    repeated = 0
    with DemosReader(demos) as reader:
        for episode in reader:
            seen = all_observations(episode, reader.env)
            fields = (
                DictObs(seen) if isinstance(seen, dict) else seen,
                episode.actions,
                None,
                episode.ending == "terminated",
            )
            rewards = episode.rewards
            trajectories.append(
                Trajectory(*fields) if rewards is None else TrajectoryWithRew(*fields, rewards)
            )
            repeated += len(episode.stored) == len(episode)
    if repeated:
        warn(REPEATED.format(repeated))
    return trajectories
