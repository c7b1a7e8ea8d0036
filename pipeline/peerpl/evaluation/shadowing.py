"""Asking a policy what it would have done at another's steps."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from peerpl.demos.reader import DemosReader
from peerpl.envs.masks import fitted_to, masks_in, stacked
from peerpl.envs.spaces import Array, BoxSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.controllers import Controller
from peerpl.evaluation.differences import Differences, Shares, Trace, differences_of, mix_of
from peerpl.policies.actor import Actor, outputs_of
from peerpl.policies.header import Mode
from peerpl.policies.memory import chunks_at
from peerpl.runtime.compute import computing
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime

_VECTORS, _IMAGES, _MOST_BYTES = 4000, 128, 2**26  # at a time, and to find where two policies differ
_STEPS_FOR_SHARES = 200_000  # which leaves them right to the digit that is shown
_FEWEST_EPISODES, _LARGEST_EPISODE = 4, 2**28


class _Steps(NamedTuple):
    """`seen` has each one's history, and `actions` are the other's."""

    seen: Array
    actions: Array
    masks: Array | None

    def at(self, rows: Array | slice) -> "_Steps":
        return _Steps(self.seen[rows], self.actions[rows], None if self.masks is None else self.masks[rows])

    def inputs(self) -> Array:
        return self.seen if self.seen.shape[1] > 1 else np.ascontiguousarray(self.seen[:, 0])


def _budget(env: EnvSpec, vectors: int = _VECTORS) -> int:
    return min(_IMAGES if env.has_images else vectors, max(1, _MOST_BYTES // env.observation_bytes))


def _sample(actor: Actor, env: EnvSpec, traces: Iterable[Trace], share: float) -> _Steps:
    """At random, since even steps could keep meeting one weekday."""
    rng, windows, theirs, legal = np.random.default_rng(0), [], [], list[Array | None]()
    for trace in traces:
        length = min(len(trace.observations), len(trace.actions))
        steps = np.arange(length) if share >= 1 else rng.choice(length, math.ceil(share * length), False)
        windows.append(trace.observations[np.maximum(steps[:, None] + np.arange(1 - actor.history, 1), 0)])
        theirs.append(trace.actions[steps])
        legal += [None] * len(steps) if trace.masks is None else list(trace.masks[steps])
    seen = np.concatenate(windows)
    if (masks := stacked(legal)) is None:
        masks = masks_in(np.ascontiguousarray(seen[:, -1]), env)
    else:
        masks = fitted_to(masks, env.action_space, actor.head.space)
    return _Steps(seen, np.concatenate(theirs), masks)


def shown_mode(policy: Actor | Controller) -> Mode:
    """In which its actions are set beside another's: greedy, unless it is a flow that is served sampled.

    A flow's greedy action is not its likeliest, and may lie between two ways that the log took.
    """
    return policy.mode if isinstance(policy, Actor) and policy.head.usual_mode == "sampled" else "greedy"


def draws_for(mode: Mode) -> np.random.Generator | None:
    return np.random.default_rng(0) if mode == "sampled" else None


def _differences(actor: Actor, env: EnvSpec, steps: _Steps) -> Differences:
    steps = steps.at(np.random.default_rng(0).permutation(len(steps.seen))[:_VECTORS])
    mode, latest = shown_mode(actor), steps.seen[:, -1].copy()
    ours = chunks_at(actor, steps.inputs(), draws_for(mode), steps.masks)[:, 0]
    fields = latest[:, None] if isinstance(env.observation_space, DiscreteSpace) else env.state(latest)
    return differences_of(env, fields, ours, steps.actions).model_copy(update={"asked_mode": mode})


def _conduct(actor: Actor, steps: _Steps) -> Array | Shares:
    """Its actions in its own mode. Where it samples choices, their chances, which have no luck in them."""
    head, count = actor.head, len(steps.seen)
    pieces = (steps.at(slice(first, first + _VECTORS)) for first in range(0, count, _VECTORS))
    if actor.mode == "greedy" or not head.coding or isinstance(head.space, BoxSpace):
        rng = draws_for(actor.mode)
        return np.concatenate([chunks_at(actor, one.inputs(), rng, one.masks)[:, 0] for one in pieces])
    chances: Array = np.zeros(())
    for one in pieces:
        outputs = head.restricted(outputs_of(actor.network, one.inputs(), actor.network.device), one.masks)
        chances = chances + head.probabilities(head.by_step(outputs)[:, 0]).sum(0).cpu().numpy() / count
    by_dimension = zip(head.coding.values, chances.tolist(), strict=True)
    return [dict(zip(values.tolist(), own, strict=False)) for values, own in by_dimension]


def differences_at(actor: Actor, env: EnvSpec, traces: list[Trace], runtime: Runtime) -> Differences:
    steps = _sample(actor, env, traces, _budget(env) / sum(len(trace.observations) for trace in traces))
    with computing(runtime, env) as compute:
        return _differences(actor.to(compute.device), env, steps)


def differences_from_log(actor: Actor, log: DemosReader, runtime: Runtime) -> Differences | None:
    """None if its episodes are too large to be read for this."""
    env, length = log.env, log.steps / len(log)
    if length * env.stored_bytes > _LARGEST_EPISODE:
        return None
    is_slow = not actor.head.coding and actor.head.is_random  # a flow, which integrates for each action
    budget = _budget(env) if is_slow else _budget(env, _STEPS_FOR_SHARES // actor.history)
    count = max(math.ceil(max(budget, 4 * _budget(env)) / length), _FEWEST_EPISODES)
    chosen = np.sort(np.random.default_rng(0).permutation(len(log))[:count]).tolist()
    traces = (Trace(one.observations, one.actions, one.action_masks) for one in map(log.__getitem__, chosen))
    steps = _sample(actor, env, traces, budget / (length * len(chosen)))
    logged = given(log.column("actions"))
    with computing(runtime, env) as compute:
        mix = mix_of(env, _conduct(actor.to(compute.device), steps), logged)
        return _differences(actor, env, steps).model_copy(update={"mix": mix, "mode": actor.mode})
