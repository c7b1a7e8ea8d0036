"""Estimating a confusion matrix as rewards arrive, by majority vote (Wang, Liu and Li, 2020)."""

import numpy as np

from peerpl.envs.spaces import Array

_LEAST_VOTES = 5  # with fewer, a pair mostly agrees with itself and hides the noise
_LEAST_SINGULAR_VALUE = 0.05


class Votes:
    """Takes the most frequent level of each state-action pair as its true one.

    Attributes:
        tallies: for each pair's key, how often each level was seen.
    """

    def __init__(self, levels: int, cell: float) -> None:
        self._levels, self._cell = levels, cell
        self.tallies: dict[str, list[int]] = {}
        self._counts = np.zeros((levels, levels))

    def add(self, observation: Array, action: int, level: int) -> None:
        key = f"{action}{np.floor(observation / self._cell + 0.5).tolist()}"
        tally = self.tallies.setdefault(key, [0] * self._levels)
        self._count(tally, -1)
        tally[level] += 1
        self._count(tally, +1)

    def _count(self, tally: list[int], sign: int) -> None:
        if sum(tally) >= _LEAST_VOTES:
            self._counts[tally.index(max(tally))] += sign * np.array(tally)

    def restore(self, tallies: dict[str, list[int]]) -> None:
        self.tallies = tallies
        for tally in tallies.values():
            self._count(tally, +1)

    def confusion(self) -> Array:
        """A level that has won no vote is taken as clean, and so is an estimate too near singular to use."""
        identity, totals = np.eye(self._levels), self._counts.sum(axis=1, keepdims=True)
        estimate = np.where(totals > 0, self._counts / np.maximum(totals, 1), identity)
        usable = np.linalg.svd(estimate, compute_uv=False)[-1] >= _LEAST_SINGULAR_VALUE
        return estimate if usable else identity
