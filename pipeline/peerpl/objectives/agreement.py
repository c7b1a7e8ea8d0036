"""Scoring a policy without playing it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def agreement_above_chance(chosen: NDArray[Any], labels: NDArray[Any], part: slice = slice(None)) -> float:
    """P(pi(s_i) = a_i) - P(pi(s_j) = a_k), for (n, dimensions) labels, averaged over the dimensions.

    This is the peer loss at xi = 1 with the 0-1 loss. A policy that ignores its observation scores 0.
    The first term is counted over `part`. Chance is not, as a short stretch of a log may hold one action.
    """
    size = max(chosen.max(), labels.max()) + 1
    chance = [
        np.bincount(ours, minlength=size) @ np.bincount(theirs, minlength=size) / len(labels) ** 2
        for ours, theirs in zip(chosen.T, labels.T, strict=True)
    ]
    return float((chosen == labels)[part].mean() - np.mean(chance))
