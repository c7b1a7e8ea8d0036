"""Whether an estimate of label noise measures the labels, or only what the clones have failed to learn."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from peerpl.objectives.neighbours import is_shared
from peerpl.objectives.noise_estimate import NoiseEstimate

Values = NDArray[Any]
Doubt = Literal["chance", "memorised", "unsettled", "pattern"]

_NEGLIGIBLE = 0.03  # of the labels
# Clones whose probabilities foresee less than that share of their mistakes have memorised the data. Those
# that are that much more accurate than they expect are still learning.
_OVERCONFIDENT, _UNDERCONFIDENT = 2 / 3, 0.1


def doubt_about(
    estimate: NoiseEstimate, halved: float | None, probabilities: Values, labels: Values, neighbours: Values
) -> Doubt | None:
    """Why the estimate cannot be taken for noise, if it cannot.

    Args:
        estimate: from `probabilities` and `labels`.
        halved: the rate that clones with half the data and half the steps give.
        probabilities: (n, labels), from clones that had not seen these steps.
        labels: (n,).
        neighbours: the label of each step's nearest neighbour in another episode, or -1.
    """
    if (rate := estimate.rate) is None:
        return "chance"
    if rate <= _NEGLIGIBLE:  # ignorance only adds to a rate, so a low one holds in any case
        return None
    expected, missed = 1 - probabilities.max(axis=1).mean(), (probabilities.argmax(axis=1) != labels).mean()
    if expected < _OVERCONFIDENT * missed:
        return "memorised"
    tolerance = _NEGLIGIBLE + np.sqrt(rate * (1 - rate) / estimate.anchored.sum())
    if halved is None or halved - rate > tolerance or expected - missed > _UNDERCONFIDENT:
        return "unsettled"
    paired = estimate.anchored & (neighbours >= 0)
    intended = estimate.intended[paired]
    return (
        "pattern" if is_shared(labels[paired] != intended, neighbours[paired] != intended, intended) else None
    )
