"""Anything that episodes are played with: one of our checkpoints, or an outside expert."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Mode, Training
from peerpl.policies.heads import CategoricalHead, GaussianHead
from peerpl.policies.networks import Network


class ActorNetwork(Protocol):
    @property
    def device(self) -> torch.device: ...
    def logits(self, observations: torch.Tensor) -> torch.Tensor: ...
    def to(self, device: torch.device, /) -> Any: ...


def outputs_of(network: ActorNetwork, observations: Array) -> Array:
    """As float64, for a batch of observations that have been checked."""
    with torch.inference_mode():
        outputs = network.logits(torch.from_numpy(observations).to(network.device)).cpu().double().numpy()
    if not np.isfinite(outputs).all():
        raise PeerPLError("the policy's outputs are NaN or infinite: its weights or its inputs are too large")
    return outputs


@dataclass(frozen=True, eq=False)
class Actor:
    """`env` is what it was trained for, and `training` how, where that is known."""

    env: EnvSpec
    network: ActorNetwork
    head: CategoricalHead | GaussianHead
    training: Training | None = None
    mode: Mode = "sampled"

    @classmethod
    def of(cls, network: Network) -> "Actor":
        return cls(network.env, network, network.head)

    @classmethod
    def load(cls, path: Path) -> "Actor":
        header, network = load_checkpoint(path)
        return cls(header.env, network, network.head, header.training, header.mode)
