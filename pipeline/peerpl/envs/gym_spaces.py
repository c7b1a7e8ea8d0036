"""Between Gymnasium's spaces and ours."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from peerpl.envs.spaces import Array, BoxSpace, DictSpace, DiscreteSpace, MultiDiscreteSpace, Space, bound_of
from peerpl_serve.fields import TASK_KEY

Description = dict[str, Any]


def _as_box(space: spaces.Space[Any]) -> Description | None:
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        declared, low, high = None, space.low, space.high
    elif isinstance(space, spaces.Discrete):
        declared, low, high = "discrete", space.start, int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.MultiDiscrete):
        declared, low, high = "multi-discrete", space.start, space.start + (space.nvec - 1)
    elif isinstance(space, spaces.MultiBinary):
        declared, low, high = "multi-binary", 0, 1
    else:
        return None
    bounds = {"low": bound_of(np.asarray(low)), "high": bound_of(np.asarray(high))}
    return {"type": "box", "shape": space.shape, "dtype": str(space.dtype), **bounds, "declared": declared}


def _parts(space: spaces.Dict, prefix: str = "") -> Iterator[Description | None]:
    for key, part in space.spaces.items():
        if isinstance(part, spaces.Dict):
            yield from _parts(part, f"{prefix}{key}/")
        elif key != TASK_KEY or prefix or not isinstance(part, spaces.Text):  # a word, read on its own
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
        (size,) = space.shape
        return {"type": "multi-discrete", "nvec": [2] * size, "start": [0] * size, "binary": True}
    return None


def gym_space(space: Space) -> spaces.Space[Any]:
    """Gymnasium's form of a space. A dictionary has one level, with the parts' keys.

    It has no choice among levels, so those are numbers between the first and the last.
    """
    if isinstance(space, DiscreteSpace | MultiDiscreteSpace) and space.levels:
        return spaces.Box(*space.limits(), space.shape, np.dtype(space.dtype).type)
    if isinstance(space, DiscreteSpace):
        return spaces.Discrete(space.n, start=space.start)
    if isinstance(space, MultiDiscreteSpace):
        if space.binary:
            return spaces.MultiBinary(len(space.nvec))
        return spaces.MultiDiscrete(list(space.nvec), start=list(space.start))
    if isinstance(space, DictSpace):
        return spaces.Dict(OrderedDict((part.key, gym_space(part)) for part in space.parts))
    return _gym_array(space)


def _in_type(bound: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "f":
        return np.asarray(bound, dtype)
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # As a float, the largest int64 rounds up to one that does not fit.
    fitting = np.asarray(np.where(bound < most, np.maximum(bound, least), 0), dtype)
    return np.where(bound < most, fitting, dtype.type(most))


def _gym_array(space: BoxSpace) -> spaces.Space[Any]:
    dtype = np.dtype(space.dtype)
    low, high = (_in_type(bound, dtype) for bound in space.limits())
    if space.declared == "discrete":
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low))
    if space.declared == "multi-discrete":
        return spaces.MultiDiscrete(high - low + 1, dtype.type, start=low)
    if space.declared == "multi-binary":
        return spaces.MultiBinary(space.shape[0] if len(space.shape) == 1 else space.shape)
    return spaces.Box(low, high, space.shape, dtype.type)
