"""A replay memory for each member of a population."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.offline.snapshot import State

MAX_REPLAY_BYTES = 4 * 2**30


class Minibatch(NamedTuple):
    """Inputs and masks are (members, width, batch), the rest (members, batch). `going` is 0 if terminal."""

    inputs: Tensor
    next_inputs: Tensor
    actions: Tensor
    rewards: Tensor
    going: Tensor
    next_masks: Tensor | None


class Replay:
    """Rings that fill in step. A transition is one row, so drawing it touches memory once."""

    def __init__(
        self, members: int, capacity: int, features: int, device: torch.device, flags: int = 0
    ) -> None:
        """`flags` is the size of a mask, if transitions have one."""
        shape = (members, capacity, 2 * features + flags + 3)
        if (size := 4 * members * capacity * shape[2]) > MAX_REPLAY_BYTES:
            raise PeerPLError(
                f"the replay memories would take {size / 2**30:,.1f} GiB, past the limit of "
                f"{MAX_REPLAY_BYTES // 2**30}; lower buffer_size or seeds"
            )
        self._rows = np.zeros(shape, np.float32)
        self._added = np.zeros(1, np.int64)
        self._first_rows = capacity * np.arange(members)[:, None]
        self._capacity, self._features, self._device = capacity, features, device

    def state(self) -> State:
        return {"replay.rows": self._rows, "replay.added": self._added}

    def add(self, inputs: Array, next_inputs: Array, actions: Array, rewards: Array, terminal: Array) -> None:
        """`rewards` is (members, n), and the rest (members or 1, n, ...). Any masks end `next_inputs`."""
        slots, features = (self._added + np.arange(rewards.shape[1])) % self._capacity, self._features
        self._rows[:, slots, :features] = inputs
        self._rows[:, slots, features:-3] = next_inputs
        for column, values in enumerate((actions, rewards, ~terminal), start=-3):
            self._rows[:, slots, column] = values
        self._added += len(slots)

    def _chosen(self, draws: Array) -> Array:
        slots = (draws * min(self._added[0], self._capacity)).astype(np.int64)
        return self._rows.reshape(-1, self._rows.shape[2]).take(self._first_rows + slots, axis=0)

    def minibatch(self, draws: Array) -> Minibatch:
        """The transitions on which (members, batch) uniform draws fall."""
        rows = torch.from_numpy(self._chosen(draws)).to(self._device).transpose(1, 2).contiguous()
        size = self._features
        masks = rows[:, 2 * size : -3] != 0 if rows.shape[1] > 2 * size + 3 else None
        return Minibatch(
            rows[:, :size], rows[:, size : 2 * size], rows[:, -3].long(), rows[:, -2], rows[:, -1], masks
        )

    def rewards(self, draws: Array) -> Tensor:
        return torch.from_numpy(self._chosen(draws)[:, :, -2]).to(self._device)
