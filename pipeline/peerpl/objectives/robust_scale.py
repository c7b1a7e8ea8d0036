"""Telling wild values, such as a glitch or a sentinel like -999, from the ordinary values of a column."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]

# A glitch or a placeholder such as -999 must not set a column's scale. Wild values are left out of its mean
# and deviation, and a policy clips its input at the fence.
_FEW = 3
_OBSERVATION_FENCE, _ACTION_FENCE = 5, 3  # times as far from the median as the ordinary values reach
_NINES = [10**digits - gap for digits in range(2, 10) for gap in (1, 0.1, 0.01) if gap == 1 or digits < 6]
_TYPE_LIMITS = [-32768, 32767, 65535, -(2**31), 2**31, 2**32]
_SENTINELS = np.array(
    [*np.negative(_NINES), *(10**digits - 1 for digits in range(3, 10)), *_TYPE_LIMITS, -999.25], np.float32
)
_VAST = 1e9


class Fences(NamedTuple):
    """In each column, a value is wild if it is more than `radius` from `centre`."""

    centre: Values
    radius: Values

    def wild(self, rows: Values) -> Values:
        return np.asarray(np.abs(rows - self.centre) > self.radius)

    def limits(self) -> dict[int, tuple[float, float]]:
        """The two fences of each column that has any."""
        ends = zip((self.centre - self.radius).tolist(), (self.centre + self.radius).tolist(), strict=True)
        return {column: own for column, own in enumerate(ends) if np.isfinite(own).all()}


def _distances(rows: Values) -> tuple[Values, Values]:
    """The median of each column, and the ascending distances from it."""
    centre = np.quantile(rows, 0.5, axis=0, method="lower")
    return centre, np.sort(np.abs(rows - centre), axis=0)


def _reach(distances: Values) -> Values:
    """The largest of each column's ascending distances, but for the top 1% of the distinct ones.

    Counting each distance once makes a sentinel as rare as a glitch, and a sparse flag as common as its 0.
    What a quarter of the rows hold is ordinary in any case.
    """
    ranks = np.cumsum(np.diff(distances, axis=0, prepend=0) > 0, axis=0)
    distinct = ranks[-1]
    kept = distinct - np.minimum(np.maximum(_FEW, distinct // 100), distinct // 2)
    reach = np.where(ranks <= kept, distances, 0).max(axis=0)
    return np.asarray(np.maximum(reach, distances[len(distances) * 3 // 4]))


def observation_fences(rows: Values) -> Fences:
    """For a float64 sample of (n, columns). A column that is constant there has no fence."""
    centre, distances = _distances(rows)
    reach = _reach(distances)
    return Fences(centre, np.where(reach > 0, _OBSERVATION_FENCE * reach, np.inf))


def is_sentinel(values: Values) -> Values:
    """Which a logger could have written for "no value": all nines, or the limit of a type."""
    with np.errstate(over="ignore"):
        return np.isin(values.astype(np.float32), _SENTINELS)


def ordinary_actions(values: Values) -> Values:
    """Which values of one dimension of an action are no glitch and no sentinel.

    A far action that recurs, such as an emergency stop, is one that the policy must be able to take. So only
    a sentinel may be both wild and frequent.
    """
    far = observation_fences(values[:, None]).wild(values)
    # Being far is evidence too, so here either sign will do.
    ordinary = ~(far & (is_sentinel(values) | is_sentinel(-values) | (np.abs(values) >= _VAST)))
    centre, distances = _distances(values[ordinary])
    strays = min(_FEW + len(distances) // 2000, len(distances) // 10)
    if not (reach := distances[-1 - strays]):
        return ordinary
    return np.asarray(ordinary & (np.abs(values - centre) <= _ACTION_FENCE * reach))
