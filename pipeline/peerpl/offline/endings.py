"""Which steps ended their episodes, and which have a future that still counts."""

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array


def endings_of(store: Store) -> tuple[Array, Array]:
    """For each step, whether it terminated its episode, and whether the observation after it was recorded."""
    terminal, has_next = np.zeros(len(store.rewards), bool), np.ones(len(store.rewards), bool)
    last = store.starts + store.lengths - 1
    terminal[last], has_next[last] = store.is_terminal, store.has_next
    return terminal, has_next
