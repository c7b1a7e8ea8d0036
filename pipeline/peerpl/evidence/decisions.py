"""The doubly robust gain on separate decisions (Dudik, Langford and Li, 2011)."""

import copy
import math
from collections.abc import Mapping

import numpy as np
from scipy.special import stdtrit

from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array, are_choices
from peerpl.evidence.overlap import Overlap, overlap_of
from peerpl.evidence.verdict import Check, Estimate, Measured
from peerpl.models.rewards import RewardModel
from peerpl.models.tables import actions_of, states_at

LEAST_DECISIONS = 20  # the interval takes their mean to be about normal
# For the time's sake. A reward model that is fitted on fewer rows than are judged only widens the interval.
MOST_DECISIONS, _MOST_FITTED = 500_000, 40_000
# A few rows with large weights show nothing, so those that agree with the policy need an effective number.
_LEAST_EFFECTIVE = 10
_FINEST = 0.005  # standard deviations of the reward


def row_gains(rewards: Array, of_logged: Array, of_chosen: Array, weights: Array) -> Array:
    """q(s, b) + [a = b] / p * (r - q(s, a)) - r, where the log took a, and the policy takes b."""
    return np.asarray(of_chosen + weights * (rewards - of_logged) - rewards)


def _expected_rewards(store: Store, steps: Array, actions: list[Array], rng: np.random.Generator) -> Array:
    """For each of `actions`, the first being the log's. No row is predicted by a model that has seen it."""
    states, tables = states_at(store, steps), [actions_of(store, own) for own in actions]
    fitted, folds = spread(np.arange(len(steps)), _MOST_FITTED), np.zeros(len(steps), int)
    seen, done = (one._replace(values=one.values[fitted]) for one in (states, tables[0]))
    model = RewardModel(seen, done, store.rewards[steps[fitted]].astype(float), rng)
    folds[fitted] = model.folds
    return np.stack([model(states.values, own.values, folds) for own in tables])


def _enough(weights: Array) -> Check:
    effective = weights.sum() ** 2 / max(np.square(weights).sum(), 1e-9)
    return Check(
        name="sample",
        passed=bool(effective >= _LEAST_EFFECTIVE),
        detail=f"The decisions that agree with the policy weigh as much as {effective:,.0f} equal ones.",
        remedy=None if effective >= _LEAST_EFFECTIVE else "Log more decisions, or explore on more of them.",
    )


def _copies(store: Store, steps: Array) -> float:
    """How often a row is there, on average. A state that recurs by chance has other outcomes too."""
    states = np.nan_to_num(states_at(store, steps).values)
    rows = np.c_[states, store.executed[steps].reshape(len(steps), -1), store.rewards[steps]]
    counts, distinct = np.unique(rows, axis=0, return_counts=True)[1], len(np.unique(states, axis=0))
    return float(np.square(counts).sum() / len(steps)) if distinct >= 0.9 * len(counts) else 1


def _with_interval(
    rewards: Array, expected: Array, overlaps: list[Overlap], inflation: float, *, has_numbers: bool
) -> tuple[float, float]:
    """The mean gain, and half its interval. `expected` are for the log's actions, and then each policy's."""
    of_logged, (ours, *theirs) = expected[0], overlaps
    gains, *rival = (
        row_gains(rewards, of_logged, q, own.weights) for q, own in zip(expected[1:], overlaps, strict=True)
    )
    gains, apart = gains - (rival[0] if rival else 0), ours.weights - (theirs[0].weights if theirs else 1)
    # Rare rewards may by luck have missed all the rows that weigh most, whose own spread then looks small.
    variance = max(gains.var(ddof=1), np.square(apart).mean() * np.square(rewards - of_logged).mean())
    error = math.sqrt(variance / len(gains) * inflation)
    # What rests on the model alone, as the log never tried it, may as well be nothing.
    unproven = abs(np.mean(gains * np.any([own.is_untried for own in overlaps], axis=0)))
    if has_numbers:  # a number is only matched roughly, and the model may be as wrong again within that reach
        unproven += abs(np.mean(apart * (rewards - of_logged))) + _FINEST * rewards.std()
    return gains.mean(), stdtrit(len(gains) - 1, 0.975) * error + unproven + 1e-6 * np.abs(rewards).mean()


def gain_on_decisions(
    store: Store,
    steps: Array,
    chosen: list[Array],
    rng: np.random.Generator,
    measures: Mapping[str, Array],
    *,
    is_cross_fitted: bool,
) -> Estimate:
    """Of the first of `chosen`, over the second if there is one, and otherwise over the log."""
    ours, *theirs = overlaps = [overlap_of(store, steps, own) for own in chosen]
    checks = [ours.check, _enough(ours.weights)]
    checks += [
        one.of("baseline", "the baseline") for own in theirs for one in (own.check, _enough(own.weights))
    ]
    # Each fold trains the policies that the others judge, so the luck of any two may be one.
    inflation = _copies(store, steps) * (2 if is_cross_fitted else 1)

    has_numbers = not are_choices(store.env.action_space).all()

    def change_in(paid: Array) -> tuple[float, float]:
        (view := copy.copy(store)).rewards = paid
        expected = _expected_rewards(view, steps, [store.executed[steps], *chosen], rng)
        return _with_interval(paid[steps], expected, overlaps, inflation, has_numbers=has_numbers)

    found = Estimate.of("doubly-robust", checks, *change_in(store.rewards))
    measured = {
        text: Measured.of(checks, *change_in(own)) for text, own in measures.items() if not found.failed
    }
    return found.model_copy(update={"is_measured": ours.is_logged, "measures": measured})
