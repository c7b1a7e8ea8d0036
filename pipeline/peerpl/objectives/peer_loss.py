"""The PeerBC objective, and the robust loss that it is compared with."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn import functional

PEER_EPSILON = 1e-8


class PeerLoss(NamedTuple):
    """Scalars. For PeerBC, `loss = cross_entropy - xi * peer`."""

    loss: torch.Tensor
    cross_entropy: torch.Tensor
    peer: torch.Tensor


def log_policy(logits: torch.Tensor, sizes: Sequence[int] = ()) -> torch.Tensor:
    """The log-softmax of each action dimension. `sizes` says how many of the columns each one has."""
    if len(sizes) <= 1:
        return functional.log_softmax(logits, dim=1)
    if min(sizes) == max(sizes):
        return logits.view(-1, len(sizes), sizes[0]).log_softmax(dim=2).flatten(1)
    return torch.cat([piece.log_softmax(dim=1) for piece in logits.split(list(sizes), dim=1)], dim=1)


def of_labels(values: torch.Tensor, labels: torch.Tensor, sizes: Sequence[int] = ()) -> torch.Tensor:
    """(batch, dimensions): the column of `values` that each label names."""
    offsets = labels.new_tensor([0, *sizes[:-1]]).cumsum(0)
    return values.gather(1, labels.reshape(len(labels), -1) + offsets)


def peer_loss(
    logits: torch.Tensor,
    actions: torch.Tensor,
    frequencies: torch.Tensor,
    xi: float,
    sizes: Sequence[int] = (),
) -> PeerLoss:
    """CE(pi(s_i), a_i) - xi * CE(pi(s_j), a_k), where j and k are independent, summed over the dimensions.

    The peer term is the exact mean over k, which needs only how often each action occurs:
    -sum_a m(a) log(pi(a | s_j) + 1e-8). The constant bounds it (D.2).

    Args:
        logits: (batch, labels of all dimensions).
        actions: (batch,) or (batch, dimensions) labels from 0.
        frequencies: m, taken from all the training data, laid out as a row of `logits`.
        xi: the peer term's weight.
        sizes: the labels in each dimension, if there are several.
    """
    log_probabilities = log_policy(logits, sizes)
    if actions.ndim == 1:
        cross_entropy = functional.nll_loss(log_probabilities, actions)
    else:
        cross_entropy = -of_labels(log_probabilities, actions, sizes).sum(dim=1).mean()
    peer = torch.log(log_probabilities.exp() + PEER_EPSILON).mean(dim=0) @ -frequencies
    return PeerLoss(torch.sub(cross_entropy, peer, alpha=xi), cross_entropy, peer)


def generalised_cross_entropy(
    logits: torch.Tensor, actions: torch.Tensor, q: float, sizes: Sequence[int] = ()
) -> torch.Tensor:
    """(1 - pi(a|s)^q) / q (Zhang and Sabuncu, 2018): cross-entropy as q nears 0, absolute error at 1."""
    chosen = of_labels(log_policy(logits, sizes), actions, sizes)
    return -torch.expm1(q * chosen).sum(dim=1).mean() / q
