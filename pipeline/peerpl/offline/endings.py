"""Which episodes ended, and which were cut off with a future that still counts."""

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array


def terminated_episodes(store: Store) -> Array:
    """Where the log does not say, an episode was cut off if it is the file's last or met the step limit.

    That limit is the greatest length, if more than one episode has it. A file that pays mostly at the last
    steps, as a bandit's does, has settled its episodes there.
    """
    at_limit = store.lengths == store.lengths.max()
    is_cut = store.truncated | (at_limit & (at_limit.sum() > 1))
    is_cut[-1] = True
    sizes = abs(store.rewards - np.median(store.rewards))
    if 2 * sizes[store.starts + store.lengths - 1].sum() > sizes.sum():
        is_cut = store.truncated & store.has_final
    return np.asarray(store.terminated | ~is_cut)


def endings_of(store: Store) -> tuple[Array, Array]:
    """For each step, whether it terminated its episode, and whether the observation after it was recorded."""
    terminal, has_next = np.zeros(len(store.rewards), bool), np.ones(len(store.rewards), bool)
    last = store.starts + store.lengths - 1
    terminal[last], has_next[last] = terminated_episodes(store), store.has_final
    return terminal, has_next
