"""Demonstrated episodes: one, or many by columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from peerpl.envs.spaces import Array, DictSpace

Ending = Literal["terminated", "truncated"]
ENDINGS: tuple[Ending | None, ...] = (None, "terminated", "truncated")
ACTIONS = ("actions", "clean_actions", "executed_actions")
BY_STEP = (*ACTIONS, "rewards", "action_masks", "propensities", "interventions", "kept")


@dataclass(frozen=True, kw_only=True, eq=False)
class Episode:
    """T steps. What was not recorded is None.

    Attributes:
        stored: (T + 1, ...) observations, or (T, ...) without the final one. With `frame_stack`, only
            the newest frame of each.
        actions: (T, ...) labels, with any injected noise.
        rewards: (T,) true rewards.
        ending: why the episode ended.
        clean_actions: (T, ...) the actions before injected noise, for diagnostics.
        executed_actions: (T, ...) what the environment received, where a supervisor gave other labels.
        action_masks: (T, choices), true at the actions that were legal before each step.
        propensities: (T,) the chance that the logger gave to each action that it took.
        interventions: (T,) true where a supervisor had taken over.
        kept: (T, columns) further columns of the log, which the file's `kept` names.
        success: whether it did its task.
        task: which task it had.
        frame_stack: how many frames make an observation.
        name: what its source called it.
        source: the file that it came from, if several were imported.
        demonstrator: who demonstrated it.
        episode_index: its number in the LeRobot dataset that it came from.
        space: with cameras, what the rows of bytes in `stored` hold.
    """

    stored: Array
    actions: Array
    rewards: Array | None = None
    ending: Ending | None = None
    clean_actions: Array | None = None
    executed_actions: Array | None = None
    action_masks: Array | None = None
    propensities: Array | None = None
    interventions: Array | None = None
    kept: Array | None = None
    success: bool | None = None
    task: str | None = None
    frame_stack: int | None = None
    name: str | None = None
    source: str | None = None
    demonstrator: str | None = None
    episode_index: int | None = None
    space: DictSpace | None = None

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def parts(self) -> dict[str, Array] | None:
        """With cameras, the observations by their keys."""
        return self.space.split(self.stored) if self.space else None

    @property
    def observations(self) -> Array:
        """Exactly what the demonstrator saw. Atari stacks are a read-only view, blank before the start."""
        if self.frame_stack is None:
            return self.stored
        blank = np.zeros((self.frame_stack - 1, *self.stored.shape[1:]), self.stored.dtype)
        frames = np.concatenate([blank, self.stored])
        return np.moveaxis(np.lib.stride_tricks.sliding_window_view(frames, self.frame_stack, axis=0), -1, 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class StreamedEpisode(Episode):
    """One that is written without its frames being in memory. `stored` is only its state."""

    frames: Mapping[str, Iterable[Array]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Episodes:
    """Many episodes without cameras, end to end, so that none of them costs a call of its own.

    Attributes:
        lengths: (n,) the steps of each.
        has_final: (n,) whether `stored` has a final observation after that episode's others.
        endings: (n,) positions in ENDINGS.
        successes: (n,) booleans.
        names, sources, demonstrators, tasks: one for each episode. The rest have an Episode's rows.
    """

    lengths: Array
    has_final: Array
    endings: Array
    stored: Array
    actions: Array
    rewards: Array | None = None
    action_masks: Array | None = None
    propensities: Array | None = None
    interventions: Array | None = None
    kept: Array | None = None
    successes: Array | None = None
    names: Sequence[str | None] | None = None
    sources: Sequence[str | None] | None = None
    demonstrators: Sequence[str | None] | None = None
    tasks: Sequence[str | None] | None = None
    episode_indices: Sequence[int | None] | None = None

    def __iter__(self) -> Iterator[Episode]:
        edges, seen = np.cumsum([0, *self.lengths]), np.cumsum([0, *(self.lengths + self.has_final)])
        by_episode: dict[str, Any] = {
            "success": None if self.successes is None else self.successes.tolist(),
            "name": self.names,
            "source": self.sources,
            "demonstrator": self.demonstrators,
            "task": self.tasks,
            "episode_index": self.episode_indices,
        }
        for at, ending in enumerate(self.endings):
            steps = slice(edges[at], edges[at + 1])
            yield Episode(
                stored=self.stored[seen[at] : seen[at + 1]],
                ending=ENDINGS[ending],
                **{name: own[steps] for name in BY_STEP if (own := getattr(self, name, None)) is not None},
                **{name: own[at] for name, own in by_episode.items() if own is not None},
            )
