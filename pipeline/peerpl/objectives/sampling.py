"""Turning uniform draws into choices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def sample(probabilities: NDArray[Any], draws: NDArray[Any]) -> NDArray[Any]:
    """The outcome on which each draw in [0, 1) falls. The last axis of `probabilities` is the outcome."""
    cumulative = probabilities.cumsum(axis=-1)
    outcomes: NDArray[np.int64] = (cumulative <= draws[..., None] * cumulative[..., -1:]).sum(axis=-1)
    return outcomes
