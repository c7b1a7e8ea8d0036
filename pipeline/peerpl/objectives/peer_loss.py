"""The PeerBC objective, and the robust loss that it is compared with.

Both take (..., batch, width) logits and (..., batch, dimensions) labels from 0, and sum over the dimensions.
`sizes` says how many of the logits each dimension has. Leading axes, such as a population's members, stay.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

PEER_EPSILON = 1e-8


class PeerLoss(NamedTuple):
    """`loss = cross_entropy - xi * peer`."""

    loss: Tensor
    cross_entropy: Tensor
    peer: Tensor


class RobustLoss(NamedTuple):
    loss: Tensor
    cross_entropy: Tensor


def log_policy(logits: Tensor, labels: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The log-probabilities of all labels, and of the given ones. The batch is last, for speed."""
    logits, labels = logits.mT, labels.mT
    if len(sizes) == 1:
        return (everything := logits.log_softmax(dim=-2)), everything.gather(-2, labels)
    if min(sizes) == max(sizes):
        everything = logits.unflatten(-2, (len(sizes), sizes[0])).log_softmax(dim=-2).flatten(-3, -2)
    else:
        everything = torch.cat([piece.log_softmax(dim=-2) for piece in logits.split(list(sizes), -2)], dim=-2)
    offsets = labels.new_tensor([0, *itertools.accumulate(sizes[:-1])])
    return everything, everything.gather(-2, labels + offsets[:, None])


def peer_loss(
    logits: Tensor, labels: Tensor, frequencies: Tensor, xi: Tensor | float, sizes: Sequence[int]
) -> PeerLoss:
    """CE(pi(s_i), a_i) - xi * CE(pi(s_j), a_k), where j and k are independent.

    The peer term is the exact mean over k, -sum_a m(a) log(pi(a | s_j) + 1e-8), which needs only the
    (..., width) `frequencies` m of the labels in all the training data. The constant bounds it (D.2).
    """
    everything, chosen = log_policy(logits, labels, sizes)
    cross_entropy = -chosen.mean(dim=-1).sum(dim=-1)
    peer = -(torch.log(everything.exp() + PEER_EPSILON).mean(dim=-1) * frequencies).sum(dim=-1)
    return PeerLoss(cross_entropy - xi * peer, cross_entropy, peer)


def generalised_cross_entropy(logits: Tensor, labels: Tensor, q: Tensor, sizes: Sequence[int]) -> RobustLoss:
    """(1 - pi(a|s)^q) / q (Zhang and Sabuncu, 2018): cross-entropy as q nears 0, absolute error at 1."""
    _, chosen = log_policy(logits, labels, sizes)
    loss = -torch.expm1(q[..., None, None] * chosen).mean(dim=-1).sum(dim=-1) / q
    return RobustLoss(loss, -chosen.detach().mean(dim=-1).sum(dim=-1))
