"""The PeerBC objective, and the robust loss that it is compared with.

Both take (..., batch, width) logits and (..., batch, dimensions) labels from 0, and sum over the dimensions.
`sizes` says how many of the logits each dimension has. Leading axes, such as a population's members, stay.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from peerpl.objectives.legal import ILLEGAL

PEER_EPSILON = 1e-8


class PeerLoss(NamedTuple):
    """`loss = cross_entropy - xi * peer`."""

    loss: Tensor
    cross_entropy: Tensor
    peer: Tensor


class RobustLoss(NamedTuple):
    loss: Tensor
    cross_entropy: Tensor


def legal_logits(logits: Tensor, masks: Tensor | None) -> Tensor:
    return logits if masks is None else torch.where(masks, logits, ILLEGAL)


def _shares(weights: Tensor, sizes: Sequence[int]) -> Tensor:
    pieces = weights.split(list(sizes), dim=-1)
    return torch.cat([one / one.sum(dim=-1, keepdim=True).clamp(min=1e-30) for one in pieces], dim=-1)


def illegal_chance(logits: Tensor, masks: Tensor, sizes: Sequence[int]) -> Tensor:
    """That the policy would choose an illegal label if it were given no mask."""
    chances = torch.cat([one.softmax(dim=-1) for one in logits.split(list(sizes), dim=-1)], dim=-1)
    return (chances * ~masks).sum(dim=-1).mean(dim=-1)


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
    logits: Tensor,
    labels: Tensor,
    frequencies: Tensor,
    xi: Tensor | float,
    sizes: Sequence[int],
    masks: Tensor | None = None,
) -> PeerLoss:
    """CE(pi(s_i), a_i) - xi * CE(pi(s_j), a_k), where j and k are independent.

    The peer term is the exact mean over k, -sum_a m(a) log(pi(a | s_j) + 1e-8), which needs only the
    (..., width) `frequencies` m of the labels in all the training data. The constant bounds it (D.2).
    With the `masks` that `legal_logits` were made by, a_k is drawn only from the labels legal at s_j.
    """
    everything, chosen = log_policy(logits, labels, sizes)
    cross_entropy = -chosen.mean(dim=-1).sum(dim=-1)
    bounded = torch.log(everything.exp() + PEER_EPSILON)
    if masks is None:
        peer = -(bounded.mean(dim=-1) * frequencies).sum(dim=-1)
    else:
        peer = -(bounded.mT * _shares(frequencies[..., None, :] * masks, sizes)).sum(dim=-1).mean(dim=-1)
    return PeerLoss(cross_entropy - xi * peer, cross_entropy, peer)


def generalised_cross_entropy(logits: Tensor, labels: Tensor, q: Tensor, sizes: Sequence[int]) -> RobustLoss:
    """(1 - pi(a|s)^q) / q (Zhang and Sabuncu, 2018): cross-entropy as q nears 0, absolute error at 1."""
    _, chosen = log_policy(logits, labels, sizes)
    loss = -torch.expm1(q[..., None, None] * chosen).mean(dim=-1).sum(dim=-1) / q
    return RobustLoss(loss, -chosen.detach().mean(dim=-1).sum(dim=-1))
