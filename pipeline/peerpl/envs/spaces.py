"""The spaces of observations and actions, and checking values against them."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field, model_validator

from peerpl.runtime.records import Record
from peerpl_serve.cameras import is_image_sized
from peerpl_serve.fields import FLOAT32_MAX, fault_in_numbers
from peerpl_serve.layout import Layout

MAX_OBSERVATION_VALUES = 2**22

Array = NDArray[Any]
Bound = float | tuple[float | None, ...] | None
DTypeName = Literal[
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64",
]  # fmt: skip
Size = Annotated[int, Field(ge=1, le=MAX_OBSERVATION_VALUES)]
Start = Annotated[int, Field(ge=-(2**31), lt=2**31)]


def _rising(levels: tuple[float, ...]) -> tuple[float, ...]:
    if (np.diff(levels) <= 0).any():
        raise ValueError("the levels must rise")
    return levels


Levels = Annotated[tuple[float, ...], AfterValidator(_rising)]


def _type_of(levels: Iterable[float]) -> DTypeName:
    return "int64" if all(level.is_integer() and abs(level) <= 2**53 for level in levels) else "float64"


def _listed(levels: Levels) -> str:
    shown = [f"{level:.12g}" for level in levels]
    return f"[{', '.join(shown if len(shown) <= 8 else [*shown[:6], '...', shown[-1]])}]"


class DiscreteSpace(Record):
    """The integers from `start` to `start + n - 1`, or for an action, its n `levels`."""

    type: Literal["discrete"] = "discrete"
    n: Size
    start: Start = 0
    levels: Levels = ()

    @model_validator(mode="after")
    def _sizes(self) -> Self:
        if self.levels and (len(self.levels), 0) != (self.n, self.start):
            raise ValueError("a space with levels has n of them, and no start")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def dtype(self) -> DTypeName:
        return _type_of(self.levels)

    def limits(self) -> tuple[Array, Array]:
        first, last = (
            (self.levels[0], self.levels[-1]) if self.levels else (self.start, self.start + self.n - 1)
        )
        return np.array(first, self.dtype), np.array(last, self.dtype)

    def __str__(self) -> str:
        if self.levels:
            return f"Discrete({self.n}, levels={_listed(self.levels)})"
        return f"Discrete({self.n}, start={self.start})" if self.start else f"Discrete({self.n})"


class MultiDiscreteSpace(Record):
    """Several choices at once: entry i is one of `nvec[i]` integers from `start[i]`, or of `levels[i]`.

    `binary` says that the environment declares it as MultiBinary.
    """

    type: Literal["multi-discrete"] = "multi-discrete"
    nvec: tuple[Size, ...] = Field(min_length=1)
    start: tuple[Start, ...]
    binary: bool = False
    levels: tuple[Levels, ...] = ()

    @model_validator(mode="after")
    def _sizes(self) -> Self:
        if len(self.start) != len(self.nvec):
            raise ValueError("start and nvec differ in length")
        if self.binary and (set(self.nvec), set(self.start)) != ({2}, {0}):
            raise ValueError("a binary space holds only 0 and 1")
        if self.levels and (tuple(map(len, self.levels)) != self.nvec or any(self.start) or self.binary):
            raise ValueError("a space with levels has nvec of them, and no start")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.nvec),)

    @property
    def dtype(self) -> DTypeName:
        return _type_of(level for own in self.levels for level in own)

    def limits(self) -> tuple[Array, Array]:
        if self.levels:
            first, last = np.array([(own[0], own[-1]) for own in self.levels], self.dtype).T
            return first, last
        return np.array(self.start), np.add(self.start, self.nvec) - 1

    def __str__(self) -> str:
        if self.levels:
            return f"MultiDiscrete({list(self.nvec)}, levels=[{', '.join(map(_listed, self.levels))}])"
        return f"MultiDiscrete({list(self.nvec)}{f', start={list(self.start)}' if any(self.start) else ''})"


def _check_size(size: int) -> None:
    if size > MAX_OBSERVATION_VALUES:
        raise ValueError(f"an observation of {size:,} values is past the limit of {MAX_OBSERVATION_VALUES:,}")


class BoxSpace(Record):
    """Arrays of one shape. A bound is one number for all entries or one for each; None is unbounded.

    `declared` is the environment's own kind of space, where that is not a Box. Our networks take the entries
    as numbers all the same, and other libraries' models need to know.

    An action that mixes choices and numbers has `levels`: the values of each choice, and none for a number.
    """

    type: Literal["box"] = "box"
    shape: tuple[Annotated[int, Field(ge=1)], ...] = Field(max_length=8)
    dtype: DTypeName
    low: Bound = None
    high: Bound = None
    declared: Literal["discrete", "multi-discrete", "multi-binary"] | None = None
    levels: tuple[Levels, ...] = ()

    @model_validator(mode="after")
    def _sizes(self) -> Self:
        _check_size(size := math.prod(self.shape))
        if any(isinstance(bound, tuple) and len(bound) != size for bound in (self.low, self.high)):
            raise ValueError(f"the bounds do not fit the shape {self.shape}")
        if self.levels and (len(self.levels) != size or all(self.levels) or not any(self.levels)):
            raise ValueError("a box with levels has them for some of its entries, and none for the others")
        if self.declared:
            low, high = self.limits()
            whole = np.dtype(self.dtype).kind in "iu" and np.isfinite([low, high]).all()
            if not whole or (low > high).any() or (self.declared == "discrete") != (self.shape == ()):
                raise ValueError(f"the shape, type and bounds are not those of a {self.declared} space")
        return self

    def limits(self) -> tuple[Array, Array]:
        """The bounds in the space's shape, with infinity where there is none."""
        low, high = (np.resize(np.array(bound, float), self.shape) for bound in (self.low, self.high))
        return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)

    def __str__(self) -> str:
        if self.levels:
            return f"Mixed({', '.join(_listed(own) if own else 'number' for own in self.levels)})"
        return f"Box({self.shape}, {self.dtype})"


