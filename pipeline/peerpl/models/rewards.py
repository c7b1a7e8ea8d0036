"""A regularised model of the reward of a separate decision."""

from typing import Any

import numpy as np
from scipy import linalg

from peerpl.envs.spaces import Array
from peerpl.models.boosting import LEAST_FOR_TREES, boosted
from peerpl.models.habits import Habits
from peerpl.models.tables import Encoding, Table

_FOLDS, _PIECE, _CLEAR = 5, 8192, 2
_KINKS, _WAVES, _MOST_PRODUCTS = 64, 256, 1200
_ROUNDS, _PENALTIES = 12, (1e-3, 1e8)


class _Terms:
    """What a linear model of the reward weighs. The terms of one of the `groups` share a penalty."""

    def __init__(
        self, states: Table, actions: Table, targets: Array, habits: Habits, rng: np.random.Generator
    ) -> None:
        self.encode, self.encode_action, self._habits = Encoding(states), Encoding(actions), habits
        self._numbers = numbers = int((~states.is_category).sum())
        width, moves = self.encode.width, self.encode_action.width
        self._kinks, self._offsets = _sparse_directions(width, _KINKS, rng), rng.normal(0, 1.2, _KINKS)
        # A number's best value lies between others, which no product of it with the state can show.
        waves = 0 if actions.is_category.all() else _WAVES
        self._waves = np.vstack([_sparse_directions(width, waves, rng), rng.normal(size=(moves, waves))])
        self._waves *= np.resize([0.7, 1.6], waves)
        self._phases = rng.uniform(0, 2 * np.pi, waves)
        # The effect of a number is likely as large as another's. A category's depends on how many it has.
        fields = np.r_[np.zeros(numbers), np.ones(numbers), self.encode.owners[numbers:] + 2]
        self._crossed = np.arange(len(fields))
        if len(fields) * moves > _MOST_PRODUCTS:
            self._crossed = self._likeliest(states.values, actions.values, targets)[: _MOST_PRODUCTS // moves]
        parts = [fields, np.zeros(_KINKS), np.zeros(moves), np.zeros(1)]
        parts += [np.repeat(fields[self._crossed], moves), np.arange(waves) % 2]
        kinds = np.concatenate([np.c_[np.full(len(own), at), own] for at, own in enumerate(parts)])
        self.groups = np.unique(kinds, axis=0, return_inverse=True)[1].ravel()

    def _bent(self, seen: Array) -> Array:
        numbers, others = np.split(seen, [self._numbers], axis=1)
        return np.hstack([numbers, np.abs(numbers) - 0.8, others], dtype=np.float32)

    def _likeliest(self, states: Array, actions: Array, targets: Array) -> Array:
        """The state's terms, in the order of how much the reward follows their products with the action."""
        bent, done = (
            one - one.mean(axis=0) for one in (self._bent(self.encode(states)), self.encode_action(actions))
        )
        done = done * targets[:, None]
        evidence = np.square(bent.T @ done) / (np.square(bent).T @ np.square(done) + 1e-9)
        return np.argsort(-evidence.sum(axis=1), kind="stable")

    def __call__(self, states: Array, actions: Array) -> Array:
        seen, done = self.encode(states), self.encode_action(actions)
        bent = self._bent(seen)
        products = bent[:, self._crossed, None] * done[:, None].astype(np.float32)
        parts = [bent, np.maximum(seen @ self._kinks + self._offsets, 0), done]
        parts += [self._habits.is_usual(states, actions)[:, None], products.reshape(len(seen), -1)]
        waves = (np.hstack([seen, done]) @ self._waves + self._phases).astype(np.float32)
        return np.hstack([*parts, np.cos(waves), np.ones((len(seen), 1))], dtype=np.float32)


def _sparse_directions(size: int, count: int, rng: np.random.Generator) -> Array:
    """(size, count), each along one to three of the inputs."""
    ranks = rng.random((size, count)).argsort(axis=0)
    weights = rng.normal(size=(size, count)) * (ranks <= np.arange(count) % 3)
    return np.asarray(weights / np.maximum(np.linalg.norm(weights, axis=0), 1e-9))


def penalties_by_evidence(gram: Array, moments: Array, squares: float, rows: int, groups: Array) -> Array:
    """Each term's ridge penalty, where a group's is the one that makes the targets likeliest (MacKay, 1992).

    The last term is the constant, which has no group.
    """
    penalties = np.r_[np.full(len(groups), 10.0), _PENALTIES[0]]
    for _ in range(_ROUNDS):
        root = linalg.lapack.dtrtri(linalg.cholesky(gram + np.diag(penalties), check_finite=False))[0]
        weights, used = root @ (root.T @ moments), 1 - penalties * np.square(root).sum(axis=1)
        noise = max(squares - weights @ (2 * moments - gram @ weights), 1e-6 * rows) / max(
            rows - used.sum(), 1
        )
        sizes = np.bincount(groups, np.square(weights[:-1])) + 1e-12
        penalties[:-1] = (noise * (np.bincount(groups, used[:-1]) + 1e-4) / sizes).clip(*_PENALTIES)[groups]
    return np.asarray(penalties)


def _precisions(actions: Table, rewards: Array) -> Array:
    """A choice whose rewards scatter more tells less in each row."""
    kinds = np.unique(actions.values[:, actions.is_category], axis=0, return_inverse=True)[1].ravel()
    counts = np.bincount(kinds)
    squares = np.bincount(kinds, np.square(rewards - (np.bincount(kinds, rewards) / counts)[kinds]))
    return np.asarray(((counts + 100) / (squares + 100)).clip(0.25, 4)[kinds])


class RewardModel:
    """Ridge regression or boosted trees, whichever predicts better the rows that it has not seen.

    Attributes:
        folds: for each of its rows, the one of its fits that left that row out.
        habits: what the log does in each kind of state.
    """

    def __init__(self, states: Table, actions: Table, rewards: Array, rng: np.random.Generator) -> None:
        self.folds, self.habits = rng.permutation(len(rewards)) % _FOLDS, Habits(states, actions, rng)
        self._mean, self.spread = rewards.mean(), rewards.std()
        self._rows = states.values, actions.values
        self._targets = (rewards - self._mean) / (self.spread or 1)
        self._terms = _Terms(states, actions, self._targets, self.habits, rng)
        self._ridges, self._trees = self._fit_ridges(_precisions(actions, self._targets)), []
        ridge_errors = np.square(self._predicted(*self._rows, self.folds) - self._targets)
        lead, trees = 0.0, list[Any]()
        # Trees cost most, so they get the next fold only while they lead.
        while len(rewards) >= LEAST_FOR_TREES and len(trees) < _FOLDS and lead >= 0:
            is_held = self.folds == len(trees)
            inputs = self._inputs(*self._rows)
            trees.append(boosted(inputs[~is_held], self._targets[~is_held]))
            errors = np.square(trees[-1].predict(inputs[is_held]) - self._targets[is_held])
            lead += ridge_errors[is_held].sum() - errors.sum()
        self._trees = trees if lead > 0 else []

    def sees_an_effect(self) -> bool:
        """Whether it predicts unseen rows clearly better from their own actions than from other rows'."""
        states, actions = self._rows
        own, peers = (
            np.square(self._predicted(states, one, self.folds) - self._targets)
            for one in (actions, np.random.default_rng(0).permutation(actions))
        )
        return bool((peers - own).sum() > _CLEAR * np.sqrt(len(own)) * (peers - own).std())

    def _fit_ridges(self, precisions: Array) -> Array:
        """(terms, folds)."""
        size = len(self._terms.groups) + 1
        grams, moments, roots = np.zeros((_FOLDS, size, size)), np.zeros((_FOLDS, size)), np.sqrt(precisions)
        for fold in range(_FOLDS):
            for rows in _pieces(np.flatnonzero(self.folds == fold)):
                terms = self._terms(*(one[rows] for one in self._rows)) * roots[rows, None]
                grams[fold] += terms.T @ terms
                moments[fold] += terms.T @ (self._targets * roots)[rows]
        gram, moment, squares = grams.sum(0), moments.sum(0), precisions @ np.square(self._targets)
        ridge = np.diag(penalties_by_evidence(gram, moment, squares, len(roots), self._terms.groups))
        pairs = zip(gram - grams + ridge, moment - moments, strict=True)
        return np.stack([linalg.cho_solve(linalg.cho_factor(left), right) for left, right in pairs], axis=1)

    def _inputs(self, states: Array, actions: Array) -> Array:
        return np.hstack([self._terms.encode(states), self._terms.encode_action(actions)])

    def _by_fit(self, states: Array, actions: Array) -> Array:
        if not self._trees:
            return np.asarray(self._terms(states, actions) @ self._ridges.astype(np.float32))
        inputs = self._inputs(states, actions)
        return np.stack([one.predict(inputs) for one in self._trees], axis=1)

    def _predicted(self, states: Array, actions: Array, folds: Array | None) -> Array:
        fits = np.concatenate(
            [self._by_fit(states[own], actions[own]) for own in _pieces(np.arange(len(states)))]
        )
        return np.asarray(fits.mean(axis=1) if folds is None else fits[np.arange(len(fits)), folds], float)

    def __call__(self, states: Array, actions: Array, folds: Array | None = None) -> Array:
        """The mean of its fits, or for each row the fit that `folds` names."""
        return np.asarray(self._mean + self.spread * self._predicted(states, actions, folds))


def _pieces(rows: Array) -> list[Array]:
    return np.split(rows, range(_PIECE, len(rows), _PIECE)) if len(rows) else []
