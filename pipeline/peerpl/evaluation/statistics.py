"""Means and their intervals."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit


def interval(values: Sequence[float], centre: float | None = None) -> tuple[float, float] | None:
    """Student's 95% interval for the mean of independent `values`, or None for fewer than two."""
    if len(values) < 2:
        return None
    centre = float(np.mean(values)) if centre is None else centre
    half = float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1)) / math.sqrt(len(values))
    return centre - half, centre + half
