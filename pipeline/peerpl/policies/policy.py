"""A trained policy, ready to act."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from peerpl.envs.spaces import Array, fault_in
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.objectives.sampling import sample
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.networks import Network
from peerpl.runtime.compute import choose_device
from peerpl.runtime.files import StrPath


def action_probabilities(network: Network, observations: Array) -> Array:
    """(n, actions) float64, for a batch of observations that have been checked."""
    with torch.inference_mode():
        outputs = network.logits(torch.from_numpy(observations).to(network.device)).cpu().double().numpy()
    if not np.isfinite(outputs).all():
        raise PeerPLError("the policy's outputs are NaN or infinite: its weights or its inputs are too large")
    return network.exploration.probabilities(outputs)


class Policy:
    """What `load_policy` returns. Both methods take one observation or a batch, as `env` gives them."""

    def __init__(self, env: EnvSpec, network: Network, seed: int | None) -> None:
        self.env = env
        self._network = network
        self._rng = np.random.default_rng(seed)

    def probabilities(self, observation: ArrayLike) -> Array:
        """The probability of each action, along the last axis."""
        space = self.env.observation_space
        array = np.array(observation, order="C")
        single = array.shape == space.shape
        if not single and array.shape[1:] != space.shape:
            raise PeerPLError(
                f"an observation of {self.env.id} has the shape {space.shape}, not {array.shape}"
            )
        if fault := fault_in(array, space):
            raise PeerPLError(f"the observation holds {fault}")
        probabilities = action_probabilities(self._network, array[None] if single else array)
        return probabilities[0] if single else probabilities

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Array, None]:
        """An action for each observation, with stable-baselines3's signature."""
        probabilities = self.probabilities(observation)
        rows = np.atleast_2d(probabilities)
        actions = rows.argmax(axis=1) if deterministic else sample(rows, self._rng.random(len(rows)))
        return (actions + self.env.action_space.start).reshape(probabilities.shape[:-1]), None


def load_policy(path: StrPath, *, device: str = "cpu", seed: int | None = None) -> Policy:
    """Load a checkpoint. `seed` fixes the actions that `predict` samples."""
    header, network = load_checkpoint(Path(path))
    return Policy(header.env, network.to(choose_device(device, images=header.env.has_images)), seed)
