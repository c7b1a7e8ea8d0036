"""A trained policy, ready to act."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.errors import PeerPLError
from peerpl.policies.actor import Actor, outputs_of
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.memory import Memory, act, chunks_at
from peerpl.policies.observations import Observation, as_batch, masks_for
from peerpl.runtime.compute import choose_device
from peerpl.runtime.files import StrPath


class Policy:
    """What `load_policy` returns. Both methods take one observation or a batch, as `env` gives them.

    With `action_masks`, which are 1 at each legal action, or an observation's own `action_mask`, both keep to
    those. A policy that was trained with masks needs them.

    Attributes:
        mode: how `predict` acts unless it is told otherwise: sampled or greedy.
        history, chunk: how many observations it sees, and how many actions it predicts at once.
    """

    def __init__(self, actor: Actor, seed: int | None) -> None:
        self.env, self.mode, self.history, self.chunk = actor.env, actor.mode, actor.history, actor.head.chunk
        self._actor, self._rng = actor, np.random.default_rng(seed)

    def _inputs(self, observation: Observation, given: ArrayLike | None) -> tuple[Array, Array | None, bool]:
        batch, single = as_batch(observation, self.env)
        if (masks := masks_for(batch, observation, given, self.env)) is None and self.env.masked:
            raise PeerPLError(
                f"{self.env.name} has illegal actions, so give action_masks, with 1 at each legal one"
            )
        return batch, masks, single

    def probabilities(self, observation: Observation, action_masks: ArrayLike | None = None) -> Array:
        """(..., actions) for Discrete actions, and otherwise (..., dimensions, labels)."""
        if self.history > 1:
            raise PeerPLError("this policy needs earlier observations too, which only predict keeps")
        batch, masks, single = self._inputs(observation, action_masks)
        network, head = self._actor.network, self._actor.head
        outputs = head.by_step(head.restricted(outputs_of(network, batch, network.device), masks))[:, 0]
        probabilities = head.probabilities(outputs).cpu().numpy()
        if isinstance(self.env.action_space, DiscreteSpace):
            probabilities = probabilities[:, 0]
        return probabilities[0] if single else probabilities

    def _memory(self, state: Any, episode_start: Any, lanes: int) -> Memory:
        """A copy of the caller's, so that a state can be used again."""
        starts, blank = (
            np.ravel(False if episode_start is None else episode_start).astype(bool),
            Memory.blank(self._actor, lanes),
        )
        if starts.size not in (1, lanes):
            raise PeerPLError(f"episode_start has {starts.size} entries for {lanes} observations")
        if starts.all():
            return blank
        if state is None:
            raise PeerPLError(
                "this policy remembers earlier steps: give episode_start=True with an episode's first "
                "observation, and after that the state that predict last returned"
            )
        if not isinstance(state, tuple) or [*map(np.shape, state)] != [one.shape for one in blank]:
            raise PeerPLError(f"state is not one that this policy returned for {lanes} observations")
        memory = Memory(*map(np.array, state))
        memory.ages[np.broadcast_to(starts, lanes)] = 0
        return memory

    def predict(
        self,
        observation: Observation,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool | None = None,
        action_masks: ArrayLike | None = None,
    ) -> tuple[Array, Memory | None]:
        """An action for each observation, and the state for the next call, as in stable-baselines3.

        A policy with history or chunks needs `episode_start=True` at the start of an episode, which in a
        batch may be given for each observation, and `state` from then on. For any other, the state is None.
        """
        (batch, masks, single), actor = self._inputs(observation, action_masks), self._actor
        rng = None if (self.mode == "greedy" if deterministic is None else deterministic) else self._rng
        if self.history == self.chunk == 1:
            memory, actions = None, chunks_at(actor, batch, rng, masks)[:, 0]
        else:
            memory = self._memory(state, episode_start, len(batch))
            actions = act(actor, memory, batch, rng, masks)
        return actions[0, ...] if single else actions, memory


def load_policy(path: StrPath, *, device: str = "cpu", seed: int | None = None) -> Policy:
    """Load a checkpoint. `seed` fixes the actions that `predict` samples."""
    actor = Actor.of(load_checkpoint(Path(path)))
    return Policy(actor.to(choose_device(device, actor.env)), seed)
