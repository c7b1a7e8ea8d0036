"""Asking a policy what it would have done at a sample of another's steps."""

import math
from collections.abc import Iterable

import numpy as np

from peerpl.demos.reader import DemosReader
from peerpl.envs.masks import fitted_to, masks_in, stacked
from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.differences import Differences, Trace, differences_of
from peerpl.policies.actor import Actor
from peerpl.policies.memory import chunks_at
from peerpl.runtime.compute import computing
from peerpl.runtime.settings import Runtime

_VECTORS, _IMAGES, _MOST_BYTES = 4000, 128, 2**26
_FEWEST_EPISODES, _MOST_EPISODES, _LARGEST_EPISODE = 4, 200, 2**28


def _budget(env: EnvSpec) -> int:
    return min(_IMAGES if env.has_images else _VECTORS, max(1, _MOST_BYTES // env.observation_bytes))


def _shadow(actor: Actor, env: EnvSpec, traces: Iterable[Trace], total: int, runtime: Runtime) -> Differences:
    """Of the traces' `total` steps, some at random, since even steps could keep meeting one weekday."""
    share, windows, theirs = min(1, _budget(env) / total), [], []
    rng, legal = np.random.default_rng(0), list[Array | None]()
    for trace in traces:
        length = min(len(trace.observations), len(trace.actions))
        steps = rng.choice(length, math.ceil(share * length), replace=False)
        windows.append(trace.observations[np.maximum(steps[:, None] + np.arange(1 - actor.history, 1), 0)])
        theirs.append(trace.actions[steps])
        legal += [None] * len(steps) if trace.masks is None else list(trace.masks[steps])
    seen = np.concatenate(windows)
    latest, masks = np.ascontiguousarray(seen[:, -1]), stacked(legal)
    masks = masks_in(latest, env) if masks is None else fitted_to(masks, env.action_space, actor.head.space)
    with computing(runtime, env) as compute:
        ours = chunks_at(actor.to(compute.device), seen if actor.history > 1 else latest, None, masks)[:, 0]
    fields = latest[:, None] if isinstance(env.observation_space, DiscreteSpace) else env.state(latest)
    return differences_of(env, fields, ours, np.concatenate(theirs))


def differences_at(actor: Actor, env: EnvSpec, traces: list[Trace], runtime: Runtime) -> Differences:
    return _shadow(actor, env, traces, sum(len(trace.observations) for trace in traces), runtime)


def differences_from_log(actor: Actor, log: DemosReader, runtime: Runtime) -> Differences | None:
    """None if its episodes are too large to be read for this."""
    length = log.steps / len(log)
    if length * log.env.stored_bytes > _LARGEST_EPISODE:
        return None
    count = int(np.clip(4 * _budget(log.env) / length, _FEWEST_EPISODES, _MOST_EPISODES))
    chosen = np.sort(np.random.default_rng(0).permutation(len(log))[:count]).tolist()
    traces = (Trace(one.observations, one.actions, one.action_masks) for one in map(log.__getitem__, chosen))
    return _shadow(actor, log.env, traces, math.ceil(length * len(chosen)), runtime)
