"""Means, their intervals, and when a lead is enough to select by."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import stdtrit

Interval = tuple[float, float]
Reading = Literal["gain", "loss", "unclear"]
# Of two equal policies, one wins n episodes out of n with the chance 1 / 2^n, which is under 5% from here.
FEWEST_PAIRS = 5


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


def paired_interval(gains: Sequence[float], centre: float | None = None) -> Interval | None:
    """`interval` for the gains of single episodes. A few that all agree, as wins may, would give no width."""
    return interval(gains, centre) if len(gains) >= FEWEST_PAIRS else None


def standard_error(scores: Sequence[Sequence[float]]) -> float:
    """Of the difference between two rows' means, pooled over a table whose columns are seeds or episodes."""
    table = np.array(scores)
    rows, columns = table.shape
    if min(rows, columns) < 2:
        return 0.0
    # All rows meet the same starts in a column, so what that adds to every one of them is no noise.
    residuals = table - table.mean(axis=1, keepdims=True) - table.mean(axis=0) + table.mean()
    return float(np.sqrt(2 * np.square(residuals).sum() / ((rows - 1) * (columns - 1)) / columns))


def selected_row(
    baseline: Sequence[float], rivals: Sequence[Sequence[float]], *, clearly: bool = False
) -> int | None:
    """The one rule of selection: the first of the best rivals, or None if the baseline is to be kept.

    The best of many equals leads by luck alone, so it must lead by a standard error, or `clearly`: by as many
    as make a 95% interval.
    """
    means = [float(np.mean(row)) for row in rivals]
    errors = stdtrit(max(1, len(rivals) * (len(baseline) - 1)), 0.975) if clearly else 1
    if not means or max(means) - np.mean(baseline) <= errors * standard_error([baseline, *rivals]):
        return None
    return means.index(max(means))
