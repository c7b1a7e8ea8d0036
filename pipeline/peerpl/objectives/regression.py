"""Losses of one predicted action. Both take (..., batch, dimensions), and sum over the dimensions."""

from torch import Tensor


def absolute_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """Least at the labels' median, which a minority of wrong ones does not move."""
    return (outputs - targets).abs().mean(dim=-2).sum(dim=-1)


def squared_error(outputs: Tensor, targets: Tensor) -> Tensor:
    """Least at the labels' mean."""
    return (outputs - targets).square().mean(dim=-2).sum(dim=-1)
