"""What is particular to a series: hidden state, and columns that no action moves, as the weather."""

import numpy as np
from scipy.signal import lfilter

from peerpl.envs.spaces import Array
from peerpl.models.regression import Features, Ridge
from peerpl.models.tables import Encoding, Table

RATES = np.array([0.25, 0.03])[:, None]  # of the running means that stand in for hidden state
_FEW_VALUES, _EXCEPTIONS = 2000, 0.02
_HORIZONS = (1, 8)  # a sensor's noise can hide in one step what builds up over several
# Of the error at each. Less is gained from what an action merely tells of the hour.
_LEAST_GAINS = np.array([[0.02], [0.06]])


def running_means(inputs: Array, firsts: Array) -> Array:
    """Of the rows before each, from 0 at the `firsts` of the blocks."""
    blocks = np.split(inputs, firsts[1:])
    by_rate = ([lfilter([0, rate], [1, rate - 1], one, axis=0) for one in blocks] for rate in RATES[:, 0])
    return np.hstack(list(map(np.concatenate, by_rate)))


def _is_told_by(keys: Array, now: Array, after: Array) -> bool:
    """Whether equal rows of `keys` are followed by equal values, but for few of the column's changes."""
    kinds = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    pairs, counts = np.unique(np.c_[kinds, after], axis=0, return_counts=True)
    usual = np.zeros(kinds.max() + 1)
    np.maximum.at(usual, pairs[:, 0].astype(int), counts)
    return bool(10 * len(usual) <= len(now) and len(now) - usual.sum() <= _EXCEPTIONS * np.sum(now != after))


def _clocks(now: Array, after: Array, is_category: Array) -> Array:
    """The columns that run by themselves, as the hour does, and those that they decide, as a tariff."""
    is_clock = (is_constant := (now == after).all(axis=0)).copy()
    counts = np.array([len(np.unique(column)) for column in now.T])
    waiting = np.flatnonzero(~is_clock & (counts <= _FEW_VALUES)).tolist()
    while waiting:
        keys = now[:, (is_clock | is_category | (counts == 2)) & ~is_constant]
        found = [at for at in waiting if _is_told_by(np.c_[now[:, at], keys], now[:, at], after[:, at])]
        is_clock[found], waiting = True, [at for at in waiting if at not in found] * bool(found)
    return np.asarray(is_clock)


def unmoved_columns(states: Table, actions: Array, firsts: Array, rng: np.random.Generator) -> Array:
    """Those that are foreseen no better with the encoded `actions`, and the columns that these move."""
    values, count = np.nan_to_num(states.values, nan=-1), len(actions)
    blocks = np.searchsorted(firsts, np.arange(count), side="right") - 1
    rows = np.flatnonzero(blocks[: -_HORIZONS[-1]] == blocks[_HORIZONS[-1] :])
    is_clock = _clocks(values[rows], values[rows + 1], states.is_category)
    changes = np.hstack([values[rows + ahead] - values[rows] for ahead in _HORIZONS])
    changes = np.where(np.tile(states.is_category, len(_HORIZONS)), changes != 0, changes)

    def encoded(is_used: Array) -> Array:
        own = Table(states.values[:, is_used], states.is_category[is_used])
        return Encoding(own)(own.values)

    is_unmoved, is_found = np.ones((2, len(is_clock)), bool)
    while is_found.any() and (is_unmoved & ~is_clock).any():
        own, causes = encoded(is_unmoved), np.hstack([actions, encoded(~is_unmoved)])
        features, past = Features(own.shape[1], 0, len(RATES) * own.shape[1], rng), running_means(own, firsts)
        plain = features(own, own[:, :0], past)[rows]
        further = np.hstack([causes, running_means(causes, firsts)])[rows]
        groups = np.unique(blocks[rows], return_inverse=True)[1] % 4
        errors = [
            Ridge(np.hstack([first, plain]), changes, groups, first.shape[1] + features.linear).errors
            for first in (further[:, :0], further)
        ]
        gains = (1 - errors[1] / np.maximum(errors[0], 1e-12)).reshape(len(_HORIZONS), -1)
        is_found = (gains > _LEAST_GAINS).any(axis=0) & is_unmoved & ~is_clock
        is_unmoved = is_unmoved & ~is_found
    return is_unmoved
