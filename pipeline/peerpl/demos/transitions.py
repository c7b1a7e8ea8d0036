"""Demonstrations as the transitions that reward-driven learners store."""

from typing import NamedTuple

import numpy as np

from peerpl.demos.reader import DemosReader
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError


class Transitions(NamedTuple):
    """(n, ...) arrays. `labels`, and the `actions` that were executed, are numbered from 0.

    Rewards that were not recorded are NaN.
    """

    observations: Array
    labels: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminated: Array
    truncated: Array


def sample_transitions(demos: DemosReader, episodes: Array, most: int, *, images: bool) -> Transitions:
    """Those of `episodes` in order, or at most `most` drawn from all over them.

    A step that goes on to an unrecorded observation is no transition. Without `images`, those are left out.
    """
    starts = np.concatenate([[0], np.cumsum(demos.lengths[episodes])])
    chosen = np.sort(np.random.default_rng(0).choice(starts[-1], min(most, starts[-1]), replace=False))
    first, parts = demos.env.require_discrete().start, []
    for index, start, steps in zip(
        episodes, starts, np.split(chosen, chosen.searchsorted(starts[1:-1])), strict=False
    ):
        if not steps.size:
            continue
        episode, steps = demos[index], steps - start
        seen = episode.observations if images or not demos.env.has_images else episode.stored[:, :0, 0]
        if episode.ending != "terminated":  # or else nothing bootstraps from what follows
            steps = steps[steps + 1 < len(seen)]
        executed = episode.clean_actions if demos.executed == "clean_actions" else episode.actions
        if executed is None:
            raise PeerPLError(f"{demos.path} is invalid: episode {index} lacks the executed clean_actions")
        last = steps == len(episode) - 1
        parts.append(
            Transitions(
                observations=seen[steps],
                labels=episode.actions[steps] - first,
                actions=executed[steps] - first,
                rewards=np.full(len(steps), np.nan) if episode.rewards is None else episode.rewards[steps],
                next_observations=seen[np.minimum(steps + 1, len(seen) - 1)],
                terminated=last & (episode.ending == "terminated"),
                truncated=last & (episode.ending == "truncated"),
            )
        )
    if not any(len(part.labels) for part in parts):
        raise PeerPLError(f"{demos.path} holds no whole transition")
    return Transitions(*map(np.concatenate, zip(*parts, strict=True)))
