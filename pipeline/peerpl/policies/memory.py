"""Stepping an actor through episodes, with its history and its chunks."""

import numpy as np
import torch

from peerpl.envs.spaces import Array
from peerpl.policies.actor import Actor, outputs_of
from peerpl_serve.memory import Memory


def blank_memory(actor: Actor, lanes: int) -> Memory:
    seen, done = actor.env.observation_space, actor.head.space
    return Memory(
        np.full((lanes, actor.history, *seen.shape), getattr(seen, "start", 0), seen.dtype),
        np.zeros((lanes, actor.head.replan, *done.shape), done.dtype),
        np.zeros(lanes, np.int64),
    )


def chunks_of(actor: Actor, outputs: torch.Tensor, draws: Array | None) -> Array:
    """(n, chunk, ...) actions. They are greedy without (n, chunk * dimensions) uniform `draws`."""
    head = actor.head
    with torch.inference_mode():
        values = head.plan(outputs, None if draws is None else torch.from_numpy(draws).to(outputs.device))
    return head.as_actions(values).reshape(len(outputs), head.chunk, *head.space.shape)


def chunks_at(
    actor: Actor, observations: Array, rng: np.random.Generator | None, masks: Array | None = None
) -> Array:
    """As `chunks_of`, from observations with their history. Without `rng`, the actions are greedy."""
    outputs, head = outputs_of(actor.network, observations, actor.network.device), actor.head
    draws = None if rng is None else rng.random((len(outputs), head.chunk * head.dimensions))
    return chunks_of(actor, head.restricted(outputs, masks), draws)


def act(
    actor: Actor,
    memory: Memory,
    observations: Array,
    rng: np.random.Generator | None,
    masks: Array | None = None,
) -> Array:
    """One step in every lane of `memory`, which is updated."""
    return memory.step(observations, lambda due: chunks_at(actor, due, rng, masks), masked=masks is not None)
