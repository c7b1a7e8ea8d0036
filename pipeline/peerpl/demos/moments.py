"""The range, mean and spread of each column, gathered a few rows at a time and unmoved by wild values."""

from collections.abc import Sequence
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
    taken about the first row, so that a large offset costs no precision. NaN is a missing value.
    """

    def __init__(self, total: int, width: int) -> None:
        self._count, self._origin = 0, np.full(width, np.nan)
        self._sum, self._squares, self._missing = np.zeros((3, width))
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
        missing = np.isnan(rows)
        if (unset := np.isnan(self._origin)).any():
            self._origin[unset] = rows[missing.argmin(axis=0), np.arange(rows.shape[1])][unset]
        first, last = self._wanted.searchsorted([self._count, self._count + len(rows)])
        self.sample[first:last] = rows[self._wanted[first:last] - self._count]
        self._low = np.fmin(self._low, np.fmin.reduce(rows))
        self._high = np.fmax(self._high, np.fmax.reduce(rows))
        rows -= self._origin
        self._count += len(rows)
        if missing.any():
            rows[missing] = 0
            self._missing += missing.sum(axis=0)
        self._sum += rows.sum(axis=0)
        self._squares += np.square(rows).sum(axis=0)

    def scale(self, categories: Sequence[int] = ()) -> Scale:
        """For observations. It leaves the columns of `categories` as they are."""
        count = np.maximum(self._count - self._missing, 1)
        shift = self._sum / count
        mean = np.nan_to_num(self._origin) + shift
        std = np.sqrt(np.maximum(self._squares / count - shift**2, 0))
        mean[list(categories)], std[list(categories)] = 0, 1
        sample = self.sample.copy()
        for column in np.flatnonzero(self._missing):  # the fences are those of the values that are there
            present = sample[~np.isnan(sample[:, column]), column]
            sample[:, column] = np.resize(present, len(sample)) if present.size else mean[column]
        fences = observation_fences(sample)
        fences.radius[list(categories)] = np.inf
        if not (spoilt := fences.wild(self.range).any(axis=0)).any():
            return Scale(mean, std, None)
        ordinary = ~fences.wild(sample)
        return Scale(
            np.where(spoilt, sample.mean(axis=0, where=ordinary), mean),
            np.where(spoilt, sample.std(axis=0, where=ordinary), std),
            fences._replace(radius=np.where(spoilt, fences.radius, np.inf)),
        )

    @property
    def range(self) -> Array:
        """(2, width): the least and the greatest value of each column, or 0 if it has none."""
        return np.where(self._low <= self._high, [self._low, self._high], 0)

    def action_range(self) -> Array:
        """As `range`, over the values that are ordinary for a continuous action."""
        ends = []
        for values, low, high in zip(self.sample.T, self._low, self._high, strict=True):
            values = np.concatenate([values, np.setdiff1d([low, high], values)])
            values = values[ordinary_actions(values)]
            ends.append((values.min(), values.max()))
        return np.transpose(ends)
