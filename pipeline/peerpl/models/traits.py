"""What regressions of a log's steps say about it: whether its past matters, and whether it explores."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from peerpl.demos.sampler import window
from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.models.boosting import boosted
from peerpl.models.regression import Features, Ridge
from peerpl.models.tables import Encoding, actions_of, states_at

# On fewer steps a better fit may be luck. The upper limits keep these probes quick beside the training.
_FEWEST_STEPS, _MOST_STEPS, _MOST_INPUTS = 200, 6000, 150
_GROUPS = 4  # of consecutive steps, held out together because neighbouring steps are alike
_LEAST_GAIN = 0.05  # of the variance of the actions, or of one column's change
# Of an action's variance. Even of a rule with no chance in it, the better of two fits misses a little.
_LEAST_UNEXPLAINED = 0.01


class _Steps(NamedTuple):
    """Inputs for a sample of steps: each one's state and action, and their neighbours'."""

    before: Array
    now: Array
    after: Array
    done_before: Array
    done: Array


def _sample(store: Store) -> _Steps | None:
    every = np.arange(len(store.rewards))
    steps = spread(every[(window(store, every, -1, 0)[:, 0] < every) & ~store.is_last(every)], _MOST_STEPS)
    if len(steps) < _FEWEST_STEPS or store.env.state_size > _MOST_INPUTS:
        return None
    see, do = Encoding(states_at(store, steps)), Encoding(actions_of(store, store.taken[steps]))
    return _Steps(
        *(see(states_at(store, steps + ahead).values) for ahead in (-1, 0, 1)),
        *(do(actions_of(store, store.taken[steps + ahead]).values) for ahead in (-1, 0)),
    )


def _unexplained(targets: Array, states: Array, actions: Array, others: Array) -> Array:
    """The share of each target's variance that a regression misses, on steps that it has not seen."""
    targets = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-9)
    features = Features(states.shape[1], actions.shape[1], others.shape[1], np.random.default_rng(0))
    groups = np.arange(len(targets)) * _GROUPS // len(targets)
    with threadpool_limits(1):
        errors = Ridge(features(states, actions, others), targets, groups, features.linear).errors
    return np.asarray(errors / len(targets))


def _past_tells_more(steps: _Steps) -> bool:
    """Than the present, of the action or of the next state. A policy may then gain from history."""
    now, past = steps.now, steps.now - steps.before
    of_actions, of_states = (
        _unexplained(targets, now, known, 0 * past) - _unexplained(targets, now, known, past)
        for known, targets in ((steps.done[:, :0], steps.done), (steps.done, steps.after - now))
    )
    return bool(max(of_actions.mean(), of_states.max()) > _LEAST_GAIN)


def _explores(steps: _Steps) -> bool:
    """Whether any action is more than a rule of the state and the step before. Only that shows its effect."""
    past = np.hstack([steps.now - steps.before, steps.done_before])
    inputs, is_held = np.hstack([steps.now, past]), np.arange(len(past)) * _GROUPS // len(past) == 1
    for action, missed in zip(
        steps.done.T, _unexplained(steps.done, steps.now, past[:, :0], past), strict=True
    ):
        if missed > _LEAST_UNEXPLAINED:  # but a rule may have a jump, which only trees can fit
            with threadpool_limits(1):
                guesses = boosted(inputs[~is_held], action[~is_held]).predict(inputs[is_held])
            if np.square(guesses - action[is_held]).mean() > _LEAST_UNEXPLAINED * action.var():
                return True
    return False


def modelled_traits(store: Store, *, is_plant: bool) -> set[str]:
    """Only a plant's exploration matters to a plan, and trees take a while to find it."""
    if (steps := _sample(store)) is None:
        return set()
    found = {"memory": _past_tells_more(steps), "exploration": is_plant and _explores(steps)}
    return {name for name, holds in found.items() if holds}
