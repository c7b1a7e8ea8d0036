"""What a log does in each kind of state: its usual action, and all those that it gives evidence for."""

import numpy as np
from scipy.special import chdtri
from sklearn.tree import DecisionTreeRegressor

from peerpl.demos.splits import spread
from peerpl.envs.spaces import Array
from peerpl.models.regression import Features, Ridge
from peerpl.models.tables import COMMONEST, Encoding, Table

_MOST_KINDS, _FEWEST_ROWS, _MOST_FITTED, _GROUPS = 64, 30, 10_000, 4
_BY_CHANCE = 1e-6  # that one split passes, of the thousands that a tree tries
_FEWEST_TIMES, _RAREST = 3, 0.005
_NUMBERS, _OUTERMOST = 16, 0.03


def _recurring(actions: Table) -> Array | None:
    """The actions that recur, commonest first; or None if they have numbers that seldom do."""
    values, counts = np.unique(actions.values, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:COMMONEST]
    order = order[counts[order] >= min(max(_FEWEST_TIMES, _RAREST * counts.sum()), counts.max())]
    return values[order] if actions.is_category.all() or counts[order].sum() > 0.9 * counts.sum() else None


def _sample(rows: Array) -> Array:
    """The middle one, and then others from all over their order."""
    places = np.r_[0.5, np.linspace(_OUTERMOST, 1 - _OUTERMOST, _NUMBERS)] * (len(rows) - 1)
    return np.asarray(rows[np.lexsort(rows.T[::-1])[places.round().astype(int)]])


class Habits:
    """States are of one kind if a tree finds no difference in what the log does in them.

    A tree cuts a slanting rule into steps, within which the rule would look like exploration. So it also sees
    a smooth fit of the actions, and a number that seldom recurs is counted from that fit.
    """

    def __init__(self, states: Table, actions: Table, rng: np.random.Generator) -> None:
        self._encode, done = Encoding(states), Encoding(actions)(actions.values)
        self._features, rows = (
            Features(self._encode.width, 0, 0, rng),
            spread(np.arange(len(done)), _MOST_FITTED),
        )
        targets = np.hstack([done, actions.values - actions.values.mean(axis=0)])[rows]
        seen, groups = self._encode(states.values[rows]), np.arange(len(rows)) % _GROUPS
        ridge = Ridge(self._features(seen, seen[:, :0]), targets, groups, self._features.linear)
        self._smooth, self._is_number = ridge.fit(np.ones(groups.max() + 1)), ~actions.is_category
        inputs, trend = self._inputs(states.values)
        self._tree = DecisionTreeRegressor(
            max_leaf_nodes=_MOST_KINDS,
            min_samples_leaf=_FEWEST_ROWS,
            min_impurity_decrease=chdtri(done.shape[1], _BY_CHANCE) * done.var(axis=0).mean() / done.size,
            random_state=0,
        ).fit(inputs, done)
        self._leaves, kinds = np.unique(self._tree.apply(inputs), return_inverse=True)
        members = [kinds == kind for kind in range(len(self._leaves))]
        listed = [_recurring(actions._replace(values=actions.values[own])) for own in members]
        tried = [
            _sample(actions.values[own] - trend[own]) if one is None else one
            for one, own in zip(listed, members, strict=True)
        ]
        self._options = np.stack([own[np.arange(max(map(len, tried))) % len(own)] for own in tried])
        self._is_relative = np.array([one is None for one in listed])
        self._ends = actions.values.min(axis=0), actions.values.max(axis=0)

    def _inputs(self, states: Array) -> tuple[Array, Array]:
        """The tree's, and the smooth fit of the numbers."""
        seen = self._encode(states)
        smooth, trend = np.split(
            self._features(seen, seen[:, :0]) @ self._smooth, [-len(self._is_number)], axis=1
        )
        return np.hstack([seen, smooth], dtype=np.float32), trend * self._is_number

    def options(self, states: Array) -> Array:
        """(rows, options, dimensions), with the usual one first. Some may repeat."""
        inputs, trend = self._inputs(states)
        kinds = self._leaves.searchsorted(self._tree.apply(inputs))
        shifts = trend * self._is_relative[kinds, None]
        return np.asarray((self._options[kinds] + shifts[:, None]).clip(*self._ends))

    def is_usual(self, states: Array, actions: Array) -> Array:
        """Of the choices alone: no other number is near enough to count."""
        return np.asarray((self.options(states)[:, 0] == actions)[:, ~self._is_number].all(axis=1))
