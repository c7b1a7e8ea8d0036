"""The two corrections for noisy rewards."""

from typing import Any

import numpy as np

from peerpl.objectives.confusion import Matrix


def peer_reward(observed: Any, peer: Any, xi: Any) -> Any:
    """r~ - xi * r~', for numbers, arrays or tensors. The peer r~' is the reward of an unrelated step."""
    return observed - xi * peer


def surrogate_levels(confusion: Matrix, levels: Matrix) -> Matrix:
    """C^-1 R (Wang, Liu and Li, 2020): what to pay for each observed level so that the mean is the truth."""
    return np.linalg.solve(confusion, levels).astype(np.float64)
