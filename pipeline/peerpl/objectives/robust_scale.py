"""Telling wild values, such as a glitch or a sentinel like -999, from the ordinary values of a column."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]

# A glitch or a placeholder such as -999 must not set a column's scale. Wild values are left out of its mean
# and deviation, and a policy clips its input at the fence.
_FEW = 3
_OBSERVATION_FENCE, _ACTION_FENCE = 5, 3  # times as far from the median as the ordinary values reach
_TYPE_LIMITS = {2**bits - less for bits in (15, 16, 31, 32) for less in (0, 1)}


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


def _is_sentinel(value: float) -> bool:
    """Whether a logger could have written it for "no value": all nines, the limit of a type, or vast."""
    size = abs(value)
    return size >= 1e9 or size in _TYPE_LIMITS or bool(re.fullmatch(r"9{2,}(\.9+)?", f"{size:.7g}"))


def ordinary_actions(values: Values) -> Values:
    """Which values of one dimension of an action are no glitch and no sentinel.

    A far action that recurs, such as an emergency stop, is one that the policy must be able to take. So only
    a sentinel may be both wild and frequent.
    """
    far = observation_fences(values[:, None]).wild(values)
    ordinary = ~np.isin(values, [value for value in np.unique(values[far]).tolist() if _is_sentinel(value)])
    centre, distances = _distances(values[ordinary])
    strays = min(_FEW + len(distances) // 2000, len(distances) // 10)
    if not (reach := distances[-1 - strays]):
        return ordinary
    return np.asarray(ordinary & (np.abs(values - centre) <= _ACTION_FENCE * reach))
