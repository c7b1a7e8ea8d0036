"""What a log does in each kind of state: its usual action, and all those that it gives evidence for."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from peerpl.demos.splits import spread
from peerpl.envs.spaces import Array
from peerpl.models.regression import Features, Ridge
from peerpl.models.tables import COMMONEST, Encoding, Table

_MOST_KINDS, _FEWEST_ROWS, _MOST_FITTED, _GROUPS = 64, 30, 10_000, 4
_NO_CHANCE = 25  # times the fall in the squared error that a split gives by chance
_FEWEST_TIMES, _RAREST = 3, 0.005
_NUMBERS, _OUTERMOST = 16, 0.03


def _tried(actions: Table) -> Array:
    """The choices that recur, commonest first. Numbers seldom do, so a sample stands for them."""
    values, counts = np.unique(actions.values, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:COMMONEST]
    recurs = counts[order] >= min(max(_FEWEST_TIMES, _RAREST * counts.sum()), counts.max())
    if actions.is_category.all() or counts[order[recurs]].sum() > 0.9 * counts.sum():
        return np.asarray(values[order[recurs]])
    places = np.r_[0.5, np.linspace(_OUTERMOST, 1 - _OUTERMOST, _NUMBERS)] * (counts.sum() - 1)
    return np.asarray(values[np.cumsum(counts).searchsorted(places, side="right")])


class Habits:
    """States are of one kind if a tree finds no difference in what the log does in them."""

    def __init__(self, states: Table, actions: Table, rng: np.random.Generator) -> None:
        self._encode, done = Encoding(states), Encoding(actions)(actions.values)
        # A tree cuts a slanting rule into steps, within which the rule would look like exploration.
        self._features, rows = (
            Features(self._encode.width, 0, 0, rng),
            spread(np.arange(len(done)), _MOST_FITTED),
        )
        seen, groups = self._encode(states.values[rows]), np.arange(len(rows)) % _GROUPS
        ridge = Ridge(self._features(seen, seen[:, :0]), done[rows], groups, self._features.linear)
        self._smooth = ridge.fit(np.ones(groups.max() + 1))
        inputs = self._inputs(states.values)
        self._tree = DecisionTreeRegressor(
            max_leaf_nodes=_MOST_KINDS,
            min_samples_leaf=_FEWEST_ROWS,
            min_impurity_decrease=_NO_CHANCE * done.var(axis=0).mean() / done.size,
            random_state=0,
        ).fit(inputs, done)
        self._leaves, kinds = np.unique(self._tree.apply(inputs), return_inverse=True)
        tried = [_tried(actions._replace(values=actions.values[kinds == one])) for one in np.unique(kinds)]
        most = max(map(len, tried))
        self._options = np.stack([own[np.arange(most) % len(own)] for own in tried])

    def _inputs(self, states: Array) -> Array:
        seen = self._encode(states)
        return np.hstack([seen, self._features(seen, seen[:, :0]) @ self._smooth], dtype=np.float32)

    def options(self, states: Array) -> Array:
        """(rows, options, dimensions), with the usual one first. Some may repeat."""
        return np.asarray(self._options[self._leaves.searchsorted(self._tree.apply(self._inputs(states)))])

    def is_usual(self, states: Array, actions: Array) -> Array:
        return np.asarray((self.options(states)[:, 0] == actions).all(axis=1))
