"""Asking any policy for its actions, in its own mode: at a file's steps, or in a learned model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.masks import fitted_to
from peerpl.envs.spaces import Array, DictSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.controllers import Controller
from peerpl.offline.predicting import actions_at, observations_at
from peerpl.policies.actor import Actor
from peerpl.policies.memory import act, blank_memory

Policy = Actor | Controller
Acting = Callable[[Array, Array | None], Array]  # from each lane's observation and mask to its action


class Row(np.ndarray):
    """A table's observation, for a user's function. By name, a category gives its word, or None."""

    env: EnvSpec

    def __array_wrap__(self, array: Any, *_: Any) -> Any:
        """What is computed from it is a plain array or number."""
        return np.asarray(array)[()]

    def __deepcopy__(self, _: Any) -> "Row":
        return _as_given(self.env, np.array(self))  # type: ignore[no-any-return]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return np.asarray(self)[key]
        if key not in (names := self.env.names.observations):
            raise KeyError(f"{key}, which is none of the observations: {', '.join(names):.200}")
        value = np.ravel(np.asarray(self))[at := names.index(key)]
        if not (words := self.env.fields[at].values if self.env.fields else ()):
            return value
        return words[int(value)] if value < len(words) else None


def _as_given(env: EnvSpec, stored: Array) -> Any:
    """As an environment would give it."""
    if isinstance(space := env.observation_space, DictSpace):
        return space.split(stored)
    if isinstance(space, DiscreteSpace):
        return int(stored)
    if not env.names.observations:
        return stored
    (row := stored.view(Row)).env = env
    return row


def _rng(policy: Policy, rng: np.random.Generator) -> np.random.Generator | None:
    return rng if policy.mode == "sampled" else None


def begin(policy: Policy, env: EnvSpec, lanes: int, rng: np.random.Generator) -> Acting:
    """For new episodes. A controller may keep state, so it takes one lane alone."""
    if isinstance(policy, Controller):
        policy.reset()
        return lambda seen, masks: policy.act(_as_given(env, seen[0]), None if masks is None else masks[0])[
            None
        ]
    memory, space = blank_memory(policy, lanes), policy.head.space

    def acting(seen: Array, masks: Array | None) -> Array:
        masks = None if masks is None else fitted_to(masks, env.action_space, space)
        return act(policy, memory, seen, _rng(policy, rng), masks)

    return acting


def chosen_at(policy: Policy, store: Store, steps: Array, rng: np.random.Generator | None) -> Array:
    """At ascending `steps`; greedy without `rng`. A controller is shown their episodes from the start."""
    if isinstance(policy, Actor):
        return actions_at(policy, store, steps, rng and _rng(policy, rng))
    shown, actions = store.steps_of(np.unique(store.episodes_of(steps))), []
    is_first = shown == store.starts[store.episodes_of(shown)]
    rows = (row for piece in observations_at(store, shown) for row in piece)
    for step, opens, row in zip(shown.tolist(), is_first.tolist(), rows, strict=True):
        if opens:
            policy.reset()
        actions.append(
            policy.act(_as_given(store.env, row), None if store.masks is None else store.masks[step])
        )
    return np.stack(actions)[shown.searchsorted(steps)]
