"""How each column of a state goes on in a model: as the log has it, by a draw, or by an amount."""

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.models.tables import Table, commonest

_AT_A_STOP = 0.02  # of the rows, which lie exactly at a column's end only if it can go no further


class Columns:
    """Learnt from pairs of states. A model's outputs are the numbers' changes, and then the draws' chances.

    Attributes:
        is_replayed: the constants, and in a series all that `is_unmoved` by any action.
        numbers, amounts: the columns that change by an amount, and how many they are.
    """

    def __init__(self, states: Table, after: Array, is_unmoved: Array | None) -> None:
        now, after = np.nan_to_num(states.values, nan=-1), np.nan_to_num(after, nan=-1)
        both = np.concatenate([now, after])
        low, high = both.min(axis=0), both.max(axis=0)
        is_flag, self._is_category = ((both == low) | (both == high)).all(axis=0), states.is_category
        self.is_whole = (both == both.round()).all(axis=0)
        self.is_replayed = (now == after).all(axis=0) if is_unmoved is None else is_unmoved
        is_drawn = (states.is_category | is_flag) & ~self.is_replayed
        self._drawn = {at: commonest(after[:, at]) for at in np.flatnonzero(is_drawn)}
        self.numbers = own = np.flatnonzero(~is_drawn & ~self.is_replayed)
        self.amounts = len(own)
        self._low, self._size = low[own], np.maximum(high - low, 1e-9)[own]
        stops = [(both == end).sum(axis=0)[own] > max(4, _AT_A_STOP * len(both)) for end in (low, high)]
        self._limits = np.where(stops[0], 0, -1), np.where(stops[1], 1, 2)

    def outputs(self, now: Array, after: Array) -> Array:
        drawn = (np.nan_to_num(after[:, [at]], nan=-1) == own for at, own in self._drawn.items())
        return np.hstack([(after - now)[:, self.numbers] / self._size, *drawn])

    def following(self, now: Array, outputs: Array, rng: np.random.Generator) -> Array:
        after, end = now.copy(), self.amounts
        shares = (now[:, self.numbers] - self._low) / self._size + outputs[:, :end]
        after[:, self.numbers] = self._low + shares.clip(*self._limits) * self._size
        for at, values in self._drawn.items():
            chances = outputs[:, end : (end := end + len(values))].clip(1e-9).cumsum(axis=1)
            drawn = values[(chances < rng.random((len(now), 1)) * chances[:, -1:]).sum(axis=1)]
            after[:, at] = np.where((drawn == -1) & self._is_category[at], np.nan, drawn)
        return after
