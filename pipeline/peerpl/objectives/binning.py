"""Choosing the few values to which a continuous action is rounded."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_ATOM = 0.02  # the share of the labels at which one value must be among the bins
_EVEN = 1 / 3  # how far the other bins lean from quantiles towards even spacing, so that tails get some too


def bin_values(actions: NDArray[Any], count: int) -> NDArray[Any]:
    """At most `count` ascending values: both ends, any that recurs often, and more where labels are dense."""
    values, counts = np.unique(actions, return_counts=True)
    if len(values) <= count:
        return values
    frequent = np.argsort(-counts, kind="stable")[: (count - 2) // 2 + (count == 3)]
    atoms = frequent[counts[frequent] >= max(2, _LEAST_ATOM * len(actions))]
    counts[atoms] = 1
    dense = np.cumsum(counts) - counts / 2
    shares = [(along - along[0]) / (along[-1] - along[0]) for along in (dense, values)]
    inner = np.setdiff1d(atoms, [0, len(values) - 1])
    levels = np.linspace(0, 1, count - len(inner))
    return np.union1d(np.interp(levels, (1 - _EVEN) * shares[0] + _EVEN * shares[1], values), values[inner])
