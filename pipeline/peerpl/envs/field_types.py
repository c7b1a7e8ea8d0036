"""The types of a log's fields and actions, which a schema states and both kinds of file keep."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import pydantic

from peerpl.envs.names import Name
from peerpl.envs.spaces import (
    ActionSpace,
    BoxSpace,
    DiscreteSpace,
    DTypeName,
    MultiDiscreteSpace,
    bound_of,
)
from peerpl.runtime.records import Record
from peerpl_serve.fields import Field as PlainField

MAX_CATEGORIES = 100_000
EMBEDDING = 8  # the length of the vector that a network learns for each value of a category


class Field(Record, PlainField):
    """One coordinate of an observation, as files state it.

    Attributes:
        values: of a category. Files hold a value's position, and for an unlisted one the count of values.
        missing: whether it may be missing, which files hold as NaN.
        marks: what else than a blank stands for a missing value.
    """

    name: Name
    type: Literal["number", "flag", "category"] = "number"
    values: tuple[Name, ...] = pydantic.Field((), max_length=MAX_CATEGORIES)
    missing: bool = False
    marks: tuple[Name, ...] = ()

    @pydantic.model_validator(mode="after")
    def _values(self) -> Self:
        if bool(self.values) != (self.type == "category") or len(set(self.values)) < len(self.values):
            raise ValueError(f"'{self.name}': a category lists its values, each once, and no other type does")
        return self


def field_inputs(fields: Sequence[Field]) -> int:
    """How many inputs they add to a network, beside their own numbers: flags, and categories' vectors."""
    return sum(field.may_be_missing + EMBEDDING * bool(field.values) for field in fields)


def field_weights(fields: Sequence[Field]) -> int:
    return EMBEDDING * sum(len(field.values) for field in fields)


class Action(Record):
    """One dimension of an action: one of the words in `choices`, one of the `levels`, or else a number.

    Files and `predict` give a word's position, and a level itself.
    """

    name: Name
    choices: tuple[Name, ...] = ()
    levels: tuple[float, ...] = ()
    low: float | None = None
    high: float | None = None

    @pydantic.model_validator(mode="after")
    def _one_type(self) -> Self:
        if bool(self.choices) + bool(self.levels) + (self.low is not None or self.high is not None) > 1:
            raise ValueError(f"'{self.name}' has choices, or levels, or bounds, and only one of these")
        if len(set(self.choices)) < len(self.choices) or (np.diff(self.levels) <= 0).any():
            raise ValueError(f"'{self.name}' lists a value twice, or its levels do not rise")
        if self.low is not None and self.high is not None and self.low > self.high:
            raise ValueError(f"the low bound of '{self.name}' is above its high bound")
        return self

    @property
    def values(self) -> tuple[float, ...]:
        """What a file may hold for a choice. A number has none."""
        return self.levels or tuple(range(len(self.choices)))


def _counts_up(values: tuple[float, ...]) -> bool:
    first = int(values[0])
    return abs(first) < 2**31 and values == tuple(range(first, first + len(values)))


def action_space_of(actions: Sequence[Action], shape: tuple[int, ...], dtype: DTypeName) -> ActionSpace:
    """`shape` and `dtype` are those of the logged actions, and matter only if one of them is a number.

    A file holds actions in the space's own shape and type, in which each level is exact.
    """
    listed = tuple(action.values for action in actions)
    if all(listed):
        sizes, has_levels = tuple(map(len, listed)), not all(map(_counts_up, listed))
        starts = tuple(0 if has_levels else int(own[0]) for own in listed)
        if len(actions) == 1:
            return DiscreteSpace(n=sizes[0], start=starts[0], levels=listed[0] if has_levels else ())
        return MultiDiscreteSpace(nvec=sizes, start=starts, levels=listed if has_levels else ())
    ends = [(one.values[0], one.values[-1]) if one.values else (one.low, one.high) for one in actions]
    (low, high), every = np.array(ends, float).T, np.concatenate(listed)
    with np.errstate(invalid="ignore", over="ignore"):
        dtype = dtype if (every.astype(dtype) == every).all() else "float64"
    return BoxSpace(
        shape=shape, dtype=dtype, low=bound_of(low), high=bound_of(high), levels=listed if any(listed) else ()
    )
