"""Training batches from a demonstration file, within a memory budget.

Batches are drawn from a shuffle of every training step, so they are the same under any budget. Data that
fits is read once. Otherwise the order is known in advance, and one pass over the file fetches just the
frames that the next few hundred batches need.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from zlib_ng import zlib_ng

from peerpl.demos.batch import Batch
from peerpl.demos.moments import Moments
from peerpl.demos.reader import DemosReader
from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.errors import PeerPLError
from peerpl.runtime.seeds import Stream, generator

_INDEX_BYTES = 64  # per stored row of a window, for the arrays that sort and find it
_STEPS_AT_ONCE = 2**15


def spread(steps: Array, most: int) -> Array:
    """Up to `most` of `steps`, evenly spaced."""
    return steps[:: max(1, -(-len(steps) // most))]


def _shuffled(steps: Array, seed: int, skip: int, total: int, piece: int) -> Iterator[Array]:
    """`total` steps after the first `skip` of one shuffled epoch after another, `piece` at a time."""
    epoch, position = divmod(skip, len(steps))
    order: Array | None = None
    for start in range(0, total, piece):
        parts, missing = [], min(piece, total - start)
        while missing:
            if order is None:
                order = steps.copy()
                generator(seed, Stream.BATCHES, epoch).shuffle(order)
            parts.append(order[position : position + missing].copy())
            position, missing = position + len(parts[-1]), missing - len(parts[-1])
            if position == len(order):
                order, epoch, position = None, epoch + 1, 0
        yield np.concatenate(parts)


class StepTable:
    """The steps of all episodes, numbered from 0. Creating one checks every value in the file.

    A stored observation is called a row. Step i has row i + 1, and row 0 is the blank frame that fills an
    Atari stack at the start of an episode.

    Attributes:
        scale: of the observations, where they are vectors.
        fences: if any of their values is wild. Batches have those clipped.
        digests: a checksum of each episode's observations and actions.
    """

    def __init__(
        self,
        demos: DemosReader,
        coding: ActionCoding,
        budget: int,
        on_episode: Callable[[int], None] | None = None,
    ) -> None:
        self._demos, self._env, self._coding, self._budget = demos, demos.env, coding, budget
        self._starts = np.concatenate([[0], np.cumsum(demos.lengths)])
        self._labels = np.empty((self._starts[-1], *coding.label_shape), np.uint16)
        self._rows: Array | None = None
        is_vector = not (self._env.has_images or isinstance(self._env.observation_space, DiscreteSpace))
        moments = Moments(len(self._labels), math.prod(self._env.stored_shape)) if is_vector else None
        self.digests = np.zeros(len(demos), np.uint32)
        for index in range(len(demos)):
            actions = demos.actions(index)
            self._labels[self._starts[index] : self._starts[index + 1]] = coding.labels(actions)
            self.digests[index] = zlib_ng.crc32(actions.tobytes())
            demos.verify(index, partial(self._take_in, index, moments))
            if on_episode:
                on_episode(index + 1)
        self.scale = moments.scale() if moments else None
        self.fences = self.scale.fences if self.scale else None

    def _take_in(self, episode: int, moments: Moments | None, rows: Array) -> None:
        self.digests[episode] = zlib_ng.crc32(rows.data, int(self.digests[episode]))
        if moments:
            moments.add(rows)

    def steps_of(self, episodes: Array) -> Array:
        chosen = np.zeros(len(self._demos), bool)
        chosen[episodes] = True
        steps: Array = np.arange(len(self._labels), dtype=np.int32)[np.repeat(chosen, self._demos.lengths)]
        return steps

    def frequencies(self, steps: Array) -> Array:
        """How often each label occurs at these steps, one action dimension after another."""
        pieces = (steps[start : start + _STEPS_AT_ONCE] for start in range(0, len(steps), _STEPS_AT_ONCE))
        return np.asarray(sum(self._coding.counts(self._labels[piece]) for piece in pieces) / len(steps))

    def read(self, steps: Array) -> Batch:
        if self._rows is not None:
            return self._batch(self._rows, self._rows_of(steps), steps)
        return self._batch(*self._fetch(steps, None), steps)

    def batches(
        self, steps: Array, size: int, seed: int, first: int, last: int, reserved: int = 0
    ) -> Iterator[Batch]:
        """Batches `first` to `last - 1` of the endless sequence that `seed` draws from `steps`.

        `reserved` is how many observations the caller holds. They count against the budget.
        """
        budget = self._budget - reserved * self._env.observation_bytes
        per_batch = size * (self._env.frame_stack or 1)
        resident = (len(self._labels) + 1) * self._env.stored_bytes <= budget
        window = budget // (per_batch * (self._env.stored_bytes + _INDEX_BYTES))
        if not resident and window < 1:
            raise PeerPLError(
                f"memory_budget is too small to hold the validation sample and one batch of {size}; "
                "raise it or lower batch_size"
            )
        window = max(1, _STEPS_AT_ONCE // size) if resident else min(window, last - first)
        order = _shuffled(steps, seed, first * size, (last - first) * size, window * size)
        return self._resident(order, size) if resident else self._windowed(order, size, window * per_batch)

    def _resident(self, order: Iterator[Array], size: int) -> Iterator[Batch]:
        if (rows := self._rows) is None:
            rows = self._allocate(len(self._labels) + 1)
            for index, (start, end) in enumerate(itertools.pairwise(self._starts)):
                self._demos.gather(index, np.arange(end - start), rows[start + 1 : end + 1])
            self._rows = rows
        for steps in order:
            yield from self._cut(rows, self._rows_of(steps), steps, size)

    def _windowed(self, order: Iterator[Array], size: int, capacity: int) -> Iterator[Batch]:
        buffer = self._allocate(capacity + 1)
        for steps in order:
            yield from self._cut(*self._fetch(steps, buffer), steps, size)

    def _cut(self, rows: Array, places: Array, steps: Array, size: int) -> Iterator[Batch]:
        for start in range(0, len(steps), size):
            yield self._batch(rows, places[start : start + size], steps[start : start + size])

    def _batch(self, rows: Array, places: Array, steps: Array) -> Batch:
        observations = rows.take(places, axis=0)
        if self.fences:
            flat = observations.reshape(len(steps), -1)
            flat[:] = self.fences.clip(flat)
        return Batch(observations, self._labels[steps].astype(np.int64))

    def _rows_of(self, steps: Array) -> Array:
        """The rows that make up each step's observation: (n,), or (n, frame_stack) from oldest to newest."""
        if self._env.frame_stack is None:
            return steps + 1
        starts = self._starts[np.searchsorted(self._starts, steps, side="right") - 1]
        earlier = steps[:, None] + np.arange(1 - self._env.frame_stack, 1)
        return np.where(earlier >= starts[:, None], earlier + 1, 0)

    def _allocate(self, rows: int) -> Array:
        return np.zeros((rows, *self._env.stored_shape), self._env.observation_space.dtype)

    def _fetch(self, steps: Array, buffer: Array | None) -> tuple[Array, Array]:
        """Read each row that `steps` need, once. Returns them, and where each step's rows are among them."""
        wanted = self._rows_of(steps)
        rows = np.union1d(wanted, [0])
        buffer = self._allocate(len(rows)) if buffer is None else buffer
        bounds = np.searchsorted(rows, self._starts + 1)
        for index in np.flatnonzero(np.diff(bounds)).tolist():
            begin, end = bounds[index], bounds[index + 1]
            self._demos.gather(index, rows[begin:end] - 1 - self._starts[index], buffer[begin:end])
        return buffer, np.searchsorted(rows, wanted)
