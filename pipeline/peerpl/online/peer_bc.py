"""PeerBC: imitation's BC with our loss and our batches."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from imitation.algorithms.bc import BC
from imitation.util.logger import HierarchicalLogger
from stable_baselines3.common.logger import Logger

from peerpl.demos.batch import Batch
from peerpl.envs.spaces import Array
from peerpl.objectives.peer_loss import PeerLoss, generalised_cross_entropy, peer_loss
from peerpl.offline.adam import LeanAdam
from peerpl.policies.networks import Network

_ADAM_EPSILON = 1e-8  # D.2


@dataclass(frozen=True)
class _Metrics:
    """The part of its loss calculator's result that imitation's BC uses."""

    loss: torch.Tensor


class PeerBC:
    """Minimises `peer_loss` with Adam, and nothing else: no entropy bonus and no weight decay.

    With `q`, it minimises the generalised cross-entropy instead.

    Attributes:
        xi: the weight for the next step.
        parts: the loss, cross-entropy and peer term of the last step.
    """

    def __init__(
        self, network: Network, frequencies: Array, *, lr: float, batch_size: int, q: float | None = None
    ) -> None:
        self.network = network
        self.xi, self._q, self._sizes = 0.0, q, network.head.coding.sizes
        self.parts = (0.0, 0.0, 0.0)
        self._frequencies = torch.tensor(frequencies, dtype=torch.float32, device=network.device)
        self._bc = BC(
            observation_space=network.observation_space,
            action_space=network.action_space,
            policy=network,
            rng=np.random.default_rng(0),  # only for rollouts, which are off
            batch_size=batch_size,
            optimizer_cls=LeanAdam,  # type: ignore[arg-type]
            optimizer_kwargs={"lr": lr, "eps": _ADAM_EPSILON},
            device=network.device,
            custom_logger=HierarchicalLogger(Logger(None, []), []),
        )
        self._bc.loss_calculator = self._loss  # type: ignore[assignment]
        self.optimizer = cast(LeanAdam, self._bc.optimizer)

    def _objective(self, logits: torch.Tensor, labels: torch.Tensor) -> PeerLoss:
        if self._q is None:
            return peer_loss(logits, labels, self._frequencies, self.xi, self._sizes)
        logged = peer_loss(logits.detach(), labels, self._frequencies, 0.0, self._sizes)
        return logged._replace(loss=generalised_cross_entropy(logits, labels, self._q, self._sizes))

    def _loss(self, network: Network, observations: torch.Tensor, labels: torch.Tensor) -> _Metrics:
        loss, cross_entropy, peer = self._objective(network.logits(observations), labels)
        self.parts = (loss.item(), cross_entropy.item(), peer.item())
        return _Metrics(loss)

    def train(self, batches: Iterable[Batch], steps: int, after_step: Callable[[], None]) -> None:
        tensors: Any = ({"obs": torch.from_numpy(o), "acts": torch.from_numpy(a)} for o, a in batches)
        with warnings.catch_warnings():
            # imitation logs the first batch's loss without detaching it.
            warnings.filterwarnings("ignore", message="Converting a tensor with requires_grad")
            self._bc.set_demonstrations(tensors)
            self._bc.train(n_batches=steps, on_batch_end=after_step, log_interval=steps, progress_bar=False)

    def assess(self, sample: Batch) -> dict[str, float]:
        """The loss, its parts and the agreement with the labels on steps that are not trained on."""
        device = self.network.device
        with torch.inference_mode():
            pieces = torch.from_numpy(sample.observations).split(self._bc.batch_size)
            logits = torch.cat([self.network.logits(piece.to(device)) for piece in pieces])
            labels = torch.from_numpy(sample.labels).to(device)
            parts = self._objective(logits, labels)._asdict()
            greedy = torch.stack([piece.argmax(dim=1) for piece in logits.split(list(self._sizes), 1)], dim=1)
            parts["accuracy"] = (greedy == labels.reshape(greedy.shape)).float().mean()
        return {name: value.item() for name, value in parts.items()}
