"""The step in which a co-trained agent learns from the other."""

import numpy as np
import torch

from peerpl.demos.batch import Batch
from peerpl.objectives.peer_loss import peer_loss
from peerpl.offline.adam import LeanAdam
from peerpl.policies.networks import Network

_PIECE = 256  # observations in one pass; a CNN's activations for a whole rollout would leave the cache


def imitate(network: Network, optimizer: LeanAdam, rollout: Batch, xi: float) -> dict[str, float]:
    """One PeerBC step on the other agent's whole rollout, which `network` sees through its own mask."""
    count, device = len(rollout.labels), network.device
    shares = np.bincount(rollout.labels, minlength=network.env.require_discrete().n) / count
    frequencies = torch.tensor(shares, dtype=torch.float32, device=device)
    cross_entropy = peer = 0.0
    optimizer.zero_grad()
    for observations, labels in zip(*(torch.from_numpy(part).split(_PIECE) for part in rollout), strict=True):
        parts = peer_loss(network.logits(observations.to(device)), labels.to(device), frequencies, xi)
        share = len(labels) / count
        (share * parts.loss).backward()
        cross_entropy += share * parts.cross_entropy.item()
        peer += share * parts.peer.item()
    optimizer.step()
    return {"cross_entropy": cross_entropy, "peer": peer}
