"""When an episode, or a group of episodes, is clearly behind the others. Larger values are worse."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtr, stdtrit

Values = NDArray[Any]

_LEAST_CORE = 5
_OUTLYING = 3.0  # standard deviations
_FALSE_ALARMS = 0.05  # of finding any group behind, where all are equal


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
