"""When an episode, or a group of episodes, is clearly behind the others. Larger values are worse."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, ndtr, stdtr, stdtrit

Values = NDArray[Any]

_LEAST_CORE = 5
_OUTLYING = 3.0  # standard deviations
_FALSE_ALARMS = 0.05  # of finding any group or episode behind, where all are equal


class Usual(NamedTuple):
    """The median and the spread of the values that belong together, and the most that one of them may be."""

    centre: float
    spread: float
    limit: float


def usual_range(values: Values, core: float, margin: float) -> Usual:
    """A forward search: from the share `core` of the lowest values, take in all that are no outliers to them.

    Unlike a median of all, it is not dragged along by outliers, however many lie outside that share.
    Nothing within `margin` of the centre is an outlier.
    """
    ordered = np.sort(values)
    count = max(_LEAST_CORE, int(core * len(ordered)))
    while True:
        kept = ordered[:count]
        centre, spread = float(np.median(kept)), float(kept.std())
        reach = float(stdtrit(max(1, len(kept) - 1), ndtr(_OUTLYING))) * spread
        limit = max(centre + max(reach, margin), float(kept[-1]))
        if (within := int(ordered.searchsorted(limit, "right"))) <= count:
            return Usual(centre, spread, limit)
        count = within


def is_clearly_lower(values: Values, others: Values, margin: float) -> bool:
    """Whether their mean is lower by more than `margin`, and by more than chance explains.

    A few values may agree by chance, so they are taken to vary at least as much as the others do.
    """
    if not len(values) or not len(others):
        return False
    few, many = sorted((values, others), key=len)
    error = np.sqrt(max(few.var(), many.var()) / len(few) + many.var() / len(many))
    return bool(others.mean() - values.mean() > max(margin, _OUTLYING * error))


def beyond_chance(means: Values, counts: Values, pool: Values) -> Values:
    """Which means, each of `counts` values, are too high for any of so many draws from `pool`.

    Chernoff's bound holds however short an episode is and however rare a large value.
    """
    tilts = np.geomspace(0.01, 30, 32) / (pool.std() or 1)
    moments = np.array([logsumexp(tilt * pool) for tilt in tilts]) - np.log(len(pool))
    chances = np.exp(-counts * (means[:, None] * tilts - moments).max(1).clip(0))
    return np.asarray(chances <= _FALSE_ALARMS / len(chances))


class Standings(NamedTuple):
    """For each group.

    Attributes:
        gaps: how far its score is behind the best.
        confidences: one minus the one-sided p-value of that gap, by Student's t over episodes.
        is_sure: whether that passes a test that allows for the number of groups.
    """

    scores: Values
    gaps: Values
    confidences: Values
    is_sure: Values


def standings(parts: Values, groups: Values) -> Standings:
    """Group g's score is a sum over all groups j: the mean of `parts[g]` at the episodes of j.

    `parts` is (groups, episodes), and every group has at least two episodes.
    """
    by_group = [parts[:, groups == group] for group in range(len(parts))]
    scores = np.sum([own.mean(1) for own in by_group], axis=0)
    best, counts = scores.argmin(), np.bincount(groups)
    variances = np.array([(own - own[best]).var(1, ddof=1) / own.shape[1] for own in by_group]) + 1e-24
    freedom = variances.sum(0) ** 2 / (variances**2 / (counts[:, None] - 1)).sum(0)  # Welch's
    gaps = scores - scores[best]
    confidences = stdtr(freedom, gaps / np.sqrt(variances.sum(0)))
    return Standings(scores, gaps, confidences, confidences >= 1 - _FALSE_ALARMS / (len(parts) - 1))
