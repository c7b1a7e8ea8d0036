"""The peer term for users of imitation's own BC."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from imitation.algorithms.bc import BCTrainingMetrics
from imitation.data.types import maybe_unwrap_dictobs
from stable_baselines3.common.policies import ActorCriticPolicy
from torch.distributions import Bernoulli, Categorical

from peerpl.errors import PeerPLError
from peerpl.objectives.peer_loss import peer_loss
from peerpl.objectives.schedules import XiSchedule


def _logits(policy: ActorCriticPolicy, observations: Any) -> list[torch.Tensor]:
    """Of each dimension of the action."""
    found: Any = policy.get_distribution(observations).distribution  # type: ignore[attr-defined,unused-ignore]
    if isinstance(found, Bernoulli):
        return [torch.stack([torch.zeros_like(odds), odds], dim=1) for odds in found.logits.T]
    if not isinstance(found, Categorical | list):
        raise PeerPLError(
            "the peer term has no lower bound for a Gaussian policy; use peerpl.train_bc, with bins"
        )
    return [one.logits for one in (found if isinstance(found, list) else [found])]


class PeerLossCalculator:
    """Cross-entropy minus xi times the peer term. Assign one to the `loss_calculator` of imitation's `BC`.

    Args:
        xi: the peer term's weight.
        demonstrations: trajectories or transitions, whose actions give the peer term its frequencies.
            Without them, each batch gives its own.
    """

    def __init__(self, xi: float = 0.5, demonstrations: Iterable[Any] | None = None) -> None:
        self._xi, self._actions = XiSchedule(xi=xi).xi, None
        if demonstrations is not None:
            pieces = [demonstrations] if hasattr(demonstrations, "acts") else demonstrations
            self._actions = torch.from_numpy(np.concatenate([piece.acts for piece in pieces]))
        self._frequencies: torch.Tensor | None = None

    def __call__(self, policy: ActorCriticPolicy, obs: Any, acts: Any) -> BCTrainingMetrics:
        obs = maybe_unwrap_dictobs(obs)
        obs = (
            {key: torch.as_tensor(x) for key, x in obs.items()}
            if isinstance(obs, dict)
            else torch.as_tensor(obs)
        )
        pieces = _logits(policy, obs)
        logits, sizes = torch.cat(pieces, dim=1), [piece.shape[1] for piece in pieces]
        labels = torch.as_tensor(acts, device=logits.device).long().reshape(len(logits), -1)
        if self._frequencies is None or self._actions is None:
            seen = labels if self._actions is None else self._actions.long().reshape(len(self._actions), -1)
            counts = [
                torch.bincount(column, minlength=size) for column, size in zip(seen.T, sizes, strict=True)
            ]
            self._frequencies = (torch.cat(counts) / len(seen)).to(logits)
        loss, cross_entropy, _ = peer_loss(logits, labels, self._frequencies, self._xi, sizes)
        with torch.no_grad():
            choices = [Categorical(logits=piece) for piece in pieces]
            entropy = torch.stack([one.entropy() for one in choices]).sum(0)
            chosen = torch.stack([one.log_prob(own) for one, own in zip(choices, labels.T, strict=True)]).sum(
                0
            )
        zero = torch.zeros(())
        return BCTrainingMetrics(cross_entropy, entropy.mean(), zero, chosen.exp().mean(), zero, zero, loss)
