"""The first pass over a source, which measures its values and keeps a small sample of them."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from peerpl.demos.layout import MAX_EPISODES, MAX_STEPS
from peerpl.envs.spaces import Array
from peerpl.envs.spec import MAX_ACTION_DIMENSIONS, MAX_ACTIONS
from peerpl.errors import PeerPLError
from peerpl.importers.batches import Batch
from peerpl.importers.source import Source

_SAMPLE_VALUES = 2**17
_WIDEST_SAMPLED = 2048
_OPENING_STEPS, _OPENINGS_STEPS, _WIDEST_OPENING = 512, 8192, 128


def is_one_hot(rows: Array) -> bool:
    return rows.ndim == 2 and bool(((rows == 0) | (rows == 1)).all() and (rows.sum(axis=1) == 1).all())


@dataclass
class Extent:
    """What some values have been so far. `low`, `high` and `missing` are over the steps, for each entry."""

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    low: Array
    high: Array
    missing: Array
    whole: bool = True
    one_hot: bool = True

    @classmethod
    def of(cls, values: Array) -> "Extent":
        shape = values.shape[1:]
        return cls(shape, values.dtype, values[0].copy(), values[0].copy(), np.zeros(shape, bool))

    def add(self, values: Array, what: str, batch: Batch) -> None:
        if values.shape[1:] != self.shape:
            if [side for side in values.shape[1:] if side > 1] != [side for side in self.shape if side > 1]:
                raise PeerPLError(
                    f"the {what} at {batch.place(what, 0)} have the shape {values.shape[1:]}, "
                    f"and earlier ones {self.shape}"
                )
            values = values.reshape(len(values), *self.shape)
        self.dtype = np.result_type(self.dtype, values.dtype)
        self.low = np.fmin(self.low, np.fmin.reduce(values))
        self.high = np.fmax(self.high, np.fmax.reduce(values))
        if values.dtype.kind == "f":
            self.whole = self.whole and bool((values == np.rint(values)).all())
            self.missing = self.missing | (np.isnan(values).any(axis=0) if np.isnan(values.sum()) else False)
        self.one_hot = self.one_hot and self.whole and is_one_hot(values)


@dataclass
class Sample:
    """Rows at even intervals through all that was added. Those of images are not kept."""

    parts: list[Array] = field(default_factory=list)
    _stride: int = 1
    _seen: int = 0

    def add(self, rows: Array) -> None:
        if not 0 < rows.shape[1] <= _WIDEST_SAMPLED:
            return
        self.parts.append(rows[-self._seen % self._stride :: self._stride].astype(float))
        self._seen += len(rows)
        while self._seen // self._stride * rows.shape[1] > _SAMPLE_VALUES:
            self.parts, self._stride = [np.concatenate(self.parts)[::2].copy()], 2 * self._stride


class Opening(NamedTuple):
    """An episode's first steps, with a column for each amount that is never missing. Wide rows have none."""

    observations: Array
    actions: Array
    rewards: Array | None
    has_final: bool
    is_whole: bool
    place: str


def _slides(stacks: Array) -> bool:
    """Whether each stack is the one before it with a new frame, and the first is blank but for its last."""
    if stacks.ndim == 3:
        return True
    frames = np.moveaxis(stacks, -1, 1) if stacks.shape[3] < stacks.shape[1] else stacks
    return not frames[0, :-1].any() and np.array_equal(frames[1:, :-1], frames[:-1, 1:])


@dataclass
class _Rewards:
    """`inner` are those before an episode's last step, and `at_success` the last ones of successes."""

    episodes: int = 0
    total: float = 0.0
    low: float = math.inf
    inner: set[float] = field(default_factory=set)
    at_success: list[Array] = field(default_factory=list)

    def add(self, batch: Batch) -> None:
        if (rewards := batch.steps.get("rewards")) is not None:
            lasts = batch.edges[1:] - 1
            self.episodes, self.total = (
                self.episodes + len(lasts),
                self.total + float(rewards.sum(dtype=float)),
            )
            self.low = min(self.low, float(rewards.min()))
            if (inner := np.delete(rewards, lasts)).size:
                self.inner |= {float(inner.min()), float(inner.max())}
            if "success" in batch.steps:
                self.at_success.append(rewards[lasts[batch.steps["success"][lasts] == 1]])


