"""The range, mean and spread of each column, gathered a few rows at a time and unmoved by wild values."""

from typing import NamedTuple

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.objectives.robust_scale import Fences, observation_fences, ordinary_actions

_SAMPLE_ROWS, _SAMPLE_VALUES, _LEAST_SAMPLE_ROWS = 2**15, 2**19, 16


class Scale(NamedTuple):
    """The mean and spread of each column's ordinary values. Only columns with wild values have fences."""

    mean: Array
    std: Array
    fences: Fences | None


class Moments:
    """Of at least `total` rows of `width` numbers.

    A column without wild values gets its exact figures, and any other those of a bounded sample. Sums are
    taken about the first row, so that a large offset costs no precision.
    """

    def __init__(self, total: int, width: int) -> None:
        self._count = 0
        self._sum, self._squares = np.zeros((2, width))
        self._low, self._high = np.full(width, np.inf), np.full(width, -np.inf)
        size = min(total, _SAMPLE_ROWS, max(_LEAST_SAMPLE_ROWS, _SAMPLE_VALUES // width))
        # One row at random from each stretch, since even steps could keep meeting one phase of an episode.
        edges = np.arange(size + 1) * total // size
        self._wanted = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        self.sample = np.empty((size, width))

    def add(self, rows: Array) -> None:
        for start in range(0, len(rows), most := max(1, _SAMPLE_VALUES // len(self._sum))):
            self._add(rows[start : start + most])

    def _add(self, rows: Array) -> None:
        rows = rows.reshape(len(rows), -1).astype(np.float64)
        if not self._count:
            self._origin = rows[0].copy()
        first, last = self._wanted.searchsorted([self._count, self._count + len(rows)])
        self.sample[first:last] = rows[self._wanted[first:last] - self._count]
        self._low = np.minimum(self._low, rows.min(axis=0))
        self._high = np.maximum(self._high, rows.max(axis=0))
        rows -= self._origin
        self._count += len(rows)
        self._sum += rows.sum(axis=0)
        self._squares += np.square(rows).sum(axis=0)

    def scale(self) -> Scale:
        """For observations."""
        shift = self._sum / self._count
        mean, std = self._origin + shift, np.sqrt(np.maximum(self._squares / self._count - shift**2, 0))
        fences = observation_fences(self.sample)
        if not (spoilt := fences.wild(self.range).any(axis=0)).any():
            return Scale(mean, std, None)
        ordinary = ~fences.wild(self.sample)
        return Scale(
            np.where(spoilt, self.sample.mean(axis=0, where=ordinary), mean),
            np.where(spoilt, self.sample.std(axis=0, where=ordinary), std),
            fences._replace(radius=np.where(spoilt, fences.radius, np.inf)),
        )

    @property
    def range(self) -> Array:
        """(2, width): the least and the greatest value of each column."""
        return np.stack([self._low, self._high])

    def action_range(self) -> Array:
        """As `range`, over the values that are ordinary for a continuous action."""
        ends = []
        for values, low, high in zip(self.sample.T, self._low, self._high, strict=True):
            values = np.concatenate([values, np.setdiff1d([low, high], values)])
            values = values[ordinary_actions(values)]
            ends.append((values.min(), values.max()))
        return np.transpose(ends)
