"""A trained policy, ready to act, whatever runs its network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from peerpl_serve.errors import PeerPLError
from peerpl_serve.familiar import Familiar
from peerpl_serve.fields import Array
from peerpl_serve.masks import masks_for
from peerpl_serve.memory import Memory
from peerpl_serve.observations import as_batch
from peerpl_serve.records import with_plain_records
from peerpl_serve.spec import Spec

Observation = ArrayLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]


class Policy(ABC):
    """Its methods take one observation or a batch, as the environment gives them or the log had them.

    With `action_masks`, which are 1 at each legal action, or an observation's own `action_mask`, they keep to
    those. A policy that was trained with masks needs them.

    Attributes:
        mode: how `predict` acts unless it is told otherwise: sampled or greedy.
        history, chunk: how many observations it sees, and how many actions it predicts at once.
        ranges: the least and the greatest value of each number in training, by name, if those are known.
        fps: the steps in a second of its demonstrations, if they said.
    """

    def __init__(
        self,
        spec: Spec,
        *,
        mode: str,
        history: int,
        chunk: int,
        replan: int,
        action_dtype: str,
        ranges: Mapping[str, Sequence[float]],
        seed: int | None,
    ) -> None:
        self.spec, self.mode, self.history, self.chunk = spec, mode, history, chunk
        self.ranges, self.fps = ranges, spec.fps
        self._replan, self._action_dtype = replan, action_dtype
        self._familiar, self._rng = Familiar(spec, ranges), np.random.default_rng(seed)

    @abstractmethod
    def chunks_at(self, histories: Array, draws: Array | None, masks: Array | None) -> Array:
        """(n, chunk, ...) actions for checked (n, history, ...) observations.

        They are greedy without (n, chunk * dimensions) uniform `draws`.
        """

    @abstractmethod
    def probabilities_at(self, histories: Array, masks: Array | None) -> Array:
        """Of the next action, in the shape that `probabilities` gives."""

    def _inputs(self, observation: Observation, given: ArrayLike | None) -> tuple[Array, Array | None, bool]:
        observation = with_plain_records(observation, self.spec)
        batch, single = as_batch(observation, self.spec)
        masks = masks_for(batch, observation, given, self.spec)
        self._familiar.warn(batch, stacklevel=3)
        return batch, masks, single

    def _blank(self, lanes: int) -> Memory:
        return Memory(
            np.zeros((lanes, self.history, *self.spec.shape), self.spec.dtype),
            np.zeros((lanes, self._replan, *self.spec.actions.shape), self._action_dtype),
            np.zeros(lanes, np.int64),
        )

    def _memory(self, state: Any, episode_start: Any, lanes: int) -> Memory:
        """A copy of the caller's, so that a state can be used again."""
        starts = np.ravel(False if episode_start is None else episode_start).astype(bool)
        if starts.size not in (1, lanes):
            raise PeerPLError(f"episode_start has {starts.size} entries for {lanes} observations")
        blank = self._blank(lanes)
        if starts.all():
            return blank
        if state is None:
            raise PeerPLError(
                "this policy remembers earlier steps: give episode_start=True with an episode's first "
                "observation, and after that the state that predict last returned"
            )
        shapes = [getattr(one, "shape", None) for one in state] if isinstance(state, tuple) else None
        if shapes != [one.shape for one in blank]:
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
        batch, masks, single = self._inputs(observation, action_masks)
        is_greedy = self.mode == "greedy" if deterministic is None else deterministic

        def plan(histories: Array) -> Array:
            size = len(histories), self.chunk * math.prod(self.spec.actions.shape)
            return self.chunks_at(histories, None if is_greedy else self._rng.random(size), masks)

        memory = None
        if self.history > 1 or self.chunk > 1:
            memory = self._memory(state, episode_start, len(batch))
            actions = memory.step(batch, plan, masked=masks is not None)
        else:
            actions = (plan(batch[:, None]) if len(batch) else self._blank(0).actions)[:, 0]
        return actions[0, ...] if single else actions, memory

    def probabilities(self, observation: Observation, action_masks: ArrayLike | None = None) -> Array:
        """(..., actions) for Discrete actions, and otherwise (..., dimensions, labels)."""
        if self.history > 1:
            raise PeerPLError("this policy needs earlier observations too, which only predict keeps")
        batch, masks, single = self._inputs(observation, action_masks)
        if not len(batch):
            raise PeerPLError("the batch holds no observation")
        probabilities = self.probabilities_at(batch[:, None], masks)
        return probabilities[0] if single else probabilities

    def unfamiliar(self, observation: Observation) -> dict[str, str] | list[dict[str, str]]:
        """Each field that is outside what training saw, with the reason. A batch gets a list of those."""
        batch, single = as_batch(with_plain_records(observation, self.spec), self.spec)
        found = self._familiar.findings(batch)
        return found[0] if single else found

    def named(self, action: ArrayLike) -> dict[str, Any] | list[dict[str, Any]]:
        """What `predict` gave, by the log's names and in its words. A batch gets a list of those."""
        if isinstance(action, tuple) and action and isinstance(action[-1], Memory | None):
            raise PeerPLError("predict gives an action and a state, and named takes the action alone")
        values, ours = np.asarray(action), self.spec.actions
        if ours.shape not in (values.shape, values.shape[1:]):
            raise PeerPLError(f"an action has the shape {ours.shape}, not {values.shape}")
        found = [
            {name: words.get(one, one) for name, words, one in zip(ours.names, ours.words, row, strict=True)}
            for row in values.reshape(-1, len(ours.names)).tolist()
        ]
        return found[0] if values.shape == ours.shape else found