class Survey:
    """`observations` has the key '' unless they are dictionaries. The counters are of episodes.

    Attributes:
        levels: the values of each dimension of the action, up to one past the limit of choices.
        is_category: for each coordinate of a table's observation.
    """

    def __init__(self, source: Source, batches: Iterable[Batch]) -> None:
        self.names, self.rewards = source.names, _Rewards()
        categories = np.array([bool(entry.values) for entry in source.observed])
        self.is_category = categories[source.owners] if categories.any() else np.False_
        self.demonstrators, self.tasks = Counter[str | None](), Counter[str | None]()
        self.samples = {"observations": Sample(), "actions": Sample()}
        self.openings: list[Opening] = []
        self.mask_size: int | None = None
        self.interventions: int | None = None
        self.episodes = self.steps = self.finals = self.successes = self._opening_steps = 0
        self.stacks_slide, ends = True, []
        for batch in batches:
            self._add(batch)
            ends.append((batch.lengths, batch.endings))
        if not self.episodes:
            raise PeerPLError("it holds no steps")
        self.lengths, self.endings = map(np.concatenate, zip(*ends, strict=True))
        missing = np.concatenate([extent.missing.ravel() for extent in self.observations.values()])
        if missing.size <= _WIDEST_OPENING:
            is_amount = ~(missing | self.is_category)
            self.openings = [
                one._replace(observations=one.observations[:, is_amount]) for one in self.openings
            ]

    @property
    def vectors(self) -> dict[str, Extent]:
        """Without the empty one that counts the steps where there are no others."""
        return {key: extent for key, extent in self.observations.items() if all(extent.shape)}

    def extents(self, what: str) -> list[Extent]:
        return [self.actions] if what == "actions" else list(self.observations.values())

    def limits(self, what: str) -> tuple[Array, Array]:
        """The least and the most of each coordinate."""
        low, high = np.hstack([[np.ravel(one.low), np.ravel(one.high)] for one in self.extents(what)]).astype(
            float
        )
        return low, high

    def narrow(self, what: str, low: Array, high: Array) -> None:
        for extent in self.extents(what):
            size = math.prod(extent.shape)
            extent.low, extent.high = (end[:size].reshape(extent.shape) for end in (low, high))
            low, high = low[size:], high[size:]

    def _keep_openings(self, batch: Batch) -> None:
        seen, rewards = batch.matrices["observations"], batch.steps.get("rewards")
        for at, length in enumerate(batch.lengths):
            if self._opening_steps >= _OPENINGS_STEPS:
                return
            steps, first, start = min(length, _OPENING_STEPS), batch.seen_edges[at], batch.edges[at]
            size = _WIDEST_OPENING * (seen.shape[1] <= _WIDEST_OPENING)
            opening = Opening(
                observations=seen[first : first + steps, :size].astype(float),
                actions=batch.matrices["actions"][start : start + steps].astype(float),
                rewards=None if rewards is None else rewards[start : start + steps].astype(float),
                has_final=bool(batch.has_final[at]),
                is_whole=bool(steps == length),
                place="" if self.openings else batch.locate(at, 0),
            )
            self.openings.append(opening)
            self._opening_steps += max(steps, 16)

    def _add(self, batch: Batch) -> None:
        cameras, actions = {key: own.part for key, own in batch.cameras.items()}, batch.matrices["actions"]
        if not self.episodes:
            if (size := actions.shape[1]) > MAX_ACTION_DIMENSIONS:
                raise PeerPLError(
                    f"actions of {size:,} dimensions are past the limit of {MAX_ACTION_DIMENSIONS}"
                )
            self.cameras, self.actions = cameras, Extent.of(batch.steps["actions"])
            self.observations = {key: Extent.of(values) for key, values in batch.observations.items()}
            self.levels = [np.empty(0)] * size
        if list(batch.observations) != list(self.observations) or cameras != self.cameras:
            raise PeerPLError(f"the observations at {batch.locate(0, 0)} have other keys than earlier ones")
        for key, values in batch.observations.items():
            self.observations[key].add(values, "observations", batch)
            self.stacks_slide = (
                self.stacks_slide
                and values.ndim in (3, 4)
                and all(map(_slides, np.split(values, batch.seen_edges[1:-1])))
            )
        self.actions.add(batch.steps["actions"], "actions", batch)
        self.levels = [
            own if len(own) > MAX_ACTIONS else np.union1d(own, column)
            for own, column in zip(self.levels, actions.T, strict=True)
        ]
        if (masks := batch.steps.get("action_mask")) is not None:
            if self.mask_size not in (None, size := masks.shape[1]):
                raise PeerPLError(
                    f"the action mask at {batch.locate(0, 0)} has {size:,} flags, "
                    f"and earlier ones {self.mask_size:,}"
                )
            self.mask_size = size
        for what, sample in self.samples.items():
            sample.add(batch.matrices[what])
        self._keep_openings(batch)
        self.rewards.add(batch)
        self.demonstrators.update(batch.about["demonstrator"].tolist())
        self.tasks.update(batch.about["task"].tolist())
        self.successes += int(np.sum(batch.about.get("success", 0)))
        self.episodes, self.steps = self.episodes + len(batch.lengths), self.steps + len(actions)
        if "intervention" in batch.steps:
            self.interventions = (self.interventions or 0) + int(np.sum(batch.steps["intervention"] == 1))
        self.finals += int(batch.has_final.sum())
        if self.episodes > MAX_EPISODES or self.steps > MAX_STEPS:
            raise PeerPLError(f"it is past the limit of {MAX_EPISODES:,} episodes or {MAX_STEPS:,} steps")
