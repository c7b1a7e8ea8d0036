"""Where peer rewards are drawn from."""

import numpy as np

from peerpl.envs.spaces import Array

CAPACITY = 50_000


class PeerPool:
    """Noisy rewards to draw uniformly over state-action pairs, not by visitation, as Lemma 1 requires.

    With finitely many `pairs`, each has one slot that holds its latest reward. Otherwise no pair comes
    twice, and the pool holds the latest steps. Each member of a population has a pool of its own.
    """

    def __init__(self, members: int, pairs: int | None) -> None:
        self._rewards = np.zeros((members, pairs or CAPACITY))
        self._slots = np.full((members, pairs or 0), -1)
        self._added = np.zeros(members, np.int64)
        self._members = np.arange(members)

    def state(self) -> dict[str, Array]:
        return {"pool.rewards": self._rewards, "pool.slots": self._slots, "pool.added": self._added}

    def add(self, rewards: Array, pairs: Array | None) -> None:
        """Both are (members, n). `pairs` numbers the state-action pairs, if there are finitely many."""
        members = self._members
        for column in range(rewards.shape[1]):
            if pairs is None:
                slots = self._added % CAPACITY
                self._added += 1
            else:
                slots = self._slots[members, pairs[:, column]]
                new = slots < 0
                slots = self._slots[members, pairs[:, column]] = np.where(new, self._added, slots)
                self._added += new
            self._rewards[members, slots] = rewards[:, column]

    def draw(self, draws: Array) -> Array:
        """A reward for each of the (members, n) uniform draws; 0 from an empty pool."""
        held = np.minimum(self._added, self._rewards.shape[1])
        return self._rewards[self._members[:, None], (draws * held[:, None]).astype(np.int64)]
