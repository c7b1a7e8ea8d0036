"""Statistics over a few training seeds, after Agarwal et al. (2021)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import trim_mean

from peerpl.envs.spaces import Array
from peerpl.evaluation.statistics import interval

_RESAMPLES = 2000


def _resampled(count: int) -> Array:
    return np.random.default_rng(0).integers(count, size=(_RESAMPLES, count))


def _percentiles(values: Array, count: int) -> list[float] | None:
    return [float(end) for end in np.quantile(values, [0.025, 0.975])] if count > 1 else None


def summarise(values: Sequence[float]) -> dict[str, Any]:
    """The mean with Student's interval, and the interquartile mean with a percentile bootstrap's."""
    array = np.array(values)
    return {
        "mean": float(array.mean()),
        "ci95": (ends := interval(values)) and list(ends),
        "iqm": float(trim_mean(array, 0.25)),
        "iqm_ci95": _percentiles(trim_mean(array[_resampled(len(array))], 0.25, axis=1), len(array)),
        "per_seed": list(values),
    }


def contrast(ours: Sequence[float], theirs: Sequence[float]) -> dict[str, Any]:
    """Of two methods on the same seeds: the gain seed by seed, and the probability of improvement.

    The reading goes by Student's interval, because a bootstrap of five values is too narrow.
    """
    gains, rows = np.subtract(ours, theirs), _resampled(len(ours))
    wins = (np.sign(np.subtract.outer(ours, theirs)) + 1) / 2
    weights = np.stack([np.bincount(row, minlength=len(ours)) for row in rows]) / len(ours)
    ends = interval(gains.tolist())
    return {
        "gain": float(gains.mean()),
        "ci95": ends and list(ends),
        "bootstrap_ci95": _percentiles(gains[rows].mean(axis=1), len(gains)),
        "probability_of_improvement": float(wins.mean()),
        "probability_ci95": _percentiles((weights @ wins * weights).sum(axis=1), len(gains)),
        "reading": "gain" if ends and ends[0] > 0 else "loss" if ends and ends[1] < 0 else "unclear",
    }
