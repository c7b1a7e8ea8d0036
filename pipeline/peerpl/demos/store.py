"""A demonstration file as columns with a row for each step. It is read and checked in one pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Final

import numpy as np
from zlib_ng import zlib_ng

from peerpl.demos.episode import ENDINGS
from peerpl.demos.moments import Moments, Scale
from peerpl.demos.reader import DemosReader
from peerpl.demos.rows import READ_BYTES
from peerpl.demos.series import Blocks, in_blocks
from peerpl.demos.summary import DemosSummary
from peerpl.envs.masks import are_dead_ends, mask_part, masks_in
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.runtime.files import StrPath
from peerpl.runtime.own_files import FEATURES_MARK
from peerpl.runtime.progress import Progress
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime


def _extend_digests(digests: Array, rows: Array, edges: Array) -> None:
    """Carry each CRC-32 on over the rows between its two edges."""
    data, offsets = rows.reshape(-1).view(np.uint8).data, (edges * rows[:1].nbytes).tolist()
    pieces = map(data.__getitem__, map(slice, offsets, offsets[1:]))
    digests[:] = list(map(zlib_ng.crc32, pieces, digests.tolist()))


class Store:
    """Steps are numbered from 0 across the episodes. Observations stay on disk unless they fit the budget.

    A stored observation is called a row. Row 0 is the blank frame that fills an Atari stack at the start of
    an episode, and the episodes' rows follow in order.

    Attributes:
        blocks, file: a series is read in `blocks`, which are then the episodes here. `file` has its own.
        has_next: for each episode, whether an observation follows its last step, be it the next block's.
        lengths, starts: the steps in each episode, and the number of its first.
        actions: the labels, with any injected noise.
        taken: those that a learner may take for what the environment received. A teacher's labels are not.
        executed: the actions that the environment received, which only a replay memory may use.
        masks: the legal actions, if any episode or its observations tell them. Elsewhere all are legal.
        rewards: NaN where they were not recorded.
        terminated, truncated, has_final: for each episode, the log's own flags, and whether its end was seen.
        is_terminal: for each episode, whether it terminated, as flagged or else as the file declares.
        propensities: NaN where they were not recorded, and None if none were.
        interventions: None unless some episode `is_marked` with them. They are false in the others.
        demonstrators, episode_indices, tasks, successes: for each episode, as in `Episode`.
        digests: equal for identical episodes.
        changed_labels: the share of the labels that injected noise changed, if there was any.
        features: if it is given a trunk's, learners see these in place of the observations. There is a row
            for each step, and then one for what follows each episode's last.
    """

    def __init__(
        self, reader: DemosReader, budget: int, progress: Progress, features: Array | None = None
    ) -> None:
        self.reader, self.env = reader, reader.env
        self.features: Final = features
        self.blocks = blocks = reader if isinstance(reader, Blocks) else None
        self.file = blocks.whole if blocks else reader
        self.has_next = reader.has_final | (blocks.goes_on if blocks else False)
        self.budget = budget - budget // 16  # for the batches in hand
        self.lengths, self.starts, self.has_final = reader.lengths, reader.edges[:-1], reader.has_final
        self.terminated, self.truncated = (reader.endings == ENDINGS.index(one) for one in ENDINGS[1:])
        self.is_terminal = reader.is_terminal
        self.demonstrators: list[str | None] = reader.labels("demonstrator")
        self.episode_indices: list[int | None] = reader.labels("episode_index")
        self.tasks: list[str | None] = reader.labels("task")
        self.successes: list[bool | None] = reader.labels("success")
        reader.labels("name")  # it is checked with the rest
        self.actions, self.masks = given(reader.column("actions")), reader.column("action_masks")
        self.rewards = np.full(reader.steps, np.nan) if (paid := reader.column("rewards")) is None else paid
        self.propensities, self.interventions = reader.column("propensities"), reader.column("interventions")
        self.is_marked = reader.has("interventions")
        self._first_rows = 1 + reader.row_edges[:-1]
        self._episode_of = np.repeat(np.arange(len(reader), dtype=np.int32), self.lengths)
        self._take_clean_actions()
        self._take_observations(progress, keep=budget > 0)

    def _take_clean_actions(self) -> None:
        self.executed, self.taken, self.changed_labels = self.actions, self.actions, None
        clean, has = self.reader.column("clean_actions"), self.reader.has("clean_actions")
        if clean is not None:
            self.changed_labels = float((clean != self.actions)[has[self._episode_of]].mean())
        if self.reader.executed == "clean_actions":
            if clean is None or not has.all():
                fault = f"episode {has.argmin()} lacks the executed clean_actions"
                raise PeerPLError(f"{self.reader.path} is invalid: {fault}")
            self.executed = clean
        if (received := self.reader.column("executed_actions")) is not None:
            is_plain = ~self.reader.has("executed_actions")[self._episode_of]
            self.taken = received.copy()
            self.taken[is_plain], received[is_plain] = self.actions[is_plain], self.executed[is_plain]
            self.executed = received

    def _take_observations(self, progress: Progress, *, keep: bool) -> None:
        reader, env, total = self.reader, self.env, int(self.reader.row_edges[-1])
        self._rows = reader.new_rows(1 + total) if (1 + total) * env.stored_bytes <= self.budget else None
        self._states = np.zeros((1 + total, env.state_size), np.float32) if env.cameras and keep else None
        self._moments = Moments(reader.steps, env.state_size) if env.state_size and keep else None
        self.digests = np.zeros(len(reader), np.uint32)
        _extend_digests(self.digests, self.actions, reader.edges)
        observed, most = [], max(1, READ_BYTES // max(env.stored_bytes, 8))
        for first in range(0, total, most):
            piece = reader.rows(first, last := min(first + most, total))
            begin, end = reader.row_edges.searchsorted([first + 1, last]) - [1, 0]
            _extend_digests(
                self.digests[begin:end], piece, (reader.row_edges[begin : end + 1] - first).clip(0)
            )
            if mask_part(env):
                observed.append(given(masks_in(piece, env)))
            if self._moments:
                self._moments.add(env.state(piece))
            if self._rows is not None:
                self._rows[1 + first : 1 + last] = piece
            if self._states is not None:
                self._states[1 + first : 1 + last] = env.state(piece)
            progress.update(int(end))
        if observed:
            masks = np.delete(np.concatenate(observed), reader.row_edges[1:][self.has_final] - 1, axis=0)
            masks |= are_dead_ends(masks, env.action_space)[:, None]
            is_own = reader.has("action_masks")[self._episode_of, None]
            self.masks = masks if self.masks is None else np.where(is_own, self.masks, masks)

    @cached_property
    def returns(self) -> list[float] | None:
        """Of each episode, or None unless all have rewards."""
        totals = np.add.reduceat(self.rewards, self.starts)
        return None if np.isnan(totals).any() else list(totals.tolist())

    @cached_property
    def summary(self) -> DemosSummary:
        return self.file.summary(self.file.returns() if self.blocks else self.returns)

    @cached_property
    def scale(self) -> Scale | None:
        """Of the observations' state, if they have any."""
        return self._moments.scale(self.env.categories) if self._moments else None

    @cached_property
    def ranges(self) -> tuple[tuple[float, float], ...]:
        """The least and the greatest value of each number of that state."""
        return tuple(map(tuple, self._moments.range.T.tolist())) if self._moments else ()

    @property
    def is_resident(self) -> bool:
        return self._rows is not None

    @property
    def are_decisions(self) -> bool:
        """Whether each step stands alone."""
        return bool(self.lengths.max() == 1)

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

    def endings(self) -> tuple[Array, Array]:
        """For each step, whether it terminated its episode, and whether the next observation was recorded."""
        terminal, has_next = np.zeros(len(self.rewards), bool), np.ones(len(self.rewards), bool)
        last = self.starts + self.lengths - 1
        terminal[last], has_next[last] = self.is_terminal, self.has_next
        return terminal, has_next

    def places(self, steps: Array, *, after: bool = False) -> Array:
        """The rows of the observation before each step, with a last axis for a stack from oldest to newest.

        With `after`, of the one after it; where that was not recorded, the one before stands in.
        """
        episodes = self.episodes_of(steps)
        within = steps - self.starts.take(episodes)
        if after:
            within = np.minimum(within + 1, self.lengths[episodes] + self.has_next[episodes] - 1)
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
        rows = self.reader.new_rows(len(wanted))
        if len(wanted) > 1:
            self.reader.gather(wanted[1:] - 1, rows[1:])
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


def read_features(path: Path, reader: DemosReader) -> Array:
    numbers = np.asarray(np.memmap(path, np.float32, "r", len(FEATURES_MARK)))
    return numbers.reshape(reader.steps + len(reader), -1)


@contextmanager
def open_store(
    path: StrPath, runtime: Runtime, *, for_training: bool = True, features: Path | None = None
) -> Iterator[Store]:
    """Unless it is `for_training`, its observations are only checked."""
    with DemosReader(path) as reader:
        yield read_store(reader, runtime, for_training=for_training, features=features)


def read_store(
    reader: DemosReader, runtime: Runtime, *, for_training: bool = True, features: Path | None = None
) -> Store:
    reader = in_blocks(reader)
    with Progress("checking", len(reader), "episodes", quiet=runtime.quiet, minor=True) as progress:
        return Store(
            reader,
            runtime.budget_mib() * 2**20 if for_training else 0,
            progress,
            read_features(features, reader) if features else None,
        )
