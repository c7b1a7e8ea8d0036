"""Implicit Q-Learning's objectives (Kostrikov, Nair and Levine, 2022), and the weights that they lead to."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

WEIGHT_CAP = 20.0  # or the few steps that the critic overrates most would fill every batch


def expectile_loss(errors: Tensor, tau: Tensor | float) -> Tensor:
    """|tau - 1(u < 0)| u^2 for u = target - prediction, averaged over the last axis."""
    return ((tau - (errors < 0).float()).abs() * errors.square()).mean(dim=-1)


def advantage_weights(advantages: NDArray[np.float32], beta: float) -> NDArray[np.float32]:
    """min(exp(beta A), cap)."""
    weights: NDArray[np.float32] = np.exp(np.minimum(beta * advantages, np.log(np.float32(WEIGHT_CAP))))
    return weights
