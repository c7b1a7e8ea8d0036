"""Anything that episodes are played with: one of our checkpoints, or an outside expert."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.checkpoint import Checkpoint
from peerpl.policies.header import Mode, Training
from peerpl.policies.heads import Head


class ActorNetwork(Protocol):
    @property
    def device(self) -> torch.device: ...

    def __call__(self, observations: torch.Tensor, /) -> torch.Tensor: ...

    def to(self, device: torch.device, /) -> Any: ...


def outputs_of(
    network: Callable[[torch.Tensor], torch.Tensor], observations: Array, device: torch.device
) -> torch.Tensor:
    """As float64, for observations that have been checked."""
    with torch.inference_mode():
        outputs = network(torch.from_numpy(observations).to(device)).double()
    if not math.isfinite(outputs.sum()):
        raise PeerPLError("the policy's outputs are NaN or infinite: its weights or its inputs are too large")
    return outputs


@dataclass(frozen=True, eq=False)
class Actor:
    """`env` is what it was trained for, and `training` how. `policies.memory` steps one through episodes."""

    env: EnvSpec
    network: ActorNetwork
    head: Head
    training: Training
    mode: Mode
    history: int = 1

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Actor":
        header, network = checkpoint
        return cls(
            header.env, network, network.head, header.training, header.mode, header.architecture.history
        )

    def to(self, device: torch.device) -> "Actor":
        self.network.to(device)
        self.head.to(device)
        return self