class Part(BoxSpace):
    """One entry of a dictionary. The keys of nested dictionaries are joined by a slash.

    `resized_from` is the shape that a camera recorded, if an import resized it.
    """

    key: str = Field(max_length=200)
    resized_from: Annotated[tuple[Size, ...], Field(min_length=2, max_length=3)] | None = None


class DictSpace(Record, Layout[Part]):
    """A dictionary of vectors and images, which files and networks hold as one row."""

    type: Literal["dict"] = "dict"
    parts: tuple[Part, ...] = Field(min_length=1, max_length=1000)

    @model_validator(mode="after")
    def _fits_a_row(self) -> Self:
        for part in self.parts:
            if is_image_sized(part.shape) and (part.dtype != "uint8" or len(part.shape) > 3):
                raise ValueError(
                    f"'{part.key}' is {part}, and an image in a dictionary is one frame of uint8"
                )
        if len({".", "", *(camera.dataset for camera in self.cameras)}) != 2 + len(self.cameras):
            raise ValueError("each camera needs a name of its own")
        _check_size(self.shape[0])
        return self

    def __str__(self) -> str:
        return Layout.__str__(self)


ObservationSpace = BoxSpace | DiscreteSpace | DictSpace
ActionSpace = DiscreteSpace | MultiDiscreteSpace | BoxSpace
Space = ObservationSpace | ActionSpace


def is_bytes(space: Space) -> bool:
    """Whether values are pixels or memory, which networks scale from 0..255 to 0..1."""
    return isinstance(space, BoxSpace) and (space.dtype, space.high, space.declared) == ("uint8", 255, None)


def bound_of(values: Array) -> Bound:
    flat = values.ravel()
    listed = flat[:1] if (flat == flat[0]).all() else flat
    finite = tuple(value if math.isfinite(value) else None for value in map(float, listed))
    return finite[0] if len(finite) == 1 else finite


def is_mixed(space: Space) -> bool:
    return isinstance(space, BoxSpace) and bool(space.levels)


def choices_of(space: ActionSpace) -> list[Array]:
    """For each dimension of an action, the rising values that it chooses among. A number has none."""
    if space.levels:
        rows = [space.levels] if isinstance(space, DiscreteSpace) else space.levels
        return [np.array(own, space.dtype) for own in rows]
    if isinstance(space, BoxSpace):
        return [np.zeros(0, space.dtype)] * math.prod(space.shape)
    ends = (np.ravel(end).tolist() for end in space.limits())
    return [np.arange(first, last + 1) for first, last in zip(*ends, strict=True)]


def same_choices(ours: ActionSpace, theirs: ActionSpace) -> bool:
    return [own.tolist() for own in choices_of(ours)] == [own.tolist() for own in choices_of(theirs)]


def are_choices(space: ActionSpace) -> Array:
    """Which dimensions of an action are."""
    return np.array([bool(own.size) for own in choices_of(space)])


def fits(actions: Array, space: ActionSpace) -> Array:
    """For each number of these actions, whether it is valid. As in `fault_in`, bounds are not enforced."""
    columns = actions.reshape(-1, math.prod(space.shape)).T
    valid = [
        np.isin(column, own) if own.size else np.abs(column, dtype=float) <= FLOAT32_MAX
        for column, own in zip(columns, choices_of(space), strict=True)
    ]
    return np.stack(valid, axis=1).reshape(actions.shape)


def fault_in(values: Array, space: Space | None = None) -> str | None:
    """What makes `values` unusable, if anything. Box bounds are not enforced: real tasks overstep them."""
    if space and not isinstance(space, DictSpace) and space.levels:
        valid = fits(values, space)
        return None if valid.all() else f"the value {values[~valid][0]}, which is none of {space}"
    if isinstance(space, DiscreteSpace | MultiDiscreteSpace):
        first, last = space.limits()
        if not np.count_nonzero(outside := (values < first) | (values > last)):
            return None
        value, first, last = (array[outside].flat[0] for array in np.broadcast_arrays(values, first, last))
        return f"the value {value}, out of the range {first} to {last}"
    if isinstance(space, DictSpace) and values.dtype == np.uint8 and values.shape[-1:] == space.shape:
        values = space.state(values)
    return fault_in_numbers(values)
