"""The mean and spread of observations, gathered a few rows at a time."""

import numpy as np

from peerpl.envs.spaces import Array


class Moments:
    """Of each coordinate. Sums are taken about the first row, so that a large offset costs no precision."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, rows: Array) -> None:
        rows = rows.reshape(len(rows), -1).astype(np.float64)
        if not self._count:
            self._origin = rows[0].copy()
            self._sum, self._squares = np.zeros((2, rows.shape[1]))
        rows -= self._origin
        self._count += len(rows)
        self._sum += rows.sum(axis=0)
        self._squares += np.square(rows).sum(axis=0)

    @property
    def mean(self) -> Array:
        return np.asarray(self._origin + self._sum / self._count)

    @property
    def std(self) -> Array:
        return np.asarray(
            np.sqrt(np.maximum(self._squares / self._count - (self._sum / self._count) ** 2, 0))
        )
