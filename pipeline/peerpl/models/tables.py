"""A file's observations and actions as tables, and those as the inputs of a regression."""

import math
from typing import NamedTuple

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array, DiscreteSpace, are_choices

COMMONEST = 64  # values of a category that have an input of their own
_WILDEST = 8  # standard deviations, past which a number is a glitch that must not decide a fit


class Table(NamedTuple):
    """(rows, columns) `values`. A column that `is_category` holds codes, whose order means nothing."""

    values: Array
    is_category: Array


def states_at(store: Store, steps: Array, *, after: bool = False) -> Table:
    """Without any images."""
    if isinstance(store.env.observation_space, DiscreteSpace):
        return Table(store.observations(steps, after=after).reshape(-1, 1).astype(float), np.ones(1, bool))
    values = store.states(steps, after=after).astype(float)
    return Table(values, np.isin(np.arange(values.shape[1]), store.env.categories))


def actions_of(store: Store, actions: Array) -> Table:
    space = store.env.action_space
    values = actions.reshape(-1, math.prod(space.shape)).astype(float)
    return Table(values, np.asarray(are_choices(space), bool))


def commonest(column: Array) -> Array:
    """A missing value is the code -1."""
    values, counts = np.unique(np.nan_to_num(column, nan=-1), return_counts=True)
    return np.asarray(values[np.argsort(-counts, kind="stable")[:COMMONEST]])


class Encoding:
    """Standardised numbers, then a flag for each number that may be missing, then one-hot categories.

    Attributes:
        owners: for each input, the number of its column from 1, or 0 for such a flag.
    """

    def __init__(self, table: Table) -> None:
        self._numbers = np.flatnonzero(~table.is_category)
        numbers = np.ma.masked_invalid(table.values[:, self._numbers])
        self._mean, spread = numbers.mean(axis=0).filled(0), numbers.std(axis=0).filled(0)
        self._spread = np.where(spread > 1e-9 * np.abs(self._mean), spread, np.inf)
        self._gaps = self._numbers[np.ma.getmaskarray(numbers).any(axis=0)]
        listed = {at: commonest(table.values[:, at]) for at in np.flatnonzero(table.is_category)}
        self._owners = np.array([at for at, own in listed.items() for _ in own], int)
        self._codes = np.concatenate([[], *listed.values()])
        self.owners = np.r_[self._numbers, np.full(len(self._gaps), -1), self._owners] + 1
        self.width = len(self.owners)

    def __call__(self, values: Array) -> Array:
        is_missing = np.isnan(values)
        numbers = (values[:, self._numbers] - self._mean) / self._spread
        parts = [np.where(is_missing[:, self._numbers], 0, numbers).clip(-_WILDEST, _WILDEST)]
        parts += [is_missing[:, self._gaps], np.where(is_missing, -1, values)[:, self._owners] == self._codes]
        return np.concatenate(parts, axis=1, dtype=float)
