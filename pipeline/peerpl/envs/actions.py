"""Actions as labels: one choice among finitely many for each dimension of an action."""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from peerpl.envs.spaces import ActionSpace, Array, BoxSpace, choices_of
from peerpl.errors import PeerPLError
from peerpl.runtime.records import Integer, Record


class Bins(Record):
    """Up to `count` values for each dimension, from `low` to `high`. Without `values`, evenly spaced."""

    count: Annotated[Integer, Field(ge=1, le=256)]
    low: Annotated[tuple[float, ...], Field(min_length=1)]
    high: tuple[float, ...]
    values: tuple[tuple[float, ...], ...] | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if len(self.low) != len(self.high) or np.greater(self.low, self.high).any():
            raise ValueError("the bins need a low and a high end for each dimension, in that order")
        if any(not 1 <= len(row) <= self.count or (np.diff(row) <= 0).any() for row in self.values or ()):
            raise ValueError("the bins' values must ascend, and be no more than their count")
        return self

    @classmethod
    def between(cls, low: Array, high: Array, count: int) -> "Bins":
        if not np.isfinite([low, high]).all():
            raise PeerPLError("continuous actions are cut into bins, so their space needs finite bounds")
        return cls(count=count, low=tuple(low.ravel().tolist()), high=tuple(high.ravel().tolist()))

    @classmethod
    def at(cls, values: Sequence[Array]) -> "Bins":
        rows = tuple(tuple(row.tolist()) for row in values)
        low, high = (tuple(row[end] for row in rows) for end in (0, -1))
        return cls(count=max(map(len, rows)), low=low, high=high, values=rows)

    def by_dimension(self) -> list[Array]:
        if self.values is not None:
            return list(map(np.array, self.values))
        return [np.linspace(low, high, self.count) for low, high in zip(self.low, self.high, strict=True)]


class ActionCoding:
    """Labels count from 0. They have the shape (n,) for Discrete actions, and otherwise (n, dimensions).

    Attributes:
        values: for each dimension, what its labels stand for.
        sizes: how many labels each dimension has.
        offsets: where each dimension starts when all are laid end to end, as a network's outputs are.
        flat_values: the values in that layout, in the space's type.
    """

    def __init__(self, space: ActionSpace, bins: Bins | None = None) -> None:
        self.space, self.values = space, choices_of(space)
        if isinstance(space, BoxSpace):
            if len(binned := bins.by_dimension() if bins else []) != len(self.values):
                raise PeerPLError(f"the network's bins do not fit its actions, {space}")
            self.values = [own if own.size else cut for own, cut in zip(self.values, binned, strict=True)]
        self.sizes = tuple(map(len, self.values))
        self.label_shape = (len(self.sizes),) if space.shape or isinstance(space, BoxSpace) else ()
        self.offsets: Array = np.cumsum((0, *self.sizes[:-1]))
        flat = np.concatenate(self.values)
        self.flat_values: Array = (flat if space.dtype.startswith("float") else np.rint(flat)).astype(
            space.dtype
        )

    def labels(self, actions: Array) -> Array:
        """The nearest for each dimension."""
        labels = np.empty((len(actions), len(self.sizes)), np.int16)
        for index, (values, column) in enumerate(
            zip(self.values, actions.reshape(labels.shape).T, strict=True)
        ):
            labels[:, index] = np.searchsorted(np.add(values[1:], values[:-1], dtype=float) / 2, column)
        return labels.reshape(len(actions), *self.label_shape)

    def actions(self, labels: Array) -> Array:
        places = labels.reshape(-1, len(self.sizes)) + self.offsets
        return self.flat_values.take(places).reshape(-1, *self.space.shape)

    def counts(self, labels: Array, weights: Array | None = None) -> Array:
        """How often each label occurs, one dimension after another."""
        columns = zip(labels.reshape(-1, len(self.sizes)).T, self.sizes, strict=True)
        return np.concatenate([np.bincount(column, weights, size) for column, size in columns])

    def by_dimension(self, flat: Array) -> list[Array]:
        """Cut the last axis of such a layout into its dimensions."""
        return np.split(flat, self.offsets[1:], axis=-1)
