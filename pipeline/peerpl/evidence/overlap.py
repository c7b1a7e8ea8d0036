"""Whether the log ever does what a policy would do. Where it does not, it holds no evidence of the result."""

import math
from typing import NamedTuple

import numpy as np

from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.fields import action_names, value_text
from peerpl.envs.spaces import Array
from peerpl.evidence.verdict import Check
from peerpl.models.chances import RAREST, fitted_chances, untried, untried_by_fit
from peerpl.models.regression import Features, Ridge
from peerpl.models.tables import Encoding, Table, actions_of, states_at

# Two numbers are one action within the log's own scatter in a state, kept to these shares of its spread.
_NEAREST, NEAR = 0.05, 0.5
# Of all steps, and of those at which the policy does something else than the log, which make all its gain.
_NEGLIGIBLE, _MOST_UNTRIED = 0.02, 0.25
_MOST_FITTED = 20_000
_EXPLORE = "For a while, log a random action on about 1 step in 10, with the chance of each action taken."


class Overlap(NamedTuple):
    """For each step, 1 over the chance that the log took the policy's action, or 0 if it did not."""

    weights: Array
    is_untried: Array
    is_logged: bool
    check: Check


def agree(ours: Table, theirs: Array, reach: Array) -> Array:
    """For each row, whether the two count as one action. Each number may differ by about its `reach`."""
    apart, is_number = ours.values - theirs, ~ours.is_category
    distances = np.square(apart / np.maximum(reach, 1e-9))[:, is_number].sum(axis=1)
    return np.asarray(~apart[:, ours.is_category].any(axis=1) & (distances <= is_number.sum()))


def _reach(seen: Array, logged: Table) -> Array:
    """A log whose action follows from the state shows nothing of another, however near."""
    whole, rows = logged.values.std(axis=0), spread(np.arange(len(seen)), _MOST_FITTED)
    if logged.is_category.all() or not seen.size:
        return np.asarray(NEAR * whole)
    features, targets = Features(seen.shape[1], 0, 0, np.random.default_rng(0)), logged.values[rows]
    groups = np.arange(len(rows)) * 4 // len(rows)
    ridge = Ridge(
        features(seen[rows], seen[rows, :0]), targets - targets.mean(axis=0), groups, features.linear
    )
    return np.asarray(np.sqrt(ridge.errors.clip(0) / len(rows)).clip(_NEAREST * whole, NEAR * whole))


def _least_covered(store: Store, ours: Table, covered: Array) -> str:
    """The choice, or the third of a number's range, at which the most steps lack evidence."""
    found = []
    for at, (name, column) in enumerate(zip(action_names(store.env), ours.values.T, strict=True)):
        edges = np.quantile(column, [1 / 3, 2 / 3])
        kinds = np.unique(
            column if ours.is_category[at] else edges.searchsorted(column), return_inverse=True
        )[1]
        lacking = np.bincount(kinds, 1.0 - covered)
        own = column[kinds == lacking.argmax()]
        low, high = (value_text(store.env, at, end) for end in (own.min(), own.max()))
        found.append((lacking.max(), f"{name} = {low}" if low == high else f"{name} from {low} to {high}"))
    return max(found)[1]


def _coverage(store: Store, ours: Table, covered: Array, *, passed: bool) -> Check:
    """`covered` averages to the share of the states in which the log has tried the policy's action."""
    if passed:
        detail = f"The log tried the policy's action in about {min(covered.mean(), 1):.0%} of the states."
        return Check(name="actions", passed=True, detail=detail)
    detail = (
        f"In about {max(1 - covered.mean(), 0.01):.0%} of the states, the log never tried what the policy "
        f"does there, above all {_least_covered(store, ours, covered)}."
    )
    return Check(name="actions", passed=False, detail=detail, remedy=_EXPLORE)


def _by_logged_chances(store: Store, ours: Table, weights: Array) -> Check:
    """The weights average 1 over the states where the chance is above 0, so any clear shortfall counts."""
    share, error = weights.mean(), weights.std() / math.sqrt(len(weights))
    if share - 4 * error <= 1.02:
        return _coverage(store, ours, weights, passed=share + 3 * error >= 0.98)
    detail = f"The propensities are too small: they imply {share:.2f} times as many decisions as there are."
    remedy = "Log the chance of the action that was taken, or import with --propensity none."
    return Check(name="actions", passed=False, detail=detail, remedy=remedy)


def overlap_of(store: Store, steps: Array, chosen: Array) -> Overlap:
    ours, logged = actions_of(store, chosen), actions_of(store, store.executed[steps])
    states = states_at(store, steps)
    seen = Encoding(states)(states.values)
    matches = agree(ours, logged.values, _reach(seen, logged))
    chances = fitted_chances(
        np.hstack([seen, Encoding(ours)(ours.values)]), matches, store.episodes_of(steps)
    )
    known = None if store.propensities is None or not ours.is_category.all() else store.propensities[steps]
    if known is not None and not np.isnan(known).any():
        weights, is_untried = matches / known, untried(chances, min(RAREST, known.min() / 4), known.min())
        if is_untried.any():
            return Overlap(weights, is_untried, True, _coverage(store, ours, ~is_untried, passed=False))
        return Overlap(weights, is_untried, True, _by_logged_chances(store, ours, weights))
    is_untried = untried_by_fit(chances)
    passed = is_untried.mean() <= max(_NEGLIGIBLE, _MOST_UNTRIED * (1 - matches.mean()))
    weights = matches * ~is_untried / np.maximum(chances, RAREST)
    return Overlap(weights, is_untried, False, _coverage(store, ours, ~is_untried, passed=passed))
