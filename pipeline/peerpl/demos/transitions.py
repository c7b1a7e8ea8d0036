"""Demonstrations as the transitions that reward-driven learners store."""

from typing import NamedTuple

import numpy as np

from peerpl.demos.episode import Episode
from peerpl.demos.reader import DemosReader
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError


class Transitions(NamedTuple):
    """(n, ...) arrays. `actions` are the executed ones, numbered from 0. Images are left out."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminated: Array
    truncated: Array


def closed(seen: Array, episode: Episode) -> Array:
    """`seen`, with a stand-in for a terminal observation that is missing. Nothing bootstraps from that."""
    if len(seen) == len(episode) and episode.ending == "terminated":
        return np.concatenate([seen, seen[-1:]])
    return seen


def last_transitions(demos: DemosReader, most: int) -> Transitions:
    """The last `most` transitions of a file. A step that goes on to an unrecorded observation is not one."""
    if demos.returns() is None:
        raise PeerPLError(f"{demos.path} has no rewards, which train-rl needs")
    parts, held = [], 0
    for index in reversed(range(len(demos))):
        episode = demos[index]
        assert episode.rewards is not None
        stored = np.zeros((len(episode.stored), 0)) if demos.env.has_images else episode.stored
        seen = closed(stored, episode)
        executed = episode.clean_actions if demos.executed == "clean_actions" else episode.actions
        if executed is None:
            raise PeerPLError(f"{demos.path} is invalid: episode {index} lacks the executed clean_actions")
        count = len(seen) - 1
        last = np.arange(count) == len(episode) - 1
        actions = executed[:count] - demos.env.require_discrete().start
        endings = last & (episode.ending == "terminated"), last & (episode.ending == "truncated")
        parts.append((seen[:-1], actions, episode.rewards[:count], seen[1:], *endings))
        if (held := held + count) >= most:
            break
    if not held:
        raise PeerPLError(f"{demos.path} holds no whole transition")
    return Transitions(*(np.concatenate(column)[-most:] for column in zip(*reversed(parts), strict=True)))
