"""How our observations become the inputs of a stable-baselines3 network, for reading and for writing one."""

import math
from typing import NamedTuple

import numpy as np

from peerpl.envs.spaces import Array, BoxSpace, DictSpace, DiscreteSpace, ObservationSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.sb3.saved_spaces import SavedPart


class Inputs(NamedTuple):
    """The arrays have an entry for each of the network's inputs, which it takes in `shape`.

    Attributes:
        columns: the entry of our flattened observation that it comes from.
        marks: for a one-hot input, the value at which it is 1, and otherwise NaN.
        pixels: whether it is part of an image.
    """

    columns: Array
    marks: Array
    pixels: Array
    shape: tuple[int, ...]

    @property
    def one_hot(self) -> Array:
        return ~np.isnan(self.marks)


def parts_of(space: ObservationSpace) -> dict[str | None, BoxSpace]:
    """By key. Anything but a dictionary has the one key None."""
    if isinstance(space, DiscreteSpace):
        first, last = map(float, space.limits())
        return {None: BoxSpace(shape=(), dtype="int64", low=first, high=last, declared="discrete")}
    return {part.key: part for part in space.parts} if isinstance(space, DictSpace) else {None: space}


def as_declared(part: BoxSpace) -> SavedPart:
    """How a model takes it where nothing moves its channels."""
    if part.declared not in ("discrete", "multi-discrete"):
        all_bytes = part.dtype == "uint8" and part.low in (0, None) and part.high in (255, None)
        return SavedPart(part.shape, is_image=all_bytes and len(part.shape) == 3)
    low, high = part.limits()
    return SavedPart(part.shape, tuple(np.ravel(high - low + 1).astype(int).tolist()))


def channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (shape[2], *shape[:2]) if len(shape) == 3 else shape


def _inputs(saved: SavedPart, part: BoxSpace, offset: int) -> tuple[Array, Array, Array]:
    columns = offset + np.arange(math.prod(part.shape))
    marks = np.full(columns.size, np.nan)
    if saved.sizes:
        starts = part.limits()[0].ravel()
        marks = np.concatenate([start + np.arange(n) for start, n in zip(starts, saved.sizes, strict=True)])
        columns = columns.repeat(saved.sizes)
    elif part.shape != saved.shape == channels_first(part.shape):
        columns = columns.reshape(part.shape).transpose(2, 0, 1).ravel()
    return columns, marks, np.full(columns.size, saved.is_image)


def _takes(saved: SavedPart, part: BoxSpace, normalised: bool) -> bool:
    """VecNormalize turns the space of an image into floats."""
    declared = as_declared(part)
    return (
        saved.shape in (part.shape, channels_first(part.shape))
        and saved.sizes in ((), declared.sizes)
        and (normalised or saved.is_image == declared.is_image)
    )


def _flattened(whole: SavedPart, parts: dict[str | None, BoxSpace]) -> dict[str | None, SavedPart]:
    """What a vector is made of if it is all the parts in a row, one-hot encoded as by FlattenObservation."""
    pieces = {key: as_declared(part)._replace(is_image=False) for key, part in parts.items()}
    size = sum(sum(piece.sizes) or math.prod(piece.shape) for piece in pieces.values())
    return pieces if whole == SavedPart((size,)) else {}


def inputs_for(saved: dict[str | None, SavedPart], env: EnvSpec, *, normalised: bool = False) -> Inputs:
    """For a model whose own observations are `saved`."""
    space, whole = env.observation_space, saved.get(None)
    parts = parts_of(space)
    saved = {key: as_declared(parts[key]) if p.abridged and key in parts else p for key, p in saved.items()}
    if saved.keys() == parts.keys() and all(_takes(saved[key], parts[key], normalised) for key in parts):
        pieces = saved
    elif not (whole and (pieces := _flattened(whole, parts))):
        own = whole or ", ".join(f"{key}: {part}" for key, part in saved.items())
        offered = ", ".join(f"{key}: {as_declared(part)}" for key, part in parts.items() if key is not None)
        raise PeerPLError(f"it takes observations of {own}, and {env.name} has {offered or space}")
    sizes = [math.prod(part.shape) for part in parts.values()]
    offsets = dict(zip(parts, np.cumsum([0, *sizes]), strict=False))
    each = [_inputs(piece, parts[key], offsets[key]) for key, piece in pieces.items()]
    columns, marks, pixels = map(np.concatenate, zip(*each, strict=True))
    return Inputs(columns, marks, pixels, whole.shape if whole and len(whole.shape) == 3 else columns.shape)
