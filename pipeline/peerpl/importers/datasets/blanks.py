"""Recognising what our exports write where a format needs a value and none was recorded."""

import numpy as np

from peerpl.envs.spaces import Array


def is_blank(values: Array) -> bool:
    """Whether all are NaN, or the least integer of their type."""
    if values.dtype.kind == "i":
        return bool(values.size and (values == np.iinfo(values.dtype).min).all())
    return values.dtype.kind == "f" and bool(values.size and np.isnan(values).all())


def without_blank_final(parts: dict[str, Array]) -> dict[str, Array]:
    """The parts of an episode's observations, less the last row if that is blank in all of them."""
    if all(is_blank(values[-1:]) for values in parts.values()):
        return {key: values[:-1] for key, values in parts.items()}
    return parts
