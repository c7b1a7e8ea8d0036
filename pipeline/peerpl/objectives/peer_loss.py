"""The PeerBC objective."""

from typing import NamedTuple

import torch
from torch.nn import functional

PEER_EPSILON = 1e-8


class PeerLoss(NamedTuple):
    """Scalars, with `loss = cross_entropy - xi * peer`."""

    loss: torch.Tensor
    cross_entropy: torch.Tensor
    peer: torch.Tensor


def peer_loss(logits: torch.Tensor, actions: torch.Tensor, frequencies: torch.Tensor, xi: float) -> PeerLoss:
    """CE(pi(s_i), a_i) - xi * CE(pi(s_j), a_k), where j and k are independent.

    The peer term is the exact mean over k, which needs only how often each action occurs:
    -sum_a m(a) log(pi(a | s_j) + 1e-8). The constant bounds it (D.2).

    Args:
        logits: (batch, actions).
        actions: (batch,) labels from 0.
        frequencies: (actions,) m, taken from all the training data.
        xi: the peer term's weight.
    """
    log_probabilities = functional.log_softmax(logits, dim=1)
    cross_entropy = functional.nll_loss(log_probabilities, actions)
    peer = torch.log(log_probabilities.exp() + PEER_EPSILON).mean(dim=0) @ -frequencies
    return PeerLoss(torch.sub(cross_entropy, peer, alpha=xi), cross_entropy, peer)
