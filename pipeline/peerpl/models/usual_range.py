"""Where a log keeps the columns that actions move, given those that they do not."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from peerpl.envs.spaces import Array
from peerpl.models.model import Model

_KINDS, _FEWEST_ROWS, _RARE = 8, 500, 0.01


class UsualRange:
    """A room that is often cool at night may never have been so by day, and what that costs is then unknown.

    Attributes:
        spreads: each column's standard deviation, or 0 unless it changes by an amount.
    """

    def __init__(self, model: Model) -> None:
        states, moved = model.states, model.columns.numbers
        self.spreads, self._is_given = np.zeros(states.shape[1]), model.columns.is_replayed
        self.spreads[moved] = states[:, moved].std(axis=0)
        tree = DecisionTreeRegressor(max_leaf_nodes=_KINDS, min_samples_leaf=_FEWEST_ROWS, random_state=0)
        self._tree = tree.fit(self._given(states), self._scaled(states)).tree_
        leaves, self._ends = (
            self._tree.apply(self._given(states)),
            np.zeros((2, self._tree.node_count, len(self.spreads))),
        )
        for leaf in np.unique(leaves):
            self._ends[:, leaf] = np.quantile(
                self._scaled(states[leaves == leaf]), [_RARE, 1 - _RARE], axis=0
            )

    def _given(self, states: Array) -> Array:
        return np.ascontiguousarray(np.nan_to_num(states * self._is_given), np.float32)

    def _scaled(self, states: Array) -> Array:
        return np.asarray(np.nan_to_num(states) / np.where(self.spreads, self.spreads, np.inf))

    def excess(self, states: Array) -> Array:
        """For each state, how far it lies outside, in standard deviations."""
        scaled, ends = self._scaled(states), self._ends[:, self._tree.apply(self._given(states))]
        return np.asarray(np.abs(scaled - scaled.clip(*ends)).sum(axis=1))
