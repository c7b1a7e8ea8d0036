"""The first pass over a source, which measures its values and keeps a small sample of them."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from peerpl.demos.layout import MAX_EPISODES, MAX_STEPS
from peerpl.envs.names import Names
from peerpl.envs.spaces import Array, Part
from peerpl.errors import PeerPLError
from peerpl.importers.batches import Batch
from peerpl.importers.columns import as_matrix

_SAMPLE_VALUES = 2**17
_WIDEST_SAMPLED = 2048
_OPENING_STEPS, _OPENINGS_STEPS, _WIDEST_OPENING = 512, 8192, 128


def is_one_hot(rows: Array) -> bool:
    return rows.ndim == 2 and bool(((rows == 0) | (rows == 1)).all() and (rows.sum(axis=1) == 1).all())


@dataclass
class Extent:
    """What some values have been so far. `low` and `high` are over the steps, for each entry.

    Attributes:
        measures: whether whole numbers are amounts, and not the names of states or choices.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    low: Array
    high: Array
    whole: bool = True
    one_hot: bool = True
    measures: bool = False

    @classmethod
    def of(cls, values: Array) -> "Extent":
        return cls(values.shape[1:], values.dtype, values[0].copy(), values[0].copy())

    def add(self, values: Array, what: str, batch: Batch) -> None:
        if values.shape[1:] != self.shape:
            if [side for side in values.shape[1:] if side > 1] != [side for side in self.shape if side > 1]:
                raise PeerPLError(
                    f"the {what} at {batch.place(what, 0)} have the shape {values.shape[1:]}, "
                    f"and earlier ones {self.shape}"
                )
            values = values.reshape(len(values), *self.shape)
        self.dtype = np.result_type(self.dtype, values.dtype)
        self.low = np.minimum(self.low, values.min(axis=0))
        self.high = np.maximum(self.high, values.max(axis=0))
        self.whole = self.whole and (values.dtype.kind != "f" or bool((values == np.rint(values)).all()))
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
    """An episode's first steps, with a column for each coordinate. Wide observations have none."""

    observations: Array
    actions: Array
    rewards: Array | None
    has_final: bool
    place: str


def _slides(stacks: Array) -> bool:
    """Whether each stack is the one before it with a new frame, and the first is blank but for its last."""
    if stacks.ndim == 3:
        return True
    frames = np.moveaxis(stacks, -1, 1) if stacks.shape[3] < stacks.shape[1] else stacks
    return not frames[0, :-1].any() and np.array_equal(frames[1:, :-1], frames[:-1, 1:])


@dataclass
class Survey:
    """`observations` has the key '' unless they are dictionaries. The counters are of episodes."""

    names: Names = field(default_factory=Names)
    observations: dict[str, Extent] = field(default_factory=dict)
    cameras: dict[str, Part] = field(default_factory=dict)
    demonstrators: Counter[str | None] = field(default_factory=Counter)
    files: Counter[str] = field(default_factory=Counter)
    actions: Extent = field(init=False)
    samples: dict[str, Sample] = field(
        default_factory=lambda: {"observations": Sample(), "actions": Sample()}
    )
    openings: list[Opening] = field(default_factory=list)
    episodes: int = 0
    steps: int = 0
    longest: int = 0
    mask_size: int | None = None
    stacks_slide: bool = True
    _opening_steps: int = 0

    @property
    def vectors(self) -> dict[str, Extent]:
        """Without the empty one that counts the steps where there are only cameras."""
        return {key: extent for key, extent in self.observations.items() if all(extent.shape)}

    def extents(self, what: str) -> list[Extent]:
        return [self.actions] if what == "actions" else list(self.observations.values())

    def limits(self, what: str) -> tuple[Array, Array]:
        """The least and the most of each coordinate."""
        low, high = np.hstack(
            [np.reshape([one.low, one.high], (2, -1)) for one in self.extents(what)]
        ).astype(float)
        return low, high

    def narrow(self, what: str, low: Array, high: Array) -> None:
        for extent in self.extents(what):
            size = math.prod(extent.shape)
            extent.low, extent.high = (end[:size].reshape(extent.shape) for end in (low, high))
            low, high = low[size:], high[size:]

    def _keep_openings(self, batch: Batch) -> None:
        for at, episode in enumerate(batch.episodes):
            if self._opening_steps >= _OPENINGS_STEPS:
                return
            steps, first = min(len(episode.actions), _OPENING_STEPS), batch.seen_edges[at]
            seen = batch.matrices["observations"]
            opening = Opening(
                observations=seen[
                    first : first + steps, : _WIDEST_OPENING * (seen.shape[1] <= _WIDEST_OPENING)
                ].astype(float),
                actions=as_matrix(episode.actions[:steps]).astype(float),
                rewards=None if episode.rewards is None else episode.rewards[:steps].ravel().astype(float),
                has_final=batch.seen_edges[at + 1] - first > len(episode.actions),
                place="" if self.openings else episode.place(0),
            )
            self.openings.append(opening)
            self._opening_steps += max(steps, 16)

    def add(self, batch: Batch) -> None:
        cameras = {key: film.part for key, film in batch.episodes[0].cameras.items()}
        self.demonstrators.update(episode.demonstrator for episode in batch.episodes)
        self.files.update(episode.file for episode in batch.episodes)
        if not self.episodes:
            self.cameras = cameras
            self.observations = {key: Extent.of(values) for key, values in batch.observations.items()}
            self.actions = Extent.of(batch.actions)
        if list(batch.observations) != list(self.observations) or cameras != self.cameras:
            raise PeerPLError(
                f"the observations at {batch.place('actions', 0)} have other keys than earlier ones"
            )
        for key, values in batch.observations.items():
            self.observations[key].add(values, "observations", batch)
            self.stacks_slide = (
                self.stacks_slide
                and values.ndim in (3, 4)
                and all(map(_slides, np.split(values, batch.seen_edges[1:-1])))
            )
        self.actions.add(batch.actions, "actions", batch)
        if batch.masks is not None:
            if self.mask_size not in (None, size := batch.masks.shape[1]):
                raise PeerPLError(
                    f"the action mask at {batch.place('actions', 0)} has {size:,} flags, "
                    f"and earlier ones {self.mask_size:,}"
                )
            self.mask_size = size
        for what, sample in self.samples.items():
            sample.add(batch.matrices[what])
        self._keep_openings(batch)
        self.episodes, self.steps = self.episodes + len(batch.episodes), self.steps + len(batch.actions)
        self.longest = max(self.longest, int(np.diff(batch.edges).max()))
        if self.episodes > MAX_EPISODES or self.steps > MAX_STEPS:
            raise PeerPLError(f"it is past the limit of {MAX_EPISODES:,} episodes or {MAX_STEPS:,} steps")
