"""Means, their intervals and their standard errors."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import fdtri, stdtrit

Interval = tuple[float, float]
Reading = Literal["gain", "loss", "unclear"]
# Of two equal policies, one wins n episodes out of n with the chance 1 / 2^n, which is under 5% from here.
FEWEST_PAIRS = 5
# Episodes that all agree show no spread. From here, they show that any other outcome is rarer than 1 in 20.
FEWEST_ALIKE = 60
# Where a seed either learns or fails, one of two equal methods wins it 1 time in 4, and so 2 of 2 too often.
FEWEST_MEANS = 3
_ROUNDING = 1e-9  # of a sum of float64 rewards, relative to it


def interval(values: Sequence[float], centre: float | None = None) -> Interval | None:
    """Student's 95% interval for the mean of independent `values`, or None for fewer than two."""
    if len(values) < 2:
        return None
    centre = float(np.mean(values)) if centre is None else centre
    half = float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1)) / math.sqrt(len(values))
    return centre - half, centre + half


def reading_of(ends: Interval | None) -> Reading:
    """What the interval of a gain shows."""
    return "gain" if ends and ends[0] > 0 else "loss" if ends and ends[1] < 0 else "unclear"


def gains_of(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    """Pair by pair. The same rewards, added in another order, are no gain."""
    gains = np.where(np.isclose(ours, theirs, rtol=_ROUNDING, atol=0), 0, np.subtract(ours, theirs))
    return list(map(float, gains))


def are_alike(gains: Sequence[float]) -> bool:
    """Whether all are one gain or loss, but for float32's rounding. Student's interval then has no width."""
    return bool(gains[0]) and np.allclose(gains, gains[0], rtol=1e-5, atol=0)


def paired_interval(gains: Sequence[float], replays: Sequence[int] = ()) -> Interval | None:
    """`interval` for the gains of single episodes, or None if they are too little evidence for one.

    Those at `replays` only repeat another, and so do not narrow it.
    """
    distinct = np.delete(gains, list(replays)).tolist() if replays else gains
    if len(distinct) < FEWEST_PAIRS or (are_alike(gains) and len(gains) < FEWEST_ALIKE):
        return None
    return interval(distinct, float(np.mean(gains)))


def means_interval(gains: Sequence[float]) -> Interval | None:
    """The same for gains that are means themselves: of a training seed's episodes, or an episode's steps."""
    return interval(gains) if len(gains) >= (FEWEST_PAIRS if are_alike(gains) else FEWEST_MEANS) else None


def means_differ(groups: Sequence[Sequence[float]]) -> bool:
    """Whether groups of one size differ by more than their own spread explains, by an F test at 5%."""
    rows, columns = (table := np.array(groups)).shape
    if min(rows, columns) < 2:
        return False
    between, within = columns * table.mean(axis=1).var(ddof=1), table.var(axis=1, ddof=1).mean()
    usual = fdtri(rows - 1, rows * (columns - 1), 0.95) * within
    return bool(between > usual + (_ROUNDING * table.mean()) ** 2)


def standard_error(scores: Sequence[Sequence[float]]) -> float:
    """Of the difference between two rows' means, pooled over a table whose columns are seeds or episodes."""
    table = np.array(scores)
    rows, columns = table.shape
    if min(rows, columns) < 2:
        return 0.0
    # All rows meet the same starts in a column, so what that adds to every one of them is no noise.
    residuals = table - table.mean(axis=1, keepdims=True) - table.mean(axis=0) + table.mean()
    return float(np.sqrt(2 * np.square(residuals).sum() / ((rows - 1) * (columns - 1)) / columns))
