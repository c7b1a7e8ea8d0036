"""A demonstration file as columns with a row for each step. It is read and checked in one pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from zlib_ng import zlib_ng

from peerpl.demos.groups import EpisodeGroup
from peerpl.demos.layout import LayoutError
from peerpl.demos.moments import Moments, Scale
from peerpl.demos.reader import DemosReader
from peerpl.demos.summary import DemosSummary
from peerpl.envs.masks import are_dead_ends, mask_part, mask_size, masks_in
from peerpl.envs.spaces import Array
from peerpl.runtime.files import StrPath
from peerpl.runtime.progress import Progress
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime

_SMALL_BYTES, _MOST_SMALL_PIECES = 2**14, 256


class Store:
    """Steps are numbered from 0 across the episodes. Observations stay on disk unless they fit the budget.

    A stored observation is called a row. Row 0 is the blank frame that fills an Atari stack at the start of
    an episode, and the episodes' rows follow in order.

    Attributes:
        lengths, starts: the steps in each episode, and the number of its first.
        actions: the labels, with any injected noise.
        executed: the actions that the environment received, which only a replay memory may use.
        masks: the legal actions, if any episode or its observations tell them. Elsewhere all are legal.
        rewards: NaN where they were not recorded.
        terminated, truncated, has_final: for each episode, how it ended and whether that was observed.
        demonstrators, episode_indices: for each episode, who made it and its number in LeRobot, if known.
        digests: equal for identical episodes.
        changed_labels: the share of the labels that injected noise changed, if there was any.
        features: if it is given a trunk's, learners see these in place of the observations. There is a row
            for each step, and then one for what follows each episode's last.
    """

    features: Array | None = None

    def __init__(self, reader: DemosReader, budget: int, progress: Progress) -> None:
        self.reader, self.env, self.budget = (
            reader,
            reader.env,
            budget - budget // 16,
        )  # for the batches in hand
        episodes, steps, space = len(reader), reader.steps, reader.env.action_space
        self.lengths = np.zeros(episodes, np.int64)
        self.terminated, self.truncated, self.has_final = np.zeros((3, episodes), bool)
        self.digests = np.zeros(episodes, np.uint32)
        self.actions = np.zeros((steps, *space.shape), space.dtype)
        self.executed = np.zeros_like(self.actions) if reader.executed == "clean_actions" else self.actions
        self.rewards = np.zeros(steps)
        self.masks: Array | None = None
        self._observes_masks = bool(mask_part(self.env))
        fits = (1 + steps + episodes) * self.env.stored_bytes <= self.budget
        self._rows = self._allocate(1 + steps + episodes) if fits else None
        keeps_states = self.env.cameras and budget
        self._states = (
            np.zeros((1 + steps + episodes, self.env.state_size), np.float32) if keeps_states else None
        )
        self._moments = Moments(steps, self.env.state_size) if self.env.state_size and budget else None
        self.demonstrators: list[str | None] = []
        self.episode_indices: list[int | None] = []
        self._unmeasured: list[Array] = []
        self._step, self._row, self._changed, self._compared = 0, 1, 0, 0
        with reader.reading():
            for index, group in enumerate(reader.groups()):
                self._take_in(index, group)
                progress.update(index + 1)
        self._measure()
        self.changed_labels = self._changed / self._compared if self._compared else None
        self.starts = np.cumsum(self.lengths) - self.lengths
        self._first_rows = 1 + self.starts + np.cumsum(self.has_final) - self.has_final
        self._episode_of = np.repeat(np.arange(episodes, dtype=np.int32), self.lengths)

    def _take_in(self, index: int, group: EpisodeGroup) -> None:
        steps = slice(self._step, self._step + group.steps)
        self._step += group.steps
        self.lengths[index], self.has_final[index] = group.steps, group.rows > group.steps
        self.demonstrators.append(group.demonstrator())
        self.episode_indices.append(group.episode_index())
        actions = self.actions[steps] = group.actions()
        self.rewards[steps] = np.nan if (rewards := group.rewards()) is None else rewards
        ending = group.ending()
        self.terminated[index], self.truncated[index] = ending == "terminated", ending == "truncated"
        if (clean := group.clean_actions()) is not None:
            self._changed += int(np.count_nonzero(clean != actions))
            self._compared += clean.size
        if self.executed is not self.actions:
            if clean is None:
                raise LayoutError(f"episode {index} lacks the executed clean_actions")
            self.executed[steps] = clean
        digest, masks, observed = zlib_ng.crc32(actions.data), group.action_masks(), []
        for piece in group.observations():
            if masks is None and self._observes_masks:
                observed.append(given(masks_in(piece, self.env)))
            digest = zlib_ng.crc32(piece.data, digest)
            if self._moments:
                self._unmeasured.append(self.env.state(piece))
                if piece.nbytes > _SMALL_BYTES or len(self._unmeasured) >= _MOST_SMALL_PIECES:
                    self._measure()
            if self._rows is not None:
                self._rows[self._row : self._row + len(piece)] = piece
            if self._states is not None:
                self._states[self._row : self._row + len(piece)] = self.env.state(piece)
            self._row += len(piece)
        self.digests[index] = digest
        if (masks := np.concatenate(observed)[: group.steps] if observed else masks) is not None:
            space = self.env.action_space
            if self.masks is None:
                self.masks = np.ones((len(self.actions), mask_size(space)), bool)
            self.masks[steps] = masks | are_dead_ends(masks, space)[:, None]

    def _measure(self) -> None:
        """Short episodes are measured many at a time."""
        if self._moments and self._unmeasured:
            self._moments.add(np.concatenate(self._unmeasured))
            self._unmeasured.clear()

    def _allocate(self, rows: int) -> Array:
        return np.zeros((rows, *self.env.stored_shape), self.env.observation_space.dtype)

    @cached_property
    def returns(self) -> list[float] | None:
        """Of each episode, or None unless all have rewards."""
        totals = np.add.reduceat(self.rewards, self.starts)
        return None if np.isnan(totals).any() else [float(total) for total in totals]

    @cached_property
    def summary(self) -> DemosSummary:
        return self.reader.summary(self.returns)

    @cached_property
    def scale(self) -> Scale | None:
        """Of the observations' state, if they have any."""
        return self._moments.scale() if self._moments else None

    @cached_property
    def ranges(self) -> tuple[tuple[float, float], ...]:
        """The least and the greatest value of each number of that state."""
        return tuple(map(tuple, self._moments.range.T.tolist())) if self._moments else ()

    @property
    def is_resident(self) -> bool:
        return self._rows is not None

    def episodes_of(self, steps: Array) -> Array:
        return self._episode_of.take(steps)

    def steps_of(self, episodes: Array) -> Array:
        chosen = np.zeros(len(self.lengths), bool)
        chosen[episodes] = True
        return np.flatnonzero(np.repeat(chosen, self.lengths)).astype(np.int32)

    def masks_at(self, steps: Array) -> Array | None:
        return None if self.masks is None else self.masks[steps]

    def is_last(self, steps: Array) -> Array:
        episodes = self.episodes_of(steps)
        return np.asarray(steps + 1 == self.starts[episodes] + self.lengths[episodes])

    def places(self, steps: Array, *, after: bool = False) -> Array:
        """The rows of the observation before each step, with a last axis for a stack from oldest to newest.

        With `after`, of the one after it; where that was not recorded, the one before stands in.
        """
        episodes = self.episodes_of(steps)
        within = steps - self.starts.take(episodes)
        if after:
            within = np.minimum(within + 1, (self.lengths + self.has_final)[episodes] - 1)
        first = self._first_rows.take(episodes)
        if self.env.frame_stack is None:
            return np.asarray(first + within)
        earlier = within[..., None] + np.arange(1 - self.env.frame_stack, 1)
        return np.where(earlier >= 0, first[..., None] + earlier, 0)

    def fetch(self, places: Array) -> tuple[Array, Array]:
        """An array that holds these rows, each read once, and where they are in it."""
        if self._rows is not None:
            return self._rows, places
        wanted = np.union1d(places, [0])
        rows, bounds = self._allocate(len(wanted)), np.searchsorted(wanted, [*self._first_rows, self._row])
        for index in np.flatnonzero(np.diff(bounds)).tolist():
            begin, end = bounds[index], bounds[index + 1]
            self.reader.gather(index, wanted[begin:end] - self._first_rows[index], rows[begin:end])
        return rows, np.searchsorted(wanted, places)

    def observations(self, steps: Array, *, after: bool = False) -> Array:
        rows, places = self.fetch(self.places(steps, after=after))
        return rows.take(places, axis=0)

    def states(self, steps: Array, *, after: bool = False) -> Array:
        """The numbers outside the images of each observation, as (*steps.shape, size). It reads no frame."""
        if self._states is not None:
            return self._states.take(self.places(steps, after=after), axis=0)
        size = self.env.state_size
        seen = self.observations(steps, after=after) if size else np.zeros(0, np.float32)
        return (self.env.state(seen) if self.env.cameras and size else seen).reshape(*steps.shape, size)


@contextmanager
def open_store(path: StrPath, runtime: Runtime, *, for_training: bool = True) -> Iterator[Store]:
    """Unless it is `for_training`, its observations are only checked."""
    with DemosReader(path) as reader:
        yield read_store(reader, runtime, for_training=for_training)


def read_store(reader: DemosReader, runtime: Runtime, *, for_training: bool = True) -> Store:
    with Progress("checking", len(reader), "episodes", quiet=runtime.quiet, minor=True) as progress:
        return Store(reader, runtime.budget_mib() * 2**20 if for_training else 0, progress)
