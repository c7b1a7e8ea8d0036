"""Ridge regression on random features, which is refitted to any weighting of episodes at almost no cost."""

import warnings

import numpy as np
from scipy import linalg
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from peerpl.envs.spaces import Array

_KINKS, _MOST_PRODUCTS, _FOLDS = 192, 320, 4
_SLIGHT = 1e-3
_PENALTIES = (1e-2, 1, 1e2, 1e4, 1e8)
_ODDS_PENALTY = 1


class Features:
    """A constant and the inputs, which are `linear`. Then state times action, and kinks in a few inputs."""

    def __init__(self, states: int, actions: int, others: int, rng: np.random.Generator) -> None:
        self.linear, size = 1 + states + actions + others, states + actions
        self._has_products = states * actions <= _MOST_PRODUCTS
        # A third of the kinks are along one input, as a tariff's or a limit's is.
        ranks = rng.random((size, _KINKS)).argsort(axis=0)
        weights = rng.normal(size=(size, _KINKS)) * (ranks <= np.arange(_KINKS) % 3)
        self._weights, self._offsets = weights / np.linalg.norm(weights, axis=0), rng.normal(0, 1.2, _KINKS)

    def __call__(self, states: Array, actions: Array, *others: Array) -> Array:
        rows, both = len(states), np.concatenate([states, actions], axis=1)
        products = [(states[:, :, None] * actions[:, None]).reshape(rows, -1)] if self._has_products else []
        kinks = np.maximum(both @ self._weights + self._offsets, 0)
        return np.concatenate([np.ones((rows, 1)), both, *others, *products, kinks], axis=1)


class Ridge:
    """Of (rows, outputs) targets on features of which the first `linear` are hardly penalised.

    Rows come in `groups`, numbered from 0, which are weighted or held out whole. The penalty of the other
    features is chosen for each output by cross-validation, unless it is given.
    `errors` are then its sums of squares.
    """

    def __init__(
        self, features: Array, targets: Array, groups: Array, linear: int, penalty: float | None = None
    ) -> None:
        members = [np.flatnonzero(groups == group) for group in range(groups.max() + 1)]
        self._grams = np.stack([(own := features[rows]).T @ own for rows in members])
        self._moments = np.stack([features[rows].T @ targets[rows] for rows in members])
        self._is_linear = np.arange(features.shape[1]) < linear
        self._penalties = np.full(targets.shape[1], penalty)
        if not penalty:
            errors = self._cross_validated() + np.square(targets).sum(axis=0)
            self._penalties, self.errors = np.take(_PENALTIES, errors.argmin(axis=0)), errors.min(axis=0)

    def _summed(self, weights: Array) -> tuple[Array, Array]:
        return np.tensordot(weights, self._grams, 1), np.tensordot(weights, self._moments, 1)

    def _solved(self, gram: Array, moments: Array, penalty: float) -> Array:
        penalised = gram + np.diag(np.where(self._is_linear, _SLIGHT, penalty))
        return np.asarray(linalg.cho_solve(linalg.cho_factor(penalised, check_finite=False), moments))

    def _cross_validated(self) -> Array:
        """(penalties, outputs) squared errors, less those of predicting 0."""
        errors = np.zeros((len(_PENALTIES), self._moments.shape[2]))
        for fold in range(_FOLDS):
            is_held = np.arange(len(self._grams)) % _FOLDS == fold
            training, (gram, moments) = self._summed(1.0 - is_held), self._summed(1.0 * is_held)
            for row, penalty in enumerate(_PENALTIES):
                fitted = self._solved(*training, penalty)
                errors[row] += (fitted * (gram @ fitted - 2 * moments)).sum(axis=0)
        return errors

    def fit(self, weights: Array) -> Array:
        """(features, outputs) coefficients, with a weight for each group."""
        gram, moments = self._summed(weights)
        coefficients = np.zeros_like(moments)
        for penalty in np.unique(self._penalties):
            own = self._penalties == penalty
            coefficients[:, own] = self._solved(gram, moments[:, own], penalty)
        return np.asarray(coefficients)


def log_odds(features: Array, flags: Array, groups: Array, weightings: Array) -> Array:
    """(weightings, features, 1) coefficients, each one step of Newton's method from those of all the rows."""
    with warnings.catch_warnings(action="ignore"):  # the checks find out a fit that has not converged
        fitted = LogisticRegression(C=1 / _ODDS_PENALTY, solver="newton-cholesky", tol=1e-7)
        fitted.fit(features[:, 1:], flags)
    chances = expit(odds := features @ np.r_[fitted.intercept_, fitted.coef_[0]])
    roots = np.sqrt(np.maximum(chances * (1 - chances), 1e-12))
    working = roots * odds + (flags - chances) / roots
    ridge = Ridge(features * roots[:, None], working[:, None], groups, 1, _ODDS_PENALTY)
    return np.stack(list(map(ridge.fit, weightings)))
