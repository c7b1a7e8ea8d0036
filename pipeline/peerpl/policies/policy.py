"""A trained policy, ready to act."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.policies.actor import outputs_of
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Mode
from peerpl.policies.networks import Network
from peerpl.policies.observations import Observation, as_batch
from peerpl.runtime.compute import choose_device
from peerpl.runtime.files import StrPath


class Policy:
    """What `load_policy` returns. Both methods take one observation or a batch, as `env` gives them.

    Attributes:
        mode: how `predict` acts unless it is told otherwise: sampled or greedy.
    """

    def __init__(self, network: Network, mode: Mode, seed: int | None) -> None:
        self.env, self.mode = network.env, mode
        self._network = network
        self._head = network.head
        self._rng = np.random.default_rng(seed)

    def _outputs(self, observation: Observation) -> tuple[torch.Tensor, bool]:
        """The network's outputs as a batch, and whether that was a single observation."""
        batch, single = as_batch(observation, self.env)
        return outputs_of(self._network, batch, self._network.device), single

    def probabilities(self, observation: Observation) -> Array:
        """(..., actions) for Discrete actions, and otherwise (..., dimensions, labels)."""
        outputs, single = self._outputs(observation)
        probabilities = self._head.probabilities(outputs).cpu().numpy()
        if isinstance(self.env.action_space, DiscreteSpace):
            probabilities = probabilities[:, 0]
        return probabilities[0] if single else probabilities

    def predict(
        self,
        observation: Observation,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool | None = None,
    ) -> tuple[Array, None]:
        """An action for each observation, with stable-baselines3's signature."""
        outputs, single = self._outputs(observation)
        if self.mode == "greedy" if deterministic is None else deterministic:
            values = self._head.mode(outputs)
        else:
            draws = torch.from_numpy(self._rng.random((len(outputs), self._head.dimensions)))
            values = self._head.sample(outputs, draws.to(outputs.device))
        actions = self._head.as_actions(values)
        return actions[0, ...] if single else actions, None


def load_policy(path: StrPath, *, device: str = "cpu", seed: int | None = None) -> Policy:
    """Load a checkpoint. `seed` fixes the actions that `predict` samples."""
    header, network = load_checkpoint(Path(path))
    return Policy(network.to(choose_device(device, header.env)), header.mode, seed)
