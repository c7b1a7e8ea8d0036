"""Statistics over a few training seeds, after Agarwal et al. (2021)."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy import stats

from peerpl.envs.spaces import Array
from peerpl.evaluation.statistics import Interval, Reading, gains_of, interval, means_interval, reading_of
from peerpl.runtime.records import Record


class Summary(Record):
    """The mean with Student's interval, and the interquartile mean with a percentile bootstrap's."""

    mean: float
    ci95: Interval | None
    iqm: float
    iqm_ci95: Interval | None
    per_seed: list[float]


class Contrast(Record):
    """Of two methods on the same seeds: the gain seed by seed, and the probability of improvement.

    The reading goes by Student's interval, because a bootstrap of five values is too narrow. There
    are no intervals where the seeds are too little evidence.
    """

    gain: float
    ci95: Interval | None
    bootstrap_ci95: Interval | None
    probability_of_improvement: float
    probability_ci95: Interval | None
    reading: Reading


def _bootstrap(statistic: Callable[..., Array], *samples: Sequence[float]) -> Interval | None:
    if len(samples[0]) < 2:
        return None
    found = stats.bootstrap(
        samples, statistic, n_resamples=2000, paired=True, method="percentile", random_state=0
    )
    return float(found.confidence_interval.low), float(found.confidence_interval.high)


def _interquartile_mean(values: Array, axis: int = -1) -> Array:
    return np.asarray(stats.trim_mean(values, 0.25, axis=axis))


def _chance_of_improvement(ours: Array, theirs: Array, axis: int = -1) -> Array:
    """Mann and Whitney's U over the number of pairs, so a tie counts as half."""
    count = ours.shape[axis]
    ranks = stats.rankdata(np.concatenate([ours, theirs], axis), axis=axis).take(range(count), axis)
    return np.asarray((ranks.sum(axis) - count * (count + 1) / 2) / count**2)


def summarise(values: Sequence[float]) -> Summary:
    return Summary(
        mean=float(np.mean(values)),
        ci95=interval(values),
        iqm=float(_interquartile_mean(np.array(values))),
        iqm_ci95=_bootstrap(_interquartile_mean, values),
        per_seed=list(values),
    )


def contrast(ours: Sequence[float], theirs: Sequence[float]) -> Contrast:
    gains = gains_of(ours, theirs)
    ends = means_interval(gains)
    return Contrast(
        gain=float(np.mean(gains)),
        ci95=ends,
        bootstrap_ci95=ends and _bootstrap(np.mean, gains),
        probability_of_improvement=float(_chance_of_improvement(np.array(ours), np.array(theirs))),
        probability_ci95=ends and _bootstrap(_chance_of_improvement, ours, theirs),
        reading=reading_of(ends),
    )
