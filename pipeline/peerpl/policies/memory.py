"""What a policy with history or chunks carries from one step of an episode to the next."""

from typing import NamedTuple

import numpy as np
import torch

from peerpl.envs.spaces import Array
from peerpl.policies.actor import Actor, outputs_of


class Memory(NamedTuple):
    """For episodes that run side by side, each in a lane.

    Attributes:
        observations: (lanes, history, ...), oldest first. An episode's first stands in for those before it.
        actions: (lanes, replan, ...), the part of the latest chunk that is played.
        ages: the steps that each has taken. Setting one to 0 starts a new episode in its lane.
    """

    observations: Array
    actions: Array
    ages: Array

    @classmethod
    def blank(cls, actor: Actor, lanes: int) -> "Memory":
        seen, done = actor.env.observation_space, actor.head.space
        return cls(
            np.full((lanes, actor.history, *seen.shape), getattr(seen, "start", 0), seen.dtype),
            np.zeros((lanes, actor.head.replan, *done.shape), done.dtype),
            np.zeros(lanes, np.int64),
        )

    def see(self, lanes: Array, observations: Array, *, masked: bool = False) -> Array:
        """Take in these lanes' observations. Gives the lanes that need a new chunk.

        Under masks all do, as an action that was planned earlier may no longer be legal.
        """
        if self.observations.shape[1] > 1:
            self.observations[lanes, :-1] = self.observations[lanes, 1:]
            is_new = self.ages[lanes] == 0
            self.observations[lanes[is_new]] = observations[is_new, None]
        self.observations[lanes, -1] = observations
        return lanes if masked else np.asarray(lanes[self.ages[lanes] % self.actions.shape[1] == 0])

    def queue(self, lanes: Array, chunks: Array) -> None:
        """Each chunk starts at its lane's next step."""
        if (length := self.actions.shape[1]) == 1:
            self.actions[lanes] = chunks[:, :1]
        else:
            slots = (self.ages[lanes, None] + np.arange(length)) % length
            self.actions[lanes[:, None], slots] = chunks[:, :length]

    def take(self, lanes: Array) -> Array:
        """These lanes' next actions."""
        actions: Array = self.actions[lanes, self.ages[lanes] % self.actions.shape[1]]
        self.ages[lanes] += 1
        return actions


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
    lanes = np.arange(len(observations))
    if (due := memory.see(lanes, observations, masked=masks is not None)).size:
        memory.queue(due, chunks_at(actor, memory.observations[due], rng, masks))
    return memory.take(lanes)
