"""A trained policy, ready to act."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from peerpl.envs.spaces import Array, DictSpace, fault_in
from peerpl.errors import PeerPLError
from peerpl.policies.actor import outputs_of
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.networks import Network
from peerpl.runtime.compute import choose_device
from peerpl.runtime.files import StrPath

Observation = ArrayLike | Mapping[str, Any]


class Policy:
    """What `load_policy` returns. Both methods take one observation or a batch, as `env` gives them."""

    def __init__(self, network: Network, seed: int | None) -> None:
        self.env = network.env
        self._network = network
        self._head = network.head
        self._rng = np.random.default_rng(seed)

    def _outputs(self, observation: Observation) -> tuple[Array, bool]:
        """The network's outputs as a batch, and whether that was a single observation."""
        space = self.env.observation_space
        if isinstance(observation, Mapping):
            if not isinstance(space, DictSpace):
                raise PeerPLError(f"an observation of {self.env.name} is {space}, not a dictionary")
            observation = space.join(observation)
        array = np.array(observation, order="C")
        single = array.shape == space.shape
        if not single and array.shape[1:] != space.shape:
            raise PeerPLError(
                f"an observation of {self.env.name} has the shape {space.shape}, not {array.shape}"
            )
        if fault := fault_in(array, space):
            raise PeerPLError(f"the observation holds {fault}")
        return outputs_of(self._network, array[None] if single else array), single

    def probabilities(self, observation: Observation) -> Array:
        """(..., actions) for Discrete actions, and otherwise (..., dimensions, labels)."""
        outputs, single = self._outputs(observation)
        probabilities = self._head.probabilities(outputs)
        if not self._head.coding.label_shape:
            probabilities = probabilities[:, 0]
        return probabilities[0] if single else probabilities

    def predict(
        self,
        observation: Observation,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Array, None]:
        """An action for each observation, with stable-baselines3's signature."""
        outputs, single = self._outputs(observation)
        shape = (len(outputs), 1, self._head.dimensions)
        draws = np.zeros(shape) if deterministic else self._rng.random(shape)
        actions = self._head.choose(outputs, draws, deterministic).clean
        return actions.reshape(actions.shape[single:]), None


def load_policy(path: StrPath, *, device: str = "cpu", seed: int | None = None) -> Policy:
    """Load a checkpoint. `seed` fixes the actions that `predict` samples."""
    header, network = load_checkpoint(Path(path))
    return Policy(network.to(choose_device(device, images=header.env.has_images)), seed)
