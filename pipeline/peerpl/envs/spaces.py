"""Checking values against a space."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peerpl.envs.spec import BoxSpace, DiscreteSpace

Array = NDArray[Any]

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def fault_in(values: Array, space: BoxSpace | DiscreteSpace | None = None) -> str | None:
    """What makes `values` unusable, if anything. Box bounds are not enforced: real tasks overstep them."""
    if isinstance(space, DiscreteSpace):
        last = space.start + space.n - 1
        outside = values[(values < space.start) | (values > last)]
        return (
            f"the value {outside.flat[0]}, out of the range {space.start} to {last}" if outside.size else None
        )
    # Networks compute in float32, where a larger float64 is infinite.
    if values.dtype.kind == "f" and not float(np.abs(values).max(initial=0)) <= _FLOAT32_MAX:
        return "NaN or infinite values"
    return None
