"""One demonstrated episode."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from peerpl.envs.spaces import Array, DictSpace

Ending = Literal["terminated", "truncated"]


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
        action_masks: (T, choices), true at the actions that were legal before each step.
        frame_stack: how many frames make an observation.
        name: what its source called it.
        demonstrator: who demonstrated it.
        episode_index: its number in the LeRobot dataset that it came from.
        space: with cameras, what the rows of bytes in `stored` hold.
    """

    stored: Array
    actions: Array
    rewards: Array | None = None
    ending: Ending | None = None
    clean_actions: Array | None = None
    action_masks: Array | None = None
    frame_stack: int | None = None
    name: str | None = None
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
