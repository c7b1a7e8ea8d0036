"""Whether rows were logged at a steady rate."""

import numpy as np

from peerpl.envs.spaces import Array

GAP = 1.5  # intervals, past which a row is missing
_STEADY = 0.75  # of the rows. Working days have 0.8, and events at random times 0.35.


def interval_of(rises: Array) -> float | None:
    """The usual time from one row to the next, if most rows keep to it."""
    usual = float(np.median(rises)) if rises.size else 0.0
    is_steady = usual > 0 and np.mean(np.abs(rises - usual) <= (GAP - 1) * usual) >= _STEADY
    return usual if is_steady else None
