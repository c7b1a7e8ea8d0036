"""A checkpoint, ready to act. `peerpl_serve` has all of that but the network."""

from pathlib import Path

import torch

from peerpl.envs.fields import named_ranges
from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.policies.actor import Actor, outputs_of
from peerpl.policies.checkpoint import Checkpoint, load_checkpoint
from peerpl.policies.memory import chunks_of
from peerpl.runtime.compute import choose_device
from peerpl.runtime.files import StrPath
from peerpl_serve.policy import Policy


class TorchPolicy(Policy):
    """What `load_policy` returns. `env` is the EnvSpec that it was trained for."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, seed: int | None) -> None:
        self._actor = actor = Actor.of(checkpoint).to(device)
        self.env = actor.env
        super().__init__(
            actor.env.served(),
            mode=actor.mode,
            history=actor.history,
            chunk=actor.head.chunk,
            replan=actor.head.replan,
            action_dtype=actor.head.space.dtype,
            ranges=named_ranges(actor.env, checkpoint.header.ranges),
            seed=seed,
        )

    def _outputs(self, histories: Array, masks: Array | None) -> torch.Tensor:
        network = self._actor.network
        return self._actor.head.restricted(outputs_of(network, histories, network.device), masks)

    def chunks_at(self, histories: Array, draws: Array | None, masks: Array | None) -> Array:
        return chunks_of(self._actor, self._outputs(histories, masks), draws)

    def probabilities_at(self, histories: Array, masks: Array | None) -> Array:
        head = self._actor.head
        found = head.probabilities(head.by_step(self._outputs(histories, masks))[:, 0]).cpu().numpy()
        return found[:, 0] if isinstance(self.env.action_space, DiscreteSpace) else found


def load_policy(path: StrPath, *, device: str = "cpu", seed: int | None = None) -> TorchPolicy:
    """Load a checkpoint. `seed` fixes the actions that `predict` samples."""
    checkpoint = load_checkpoint(Path(path))
    return TorchPolicy(checkpoint, choose_device(device, checkpoint.header.env), seed)
