"""Models of what follows an action, each learnt from another resampling of a log's episodes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.models.boosting import Corners
from peerpl.models.columns import Columns
from peerpl.models.regression import Features, Ridge, log_odds
from peerpl.models.series import RATES, running_means, unmoved_columns
from peerpl.models.tables import Encoding, Table, actions_of, states_at

MEMBERS = 12
_MOST_GROUPS, _LEAVES, _HELD_EVERY = 24, 32, 5


class Lanes(NamedTuple):
    """Episodes in a model. Each starts as a logged one, at the row `firsts`, and is played by one member.

    They may be several `copies` of the same ones, which then have the same luck.
    """

    firsts: Array
    lengths: Array
    horizons: Array
    members: Array
    copies: int = 1

    def rows(self, age: int) -> Array:
        return np.asarray(self.firsts + np.minimum(age, self.lengths - 1))


class Outcome(NamedTuple):
    states: Array
    rewards: Array
    endings: Array
    means: Array
    measures: Array


def _filled(values: Array, is_number: Array) -> Array:
    """A missing number is carried on from the step before."""
    is_gap = np.isnan(values) & is_number
    latest = np.take_along_axis(values, np.maximum.accumulate(~is_gap * np.arange(len(values))[:, None]), 0)
    return np.where(np.isnan(latest) & is_gap, np.ma.masked_invalid(values).mean(axis=0).filled(0), latest)


def _errors(inputs: Array, outputs: Array, members: Array, is_known: Array) -> Array:
    return np.stack([(outputs - inputs @ own) * is_known[:, None] for own in members], dtype=np.float32)


def _predicted(inputs: Array, coefficients: Array) -> Array:
    """Each row by coefficients of its own."""
    return np.asarray(inputs[:, None] @ coefficients)[:, 0]


class _LastReward(NamedTuple):
    coefficients: Array
    low: Array
    high: Array

    def __call__(self, inputs: Array, members: Array) -> Array:
        return _predicted(inputs, self.coefficients[members]).clip(self.low, self.high)


class Model:
    """A next state is a member's prediction, plus what that member got wrong at some logged step.

    In a series that is the step at the same time, so that a policy meets the log's own weather. Elsewhere it
    is a step at random. Rows are counted within the given `episodes`.

    Attributes:
        counts: (members, episodes), how often each member's resampling has each episode.
        paid: for each row, the reward and then the `measures`, which are learnt just as the reward is.
        has_ended: for each episode, whether it terminated, and so might have gone on.
    """

    def __init__(
        self, store: Store, episodes: Array, rng: np.random.Generator, measures: Iterable[Array] = ()
    ) -> None:
        self.steps = steps = store.steps_of(episodes)
        self.lengths, self._is_series = store.lengths[episodes], store.blocks is not None
        self.firsts, self._space = np.cumsum(self.lengths) - self.lengths, store.env.observation_space
        (logged, is_category), self.actions = (
            states_at(store, steps),
            actions_of(store, store.executed[steps]),
        )
        self.states, self.is_missing = _filled(logged, ~is_category), np.isnan(logged) & ~is_category
        after = _filled(states_at(store, steps, after=True).values, ~is_category)
        terminal, has_next = (own[steps] for own in store.endings())
        # Episodes that all have one length end by the clock, whatever their flags say.
        terminal &= bool(np.ptp(store.lengths))
        is_cut = store.is_last(steps) & ~terminal & (not self._is_series)
        self.has_ended = terminal[self.firsts + self.lengths - 1]
        goes_on = has_next & ~terminal
        self.paid = rewards = np.stack(
            [own[steps] for own in (store.rewards, *measures)], axis=1, dtype=float
        )
        self.encode, self.encode_action = Encoding(Table(self.states, is_category)), Encoding(self.actions)
        seen, done = self.encode(self.states), self.encode_action(self.actions.values)
        means, is_unmoved = seen[:, :0], None
        if self._is_series:
            means = running_means(np.hstack([seen, done]), self.firsts)
            is_unmoved = unmoved_columns(Table(self.states, is_category), done, self.firsts, rng)
        self._means = means.astype(np.float32)
        self.columns = Columns(Table(self.states[goes_on], is_category), after[goes_on], is_unmoved)
        # With the log's usual action as an input, the action itself gets no credit for what led to it.
        tree = DecisionTreeRegressor(max_leaf_nodes=_LEAVES, min_samples_leaf=_LEAVES, random_state=0)
        self._tree = tree.fit(seen, done).tree_
        usual = self._usual(seen)
        self._features = Features(seen.shape[1], done.shape[1], done.shape[1] + means.shape[1], rng)
        self._paid_for = Features(2 * seen.shape[1], done.shape[1], done.shape[1], rng)

        groups = rng.permutation(len(episodes)) % (count := min(len(episodes), _MOST_GROUPS))
        self._weights = rng.multinomial(count, np.full(count, 1 / count), MEMBERS).astype(float)
        self.counts, self._groups = self._weights[:, groups], np.repeat(groups, self.lengths)
        inputs = self._features(seen, done, usual, means)
        outputs, self._pool = self.columns.outputs(self.states, after), np.flatnonzero(goes_on)
        self._moves, amounts = self._fitted(inputs, outputs, goes_on, self._features), self.columns.amounts
        self._errors = _errors(inputs, outputs[:, :amounts], self._moves[..., :amounts], goes_on)
        self._odds = log_odds(inputs, terminal, self._groups, self._weights) if terminal.any() else None
        # A last step's reward is learnt apart, as success and failure are often paid just then.
        self._on_ending, self._on_cut = (
            _LastReward(
                self._fitted(inputs, rewards, own, self._features), rewards[own].min(0), rewards[own].max(0)
            )
            if own.any()
            else None
            for own in (terminal, is_cut)
        )
        inputs = self._paid_for(np.hstack([seen, self.encode(after)]), done, usual)
        self._told = slice(1, 1 + 2 * seen.shape[1] + done.shape[1])  # the states and the action themselves
        self._corners = self._fit_corners(inputs, rewards, goes_on & ~is_cut)
        rest = rewards - self._corners(inputs[:, self._told])
        self._rewards = self._fitted(inputs, rest, goes_on & ~is_cut, self._paid_for)
        self._luck = _errors(inputs, rest, self._rewards, goes_on) * self._is_series

    def _fit_corners(self, inputs: Array, rewards: Array, is_used: Array) -> Corners:
        inputs, rewards, groups = inputs[is_used], rewards[is_used], self._groups[is_used]
        is_held = np.arange(groups.max() + 1) % _HELD_EVERY == 0
        smooth = Ridge(inputs, rewards, groups, self._paid_for.linear).fit(1.0 - is_held)
        errors = np.abs(inputs @ smooth - rewards)[is_held[groups]].sum(axis=0)
        return Corners(inputs[:, self._told], rewards, is_held[groups], errors)

    def _usual(self, seen: Array) -> Array:
        return np.asarray(self._tree.predict(seen.astype(np.float32))).reshape(len(seen), -1)

    def _fitted(self, inputs: Array, outputs: Array, is_used: Array, features: Features) -> Array:
        """(members, features, outputs)."""
        groups, mean = self._groups[is_used], outputs[is_used].mean(axis=0)
        ridge = Ridge(inputs[is_used], outputs[is_used] - mean, groups, features.linear)
        coefficients = np.stack([ridge.fit(own[: groups.max() + 1]) for own in self._weights])
        coefficients[:, 0] += mean
        return coefficients

    def blank_means(self, lanes: int) -> Array:
        width = (self.encode.width + self.encode_action.width) * self._is_series
        return np.zeros((lanes, len(RATES), width))

    def starts(
        self, count: int, steps: int, copies: int, rng: np.random.Generator
    ) -> tuple[Lanes, Array, Array]:
        """Lanes that begin at any logged step and last up to `steps`, with their states and running means."""
        left = np.repeat(self.firsts + self.lengths, self.lengths) - np.arange(len(self.states))
        horizons = np.where(np.repeat(self.has_ended, self.lengths), steps + 1, left)
        rows, members = (np.tile(rng.integers(one, size=count), copies) for one in (len(left), MEMBERS))
        means = self._means[rows].reshape(self.blank_means(len(rows)).shape)
        return Lanes(rows, left[rows], horizons[rows], members, copies), self.states[rows], means

    def observed(self, states: Array, lanes: Lanes, age: int) -> Array:
        """As a policy would be given them, with the log's own gaps."""
        seen = np.where(self.columns.is_whole, states.round(), states)
        seen = np.where(self.is_missing[lanes.firsts + age % lanes.lengths], np.nan, seen)
        return seen.astype(self._space.dtype).reshape(len(seen), *self._space.shape)

    def step(
        self, lanes: Lanes, age: int, states: Array, means: Array, actions: Array, rng: np.random.Generator
    ) -> Outcome:
        count, members = len(states), lanes.members
        seen, done = self.encode(states), self.encode_action(actions)
        inputs = self._features(seen, done, usual := self._usual(seen), means.reshape(count, -1))
        if self._is_series:
            rows, means = lanes.rows(age), means + RATES * (np.concatenate([seen, done], 1)[:, None] - means)
        else:
            rows = np.tile(rng.choice(self._pool, count // lanes.copies), lanes.copies)
        outputs = _predicted(inputs, self._moves[members])
        outputs[:, : self.columns.amounts] += self._errors[members, rows]
        after = self.columns.following(states, outputs, rng)
        after = np.where(self.columns.is_replayed, self.states[lanes.rows(age + 1)], after)
        paid_for = self._paid_for(np.concatenate([seen, self.encode(after)], axis=1), done, usual)
        rewards = _predicted(paid_for, self._rewards[members]) + self._luck[members, rows]
        rewards += self._corners(paid_for[:, self._told])
        if self._on_cut:
            rewards = np.where(age + 1 == lanes.horizons[:, None], self._on_cut(inputs, members), rewards)
        endings = np.zeros(count)
        if self._odds is not None and self._on_ending is not None:
            endings = expit(_predicted(inputs, self._odds[members])[:, 0])
            rewards += endings[:, None] * (self._on_ending(inputs, members) - rewards)
        return Outcome(after, rewards[:, 0], endings, means, rewards[:, 1:])
