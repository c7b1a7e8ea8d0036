"""Telling where an observation lies outside what training saw."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from peerpl_serve.errors import UnfamiliarInputWarning, printable
from peerpl_serve.fields import Array
from peerpl_serve.spec import Spec

_MOST_NAMED = 3
_MARGIN = 0.05  # of a range's width. New values pass the extremes of any sample by a little.
_FEWEST_DIGITS, _MOST_DIGITS = 4, 17


def _spelt(*numbers: float) -> list[str]:
    """With few digits, but enough to tell them apart and to keep their whole parts."""
    whole = max((len(f"{abs(one):.0f}") for one in numbers if abs(one) < 1e12), default=0)
    for digits in range(max(_FEWEST_DIGITS, whole), _MOST_DIGITS + 1):
        if len(set(texts := [f"{one:.{digits}g}" for one in numbers])) == len(set(numbers)):
            break
    return texts


class Familiar:
    """`ranges` has the least and the greatest value of each number but the categories, in order, or none."""

    def __init__(self, spec: Spec, ranges: Mapping[str, Sequence[float]]) -> None:
        self._spec, size = spec, len(spec.fields) or len(ranges)
        self._names = [field.name for field in spec.fields] or list(ranges)
        self._low, self._high = np.full(size, -np.inf), np.full(size, np.inf)
        margin = np.zeros(size)
        if ranges:
            numbers = np.delete(np.arange(size), spec.categories)
            self._low[numbers], self._high[numbers] = np.transpose(list(ranges.values()))
            margin[numbers] = _MARGIN * (self._high - self._low)[numbers]
        self._high[spec.categories] = [len(spec.fields[at].values) - 1 for at in spec.categories]
        self._least, self._most = self._low - margin, self._high + margin
        self._had_gaps = np.array([field.missing for field in spec.fields] or [False] * size, bool)
        self._is_told = np.zeros(size, bool)

    def _outside(self, batch: Array) -> tuple[Array, Array]:
        state = self._spec.state(batch)[:, : len(self._names)]
        return state, (state < self._least) | (state > self._most) | (np.isnan(state) & ~self._had_gaps)

    def _reason(self, column: int, value: np.generic) -> str:
        if np.isnan(value):
            return "missing, which it never was in training"
        if column in self._spec.categories:
            return "a value that training never saw"
        seen, low, high = _spelt(value.item(), self._low[column], self._high[column])
        return f"{seen}, where training saw {low} to {high}"

    def findings(self, batch: Array) -> list[dict[str, str]]:
        """For each observation, what is unfamiliar about each field that is."""
        state, outside = self._outside(batch)
        found: list[dict[str, str]] = [{} for _ in batch]
        for row, column in np.argwhere(outside).tolist():
            found[row][self._names[column]] = self._reason(column, state[row, column])
        return found

    def warn(self, batch: Array, stacklevel: int) -> None:
        """Once for each field, so that a control loop is not flooded."""
        state, outside = self._outside(batch)
        if not (new := np.flatnonzero(outside.any(axis=0) & ~self._is_told).tolist()):
            return
        reasons = [
            f"'{self._names[at]}' is {self._reason(at, state[outside[:, at].argmax(), at])}"
            for at in new[:_MOST_NAMED]
        ]
        more = f"; and {len(new) - _MOST_NAMED:,} more fields" if len(new) > _MOST_NAMED else ""
        message = f"the policy is guessing: {'; '.join(reasons)}{more}. unfamiliar() tells every case"
        warnings.warn(printable(message), UnfamiliarInputWarning, stacklevel=stacklevel + 1)
        self._is_told[new] = True  # not reached where the warning is made an error, which then always raises
