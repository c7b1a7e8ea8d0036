"""The step in which a co-trained agent learns from the other."""

import numpy as np
import torch

from peerpl.envs.sb3_spaces import unpacked
from peerpl.envs.spaces import Array
from peerpl.objectives.peer_loss import legal_logits, peer_loss
from peerpl.offline.adam import LeanAdam
from peerpl.policies.networks import Network

_PIECE = 256  # observations in one pass; a CNN's activations for a whole rollout would leave the cache


def imitate(
    network: Network, optimizer: LeanAdam, rollout: tuple[Array, Array], xi: float
) -> dict[str, float]:
    """One PeerBC step on the other agent's observations and labels, seen through `network`'s own view."""
    count, size, device = len(rollout[1]), network.head.width, network.device
    frequencies = torch.tensor(
        np.bincount(rollout[1][:, 0], minlength=size) / count, dtype=torch.float32, device=device
    )
    totals = torch.zeros(2, device=device)
    optimizer.zero_grad()
    for observations, labels in zip(*(torch.from_numpy(part).split(_PIECE) for part in rollout), strict=True):
        seen, masks = unpacked(observations.to(device), network.env)
        logits = legal_logits(network(seen), masks)
        loss, *parts = peer_loss(logits, labels.to(device), frequencies, xi, [size], masks)
        (len(labels) / count * loss).backward()
        totals += len(labels) / count * torch.stack(parts).detach()
    optimizer.step()
    return dict(zip(("cross_entropy", "peer"), totals.tolist(), strict=True))
