"""Nearest neighbours. Two steps have independent noise, but share a pattern that a clone has missed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]

_AT_ONCE = 256
_LEAST_CORRELATION = 0.12
_CLEAR = 4.0  # standard errors, which are a fifth too small as steps are often each other's neighbours


def nearest_elsewhere(points: Values, groups: Values) -> Values:
    """For each of the (n, width) points, the index of the nearest in another group, or else -1."""
    nearest = np.full(len(points), -1)
    for group in np.unique(groups):
        own, others = np.flatnonzero(groups == group), np.flatnonzero(groups != group)
        if not len(others):
            break
        candidates = points[others]
        halves = np.square(candidates).sum(axis=1) / 2
        for start in range(0, len(own), _AT_ONCE):
            rows = own[start : start + _AT_ONCE]
            nearest[rows] = others[(halves - points[rows] @ candidates.T).argmin(axis=1)]
    return nearest


def is_shared(own: Values, nearby: Values, groups: Values) -> bool:
    """Whether an event is clearly likelier at a step if it befalls its neighbour, within each of `groups`."""
    counts = np.maximum(np.bincount(groups), 1)
    own, nearby = (events - (np.bincount(groups, events) / counts)[groups] for events in (own, nearby))
    weak = _LEAST_CORRELATION * np.linalg.norm(own) * np.linalg.norm(nearby)
    return bool(own @ nearby > max(weak, _CLEAR * np.linalg.norm(own * nearby)))
