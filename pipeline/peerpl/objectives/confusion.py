"""Confusion matrices, for actions and for reward levels alike: C[i, j] = P(noisy = j | clean = i)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]


def symmetric_confusion(rate: float, size: int) -> Matrix:
    """With probability `rate`, one of the other outcomes, chosen uniformly."""
    identity = np.eye(size)
    return (1 - rate) * identity + rate * (1 - identity) / (size - 1)


def biased_confusion(rates: Matrix) -> Matrix:
    """Equations 23 and 28: P(j | i) = (1 - e) [i = j] + e_j, where e is the sum of the rates e_j."""
    confusion: Matrix = (1 - rates.sum()) * np.eye(len(rates)) + rates
    return confusion


def check_rates(total: float) -> None:
    if total >= 1:
        raise ValueError(f"noise_rates must sum to less than 1, or no signal is left (got {total:g})")


def check_matrix(rows: Sequence[Sequence[float]]) -> None:
    for index, row in enumerate(rows):
        if len(row) != len(rows):
            raise ValueError(f"noise_matrix must be square, but row {index} has {len(row)} entries")
        if abs(sum(row) - 1) > 1e-6:
            raise ValueError(f"row {index} of noise_matrix sums to {sum(row):g}, not 1")
