"""Between Gymnasium's spaces and ours."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from peerpl.envs.spaces import BoxSpace, DictSpace, DiscreteSpace, MultiDiscreteSpace, Space, bound_of

Description = dict[str, Any]


def _as_box(space: spaces.Space[Any]) -> Description | None:
    if isinstance(space, spaces.Box):
        bounds = {"low": bound_of(space.low), "high": bound_of(space.high)}
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        bounds = {}
    else:
        return None
    return {"type": "box", "shape": space.shape, "dtype": str(space.dtype), **bounds}


def _parts(space: spaces.Dict, prefix: str = "") -> Iterator[Description | None]:
    for key, part in space.spaces.items():
        if isinstance(part, spaces.Dict):
            yield from _parts(part, f"{prefix}{key}/")
        else:
            yield (box := _as_box(part)) and {**box, "key": f"{prefix}{key}"}


def describe_observations(space: spaces.Space[Any]) -> Description | None:
    """The fields of our record for this space, or None if it has none."""
    if isinstance(space, spaces.Discrete):
        return {"type": "discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.Dict):
        parts = list(_parts(space))
        return {"type": "dict", "parts": parts} if all(parts) else None
    return _as_box(space)


def describe_actions(space: spaces.Space[Any]) -> Description | None:
    if isinstance(space, spaces.Discrete | spaces.Box):
        return describe_observations(space)
    if isinstance(space, spaces.MultiDiscrete) and len(space.shape) == 1:
        return {"type": "multi-discrete", "nvec": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, spaces.MultiBinary) and len(space.shape) == 1:
        return {"type": "multi-discrete", "nvec": [2] * space.shape[0], "start": [0] * space.shape[0]}
    return None


def gym_space(space: Space) -> spaces.Space[Any]:
    """Gymnasium's form of a space. A dictionary has one level, with the parts' keys."""
    if isinstance(space, DiscreteSpace):
        return spaces.Discrete(space.n, start=space.start)
    if isinstance(space, MultiDiscreteSpace):
        return spaces.MultiDiscrete(list(space.nvec), start=list(space.start))
    if isinstance(space, DictSpace):
        return spaces.Dict(OrderedDict((part.key, gym_space(part)) for part in space.parts))
    return _gym_box(space)


def _gym_box(space: BoxSpace) -> spaces.Box:
    dtype, (low, high) = np.dtype(space.dtype), space.limits()
    if dtype.kind != "f":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        # As a float, the largest int64 rounds up to one that does not fit.
        low, high = (bound.clip(least, min(most, 2**62)) for bound in (low, high))
    return spaces.Box(np.asarray(low, dtype), np.asarray(high, dtype), space.shape, dtype.type)
