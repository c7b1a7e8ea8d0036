"""`reward-model`, for separate decisions: clone the best action among those that the log has tried."""

from weakref import WeakKeyDictionary

import numpy as np
from threadpoolctl import threadpool_limits

from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.masks import are_legal
from peerpl.envs.spaces import Array
from peerpl.models.chances import fitted_chances, untried_by_fit
from peerpl.models.rewards import RewardModel
from peerpl.models.tables import Encoding, actions_of, states_at

_MOST_FITTED, _PIECE = 100_000, 8192
_LEAST_GAIN = 0.01  # standard deviations of the reward, for which it is worth leaving the log's action
_fitted: WeakKeyDictionary[Store, dict[bytes, RewardModel]] = WeakKeyDictionary()


def reward_model(store: Store, steps: Array) -> RewardModel:
    """All the seeds of a run, and its scorer, share one."""
    known, rows = _fitted.setdefault(store, {}), spread(steps, _MOST_FITTED)
    if (key := rows.tobytes()) not in known:
        tables = states_at(store, rows), actions_of(store, store.taken[rows])
        known[key] = RewardModel(*tables, store.rewards[rows].astype(float), np.random.default_rng(0))
    return known[key]


def _best(store: Store, model: RewardModel, steps: Array) -> Array:
    states, logged = states_at(store, steps).values, actions_of(store, store.actions[steps]).values
    options = np.concatenate([logged[:, None], model.habits.options(states)], axis=1)
    options = options if store.actions.dtype.kind == "f" else options.round()
    worth = np.stack([model(states, one) for one in options.swapaxes(0, 1)], axis=1)
    options = options.astype(store.actions.dtype).reshape(*worth.shape, *store.actions.shape[1:])
    if (masks := store.masks_at(steps)) is not None:
        for number in range(1, worth.shape[1]):
            worth[~are_legal(options[:, number], masks, store.env.action_space), number] = -np.inf
    if store.propensities is not None:  # where the logger was certain, nothing else was ever tried
        worth[store.propensities[steps] >= 1, 1:] = -np.inf
    worth[:, 0] += _LEAST_GAIN * model.spread
    return np.asarray(options[np.arange(len(steps)), worth.argmax(axis=1)])


def _is_untried(store: Store, steps: Array, actions: Array) -> Array:
    """Near the edge of a fixed rule, the choices of both sides look as if they had been tried."""
    ours = actions_of(store, actions)
    if store.propensities is not None or not ours.is_category.any():
        return np.zeros(len(steps), bool)
    matches = (ours.values == actions_of(store, store.actions[steps]).values)[:, ours.is_category].all(axis=1)
    inputs = np.hstack([Encoding(one)(one.values) for one in (states_at(store, steps), ours)])
    return untried_by_fit(fitted_chances(inputs, matches, steps))


def best_actions(store: Store, steps: Array) -> Array:
    """The file's actions, with those of `steps` replaced wherever a model of them knows a better one."""
    actions = store.actions.copy()
    with threadpool_limits(1):  # so that no label depends on the number of cores
        model = reward_model(store, steps)
        if not model.sees_an_effect():
            return actions
        for own in np.split(steps, range(_PIECE, len(steps), _PIECE)):
            actions[own] = _best(store, model, own)
        for own in np.array_split(steps, -(-len(steps) // _MOST_FITTED)):
            untried = own[_is_untried(store, own, actions[own])]
            actions[untried] = store.actions[untried]
    return actions
