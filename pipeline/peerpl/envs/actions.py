"""Actions as labels. A network makes one choice among finitely many for each dimension of an action."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from peerpl.envs.spaces import ActionSpace, Array, BoxSpace
from peerpl.errors import PeerPLError
from peerpl.runtime.records import BinCount, Record


class Bins(Record):
    """`count` evenly spaced values for each dimension, from `low` to `high` inclusive."""

    count: BinCount
    low: Annotated[tuple[float, ...], Field(min_length=1)]
    high: tuple[float, ...]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if len(self.low) != len(self.high) or np.greater(self.low, self.high).any():
            raise ValueError("the bins need a low and a high end for each dimension, in that order")
        return self

    @classmethod
    def between(cls, low: Array, high: Array, count: int) -> "Bins":
        if not np.isfinite([low, high]).all():
            raise PeerPLError("continuous actions are cut into bins, so their space needs finite bounds")
        return cls(count=count, low=tuple(low.ravel().tolist()), high=tuple(high.ravel().tolist()))


class ActionCoding:
    """Labels count from 0. They have the shape (n,) for Discrete actions, and otherwise (n, dimensions).

    Attributes:
        sizes: how many labels each dimension has.
        first, spacing: label k of a dimension stands for `first + k * spacing`.
    """

    def __init__(self, space: ActionSpace, bins: Bins | None = None) -> None:
        self.space = space
        dimensions = math.prod(space.shape)
        if isinstance(space, BoxSpace):
            if bins is None or len(bins.low) != dimensions:
                raise PeerPLError(f"the network's bins do not fit its actions, {space}")
            self.first: Array = np.array(bins.low)
            self.spacing: Array = np.subtract(bins.high, bins.low) / (bins.count - 1)
            self.sizes = (bins.count,) * dimensions
        else:
            self.first, last = space.limits()
            self.spacing = np.ones_like(self.first)
            self.sizes = tuple(np.ravel(last - self.first + 1).tolist())

    @property
    def label_shape(self) -> tuple[int, ...]:
        return self.first.shape

    def labels(self, actions: Array) -> Array:
        """For continuous actions, the nearest bin."""
        if not isinstance(self.space, BoxSpace):
            return np.asarray(actions - self.first)
        steps = (actions.reshape(len(actions), -1) - self.first) / np.where(
            self.spacing, self.spacing, np.inf
        )
        return np.asarray(np.rint(steps).clip(0, self.sizes[0] - 1), np.int64)

    def actions(self, labels: Array) -> Array:
        values = self.first + labels.reshape(-1, *self.label_shape) * self.spacing
        if values.dtype.kind == "f" and not self.space.dtype.startswith("float"):
            values = np.rint(values)
        return np.asarray(values, self.space.dtype).reshape(-1, *self.space.shape)

    def counts(self, labels: Array) -> Array:
        """How often each label occurs, one dimension after another, as a network's outputs are laid out."""
        offsets = np.cumsum((0, *self.sizes[:-1]))
        return np.bincount((labels.reshape(-1, len(self.sizes)) + offsets).ravel(), minlength=sum(self.sizes))

    def by_dimension(self, flat: Array) -> list[Array]:
        """Cut the last axis of such a layout into its dimensions."""
        return np.split(flat, np.cumsum(self.sizes[:-1]).astype(int), axis=-1)
