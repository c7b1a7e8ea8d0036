"""Episodes as every pass reads them: sound, paired with their actions, and many short ones at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from peerpl.envs.masks import MASK_KEY
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns import BLOCK_VALUES, as_matrix, side_by_side
from peerpl.importers.filming import with_films
from peerpl.importers.source import Context, RawEpisode, Source, counted

_FLOAT32_MAX = float(np.finfo(np.float32).max)  # networks compute in float32
MASKS = "action mask"


def parts_of(episode: RawEpisode) -> dict[str, Array]:
    return episode.observations if isinstance(episode.observations, dict) else {"": episode.observations}


def _joined(arrays: list[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


@dataclass
class Batch:
    """Episodes of the same shapes and types, end to end, so that NumPy is called once for all of them.

    `observations` has the key '' unless they are dictionaries.
    """

    episodes: list[RawEpisode]

    def __post_init__(self) -> None:
        parts = [parts_of(episode) for episode in self.episodes]
        self.observations = {key: _joined([own[key] for own in parts]) for key in parts[0]}
        self.actions = _joined([episode.actions for episode in self.episodes])
        rewards = [episode.rewards for episode in self.episodes if episode.rewards is not None]
        self.rewards = _joined(rewards).ravel() if rewards else None
        masks = [episode.action_masks for episode in self.episodes if episode.action_masks is not None]
        self.masks = _joined(masks) if masks else None
        key = next(iter(parts[0]))
        self.seen_edges = np.cumsum([0, *(len(own[key]) for own in parts)])
        self.edges = np.cumsum([0, *(len(episode.actions) for episode in self.episodes)])

    @cached_property
    def matrices(self) -> dict[str, Array]:
        """The observations, the actions and any rewards and masks, with a column for every coordinate."""
        found = {"observations": side_by_side(list(self.observations.values())), "actions": self.actions}
        optional = {"rewards": self.rewards, MASKS: self.masks}
        return {what: as_matrix(own) for what, own in {**found, **optional}.items() if own is not None}

    def locate(self, what: str, rows: Array) -> tuple[Array, Array]:
        """The episode and the step of each of these rows of one of the `matrices`."""
        edges = self.seen_edges if what == "observations" else self.edges
        episodes = np.searchsorted(edges, rows, side="right") - 1
        return episodes, rows - edges[episodes]

    def place(self, what: str, row: int) -> str:
        (episode,), (step,) = self.locate(what, np.array([row]))
        return self.episodes[int(episode)].place(int(step))

    def column(self, what: str, at: int, source: Source) -> str:
        """A coordinate, by its name if it has one."""
        if names := getattr(source.names, what, ()):
            return f"its {what}, under '{names[at]}'"
        for key, values in self.observations.items() if what == "observations" else ():
            if key and at < values[0].size:
                return f"its observations, at entry {at} of '{key}'"
            at -= values[0].size if key else 0
        return f"its {what}, at entry {at}" if self.matrices[what].shape[1] > 1 else f"its {what}"


def _checked(episode: RawEpisode) -> RawEpisode:
    steps, parts, rewards = len(episode.actions), parts_of(episode), episode.rewards
    lengths = {len(values) if values.ndim else 0 for values in parts.values()}
    lengths |= set(map(len, episode.cameras.values()))
    if lengths not in ({steps}, {steps + 1}):
        found = " or ".join(f"{length:,}" for length in sorted(lengths))
        raise PeerPLError(
            f"the episode from {episode.place(0)} has {steps:,} actions and {found} observations"
        )
    if rewards is not None and not rewards.size == len(rewards) == steps:
        raise PeerPLError(
            f"the episode from {episode.place(0)} has {steps:,} actions and rewards of {rewards.shape}"
        )
    return episode


def _shifted(episode: RawEpisode) -> RawEpisode:
    """Each observation goes with the action of the next row. The first action has none, and is left out."""
    if any(len(values) != len(episode.actions) for values in parts_of(episode).values()):
        raise PeerPLError(
            "--shift needs as many observations as actions, and this source has its final ones too"
        )
    rewards = None if episode.rewards is None else episode.rewards[1:]
    masks = None if episode.action_masks is None else episode.action_masks[1:]
    return replace(
        episode,
        actions=episode.actions[1:],
        rewards=rewards,
        action_masks=masks,
        place=lambda step: episode.place(step + 1),
    )


def _with_masks_read(episode: RawEpisode, context: Context) -> RawEpisode:
    """With a row for each action, which is 1 at the choices that were legal before it."""
    config, steps, masks = context.config, len(episode.actions), episode.action_masks
    marks, observed = config.mask_marks, parts_of(episode).get(MASK_KEY)
    if observed is not None and (masks is None or config.shift) and context.mask_key == MASK_KEY:
        masks, marks = observed, "next" if config.shift else marks
    if masks is None or not steps:
        return episode
    if masks.dtype.kind not in "fiub" or not masks.ndim or len(masks) - steps not in (0, 1):
        raise PeerPLError(
            f"the episode from {episode.place(0)} has {steps:,} actions, and action masks that are not a row "
            f"of flags for each ({masks.dtype} of {masks.shape}); --action-mask none imports it without them"
        )
    masks = as_matrix(masks)[:steps]
    if marks == "illegal":
        masks = np.where((masks == 0) | (masks == 1), masks == 0, masks)
    elif marks == "next":  # nothing says what was legal at first
        masks = np.concatenate([np.ones_like(masks[:1]), masks[:-1]])
    if config.drop_missing:
        masks = np.where(masks.any(axis=1, keepdims=True), masks, np.nan)
    return replace(episode, action_masks=masks)


def _paired(episodes: Iterable[RawEpisode], context: Context) -> Iterator[RawEpisode]:
    lost = empty = 0
    for episode in episodes:
        episode = _with_masks_read(episode, context)
        if context.config.shift and len(episode.actions):
            first = episode.actions[:1]
            is_filler = episode.rewards is not None and not episode.rewards[:1].any() and not first.any()
            lost += not (is_filler or (first.dtype.kind == "f" and np.isnan(first).all()))
            episode = _shifted(episode)
        if len(episode.actions):
            yield _checked(with_films(episode, context))
        else:
            empty += 1
    if context.config.shift:
        context.decide("shift: each observation goes with the next row's action")
    context.left_out["first actions and their rewards, which have no observation"] = lost
    context.left_out["episodes in which no step has both an observation and an action"] = empty


def _batched(episodes: Iterable[RawEpisode]) -> Iterator[Batch]:
    held: list[RawEpisode] = []
    values, kinds = 0, None
    for episode in episodes:
        arrays = [*parts_of(episode).items(), ("actions", episode.actions), ("rewards", episode.rewards)]
        arrays.append((MASKS, episode.action_masks))
        own = [(key, array.dtype, array.shape[1:]) for key, array in arrays if array is not None]
        if held and (own != kinds or episode.cameras or values >= BLOCK_VALUES or len(held) >= 1000):
            yield Batch(held)
            held, values = [], 0
        if own != kinds and (odd := [(key, dtype) for key, dtype, _ in own if dtype.kind not in "fiub"]):
            key, dtype = odd[0]
            what = key if key in ("actions", "rewards") else "observations"
            raise PeerPLError(f"the {what} at {episode.place(0)} are not numbers, but of the type {dtype}")
        held.append(episode)
        values, kinds = values + sum(array.size for _, array in arrays if array is not None), own
    if held:
        yield Batch(held)


def _steps(episode: RawEpisode, start: int, stop: int, seen_stop: int) -> RawEpisode:
    parts = {key: values[start:seen_stop] for key, values in parts_of(episode).items()}
    return replace(
        episode,
        observations=parts.get("", parts),
        cameras={key: film[start:seen_stop] for key, film in episode.cameras.items()},
        actions=episode.actions[start:stop],
        rewards=None if episode.rewards is None else episode.rewards[start:stop],
        action_masks=None if episode.action_masks is None else episode.action_masks[start:stop],
        ending=episode.ending if stop == len(episode.actions) else "truncated",
        name=f"{episode.name} from step {start}" if episode.name and start else episode.name,
        place=lambda step: episode.place(start + step),
    )


class _Missing:
    """Counts the rows that hold a value which no network could use, and takes them out."""

    def __init__(self, source: Source, context: Context) -> None:
        self._source, self._context = source, context
        self._first, self._remedy = "", ""
        self._rows = self._episodes = 0

    def _describe(self, batch: Batch, what: str, row: int) -> None:
        values = batch.matrices[what][row]
        at = int(np.argmax(~(np.abs(values) <= np.float64(_FLOAT32_MAX))))
        value = f"{values[at]:.8g}, which is finite but too large for float32,"
        if not np.isfinite(values[at]):
            value = "a missing or NaN value" if np.isnan(values[at]) else "an infinite value"
        self._first = f"{batch.place(what, row)} has {value} in {batch.column(what, at, self._source)}"
        if setting := {"rewards": "--rewards", MASKS: "--action-mask"}.get(what):
            self._remedy = f"; {setting} none imports a table without them"

    def without(self, batch: Batch) -> Iterator[Batch]:
        faults: dict[int, set[int]] = {}
        unseen: set[tuple[int, int]] = set()
        for what, values in batch.matrices.items():
            if (
                values.dtype.kind != "f"
                or max(float(values.max(initial=0)), -float(values.min(initial=0))) <= _FLOAT32_MAX
            ):
                continue
            rows = np.flatnonzero(~(np.abs(values) <= np.float64(_FLOAT32_MAX)).all(axis=1))
            for row, episode, step in zip(
                rows, *(own.tolist() for own in batch.locate(what, rows)), strict=True
            ):
                faults.setdefault(episode, set())
                if what == "observations":
                    unseen.add((episode, step))
                # Some logs leave the final observation empty.
                if step < len(batch.episodes[episode].actions) or not np.isnan(values[row]).all():
                    faults[episode].add(step)
                    if not self._first:
                        self._describe(batch, what, row)
        if not faults:
            yield batch
            return
        kept = []
        for at, episode in enumerate(batch.episodes):
            steps, seen = len(episode.actions), batch.seen_edges[at + 1] - batch.seen_edges[at]
            bad = sorted(faults.get(at, ()))
            self._rows, self._episodes = self._rows + len(bad), self._episodes + bool(bad)
            if bad and self._context.config.drop_missing != "rows":
                continue
            for start, stop in zip([0, *(step + 1 for step in bad)], [*bad, steps], strict=True):
                if start < stop:
                    kept.append(_steps(episode, start, stop, min(seen, stop + ((at, stop) not in unseen))))
        yield from _batched(kept)

    def finish(self) -> None:
        if (asked := self._context.config.drop_missing) is None and self._first:
            raise PeerPLError(
                f"{self._first} ({counted(self._rows, 'such row')} in all). --drop-missing rows leaves them "
                f"out, and --drop-missing episodes their {counted(self._episodes, 'episode')}{self._remedy}"
            )
        if asked:
            self._context.left_out[f"{asked} with a missing value"] = (
                self._rows if asked == "rows" else self._episodes
            )


def usable_batches(source: Source, context: Context) -> Iterator[Batch]:
    episodes, missing = _paired(source.episodes(), context), _Missing(source, context)
    for batch in _batched(episodes):
        yield from missing.without(batch)
    missing.finish()
