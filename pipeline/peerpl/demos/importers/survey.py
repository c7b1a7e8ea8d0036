"""The first pass over a source: episodes are checked and put in order, and their values are measured."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from peerpl.demos.importers.source import Context, RawEpisode, Source
from peerpl.demos.layout import MAX_EPISODES, MAX_STEPS
from peerpl.envs.spaces import Array, fault_in, is_image_sized
from peerpl.errors import PeerPLError


def first_fault(values: Array, test: Array) -> tuple[int, object]:
    """The first step at which `test` holds, and the value there."""
    step = int(np.argwhere(test)[0][0])
    return step, values[test].flat[0]


def _check_numbers(values: Array, what: str, episode: RawEpisode) -> None:
    if values.dtype.kind not in "fiub":
        raise PeerPLError(f"the {what} at {episode.place(0)} are not numbers, but of the type {values.dtype}")
    if fault_in(values):
        step = next(step for step in range(len(values)) if fault_in(values[step : step + 1]))
        remedy = "; --rewards none imports a table without them" if what == "rewards" else ""
        raise PeerPLError(f"{episode.place(step)} has a missing, NaN or infinite value in its {what}{remedy}")


def parts_of(episode: RawEpisode) -> dict[str, Array]:
    return episode.observations if isinstance(episode.observations, dict) else {"": episode.observations}


def _shifted(episode: RawEpisode) -> RawEpisode:
    """Each observation goes with the action of the next row. The first action has none, and is left out."""
    if any(len(values) != len(episode.actions) for values in parts_of(episode).values()):
        raise PeerPLError(
            "--shift needs as many observations as actions, and this source has its final ones too"
        )
    rewards = None if episode.rewards is None else episode.rewards[1:]
    return replace(
        episode, actions=episode.actions[1:], rewards=rewards, place=lambda step: episode.place(step + 1)
    )


def _checked(episode: RawEpisode) -> RawEpisode:
    steps, parts, rewards = len(episode.actions), parts_of(episode), episode.rewards
    lengths = sorted({len(values) if values.ndim else 0 for values in parts.values()})
    if lengths not in ([steps], [steps + 1]):
        raise PeerPLError(
            f"the episode from {episode.place(0)} has {steps:,} actions and {lengths[-1]:,} observations"
        )
    if rewards is not None and not rewards.size == len(rewards) == steps:
        raise PeerPLError(
            f"the episode from {episode.place(0)} has {steps:,} actions and rewards of {rewards.shape}"
        )
    for values in parts.values():
        _check_numbers(values, "observations", episode)
    _check_numbers(episode.actions, "actions", episode)
    if rewards is not None:
        _check_numbers(rewards, "rewards", episode)
    # A lone image is an ordinary observation, whatever key it came under.
    (only, *others) = parts.values()
    is_image = not others and is_image_sized(only.shape[1:])
    return replace(episode, observations=only) if is_image else episode


def usable_episodes(source: Source, context: Context) -> Iterator[RawEpisode]:
    lost = empty = 0
    for episode in source.episodes():
        if context.config.shift and len(episode.actions):
            first = episode.actions[:1]
            lost += not (first.dtype.kind == "f" and np.isnan(first).all())
            episode = _shifted(episode)
        if len(episode.actions):
            yield _checked(episode)
        else:
            empty += 1
    if context.config.shift:
        context.decide("shift: each observation goes with the next row's action")
    if lost:
        context.warn(
            f"the shift leaves out {lost:,} first actions and their rewards, which have no observation"
        )
    if empty:
        context.warn(
            f"{empty:,} episodes have no step with both an observation and an action, and are left out"
        )


@dataclass
class Extent:
    """What some values have been so far. `low` and `high` are over the steps, for each entry."""

    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    low: Array
    high: Array
    whole: bool = True

    @classmethod
    def of(cls, values: Array) -> "Extent":
        return cls(values.shape[1:], values.dtype, values[0], values[0])

    def add(self, values: Array, what: str, episode: RawEpisode) -> None:
        if values.shape[1:] != self.shape:
            raise PeerPLError(
                f"the {what} at {episode.place(0)} have the shape {values.shape[1:]}, "
                f"and earlier ones {self.shape}"
            )
        self.dtype = np.result_type(self.dtype, values.dtype)
        self.low, self.high = (
            np.minimum(self.low, values.min(axis=0)),
            np.maximum(self.high, values.max(axis=0)),
        )
        self.whole = self.whole and (values.dtype.kind != "f" or bool((values == np.rint(values)).all()))


def _slides(stacks: Array) -> bool:
    """Whether each stack is the one before it with a new frame, and the first is blank but for its last."""
    if stacks.ndim == 3:
        return True
    frames = np.moveaxis(stacks, -1, 1) if stacks.shape[3] < stacks.shape[1] else stacks
    return not frames[0, :-1].any() and np.array_equal(frames[1:, :-1], frames[:-1, 1:])


@dataclass
class Survey:
    """`observations` has the key '' unless they are dictionaries."""

    observations: dict[str, Extent] = field(default_factory=dict)
    actions: Extent = field(init=False)
    episodes: int = 0
    steps: int = 0
    stacks_slide: bool = True

    def add(self, episode: RawEpisode) -> None:
        parts = parts_of(episode)
        if not self.episodes:
            self.observations = {key: Extent.of(values) for key, values in parts.items()}
            self.actions = Extent.of(episode.actions)
        if parts.keys() != self.observations.keys():
            raise PeerPLError(f"the observations at {episode.place(0)} have other keys than earlier ones")
        for key, values in parts.items():
            self.observations[key].add(values, "observations", episode)
            self.stacks_slide = self.stacks_slide and values.ndim in (3, 4) and _slides(values)
        self.actions.add(episode.actions, "actions", episode)
        self.episodes, self.steps = self.episodes + 1, self.steps + len(episode.actions)
        if self.episodes > MAX_EPISODES or self.steps > MAX_STEPS:
            raise PeerPLError(f"it is past the limit of {MAX_EPISODES:,} episodes or {MAX_STEPS:,} steps")
