"""A stand-in for whoever made a log, with which a model shows that it can reproduce the log's returns."""

import numpy as np
from scipy.spatial import KDTree

from peerpl.envs.spaces import Array
from peerpl.models.model import Model

_NEIGHBOURS = 4


class AsLogged:
    """Takes the action of a logged step nearby, with its numbers moved as the log's follow the state.

    Near means in the state and in the action before, since overrides and habits last.
    """

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._model, self._rng, self._actions = model, rng, model.actions.values
        earlier = np.roll(self._actions, 1, axis=0)
        earlier[model.firsts] = self._actions[model.firsts]
        self._points = self._placed(model.states, earlier)
        self._tree = KDTree(self._points)
        slopes = np.linalg.lstsq(np.c_[self._points[:, 1:], np.ones(len(earlier))], self._actions, 1e-6)[0]
        self._slopes = slopes[:-1] * ~model.actions.is_category
        self._ends = self._actions.min(axis=0), self._actions.max(axis=0)

    def _placed(self, states: Array, earlier: Array) -> Array:
        """First comes a little noise, so that the nearest of many equal points are not always the same."""
        parts = 1e-3 * self._rng.random((len(states), 1)), self._model.encode(states)
        return np.concatenate([*parts, self._model.encode_action(earlier)], axis=1)

    def __call__(self, states: Array, earlier: Array) -> tuple[Array, Array]:
        """The rows of those steps, and the actions."""
        points = self._placed(states, earlier)
        # An exact search among many dimensions would visit every row.
        found = self._tree.query(points, _NEIGHBOURS, eps=points.shape[1] / 6)[1]
        rows = found[np.arange(len(points)), self._rng.integers(_NEIGHBOURS, size=len(points))]
        actions = self._actions[rows] + (points - self._points[rows])[:, 1:] @ self._slopes
        return rows, actions.clip(*self._ends)
