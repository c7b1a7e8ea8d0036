"""Episodes on their way to the file, in whatever types and shapes they came."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from peerpl.demos.episode import ENDINGS, Ending
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.cameras.frames import EpisodeFrames
from peerpl.importers.columns.arrays import BLOCK_VALUES, as_matrix, cells_of, ranges, side_by_side
from peerpl_serve.cameras import is_image_sized

Observations = Array | dict[str, Array]

TERMINATED, TRUNCATED = ENDINGS.index("terminated"), ENDINGS.index("truncated")
# `label` would mark an episode as the same one in another export, and `origin` is its own export.
_ABOUT = ("name", "demonstrator", "task", "episode_index", "file", "label", "origin")


def ending_of(terminated: object, truncated: object) -> Ending | None:
    return "terminated" if terminated else "truncated" if truncated else None


def steps_of(episode: str) -> Callable[[int], str]:
    return lambda step: f"step {step} of {episode}"


@dataclass(frozen=True, kw_only=True, eq=False)
class RawEpisode:
    """T actions and T or T + 1 observations, as a dataset's reader finds them. Nothing is checked.

    Attributes:
        cameras: the frames that go with the observations, which are then only the vectors.
        action_masks: T or T + 1 rows of flags.
        others: T values for each further role, such as success.
        place: names the row or step t in an error.
    """

    observations: Observations
    actions: Array
    rewards: Array | None = None
    action_masks: Array | None = None
    others: Mapping[str, Array] = field(default_factory=dict)
    ending: Ending | None = None
    cameras: dict[str, EpisodeFrames] = field(default_factory=dict)
    name: str | None = None
    demonstrator: str | None = None
    task: str | None = None
    episode_index: int | None = None
    place: Callable[[int], str]


@dataclass(frozen=True, kw_only=True, eq=False)
class Batch:
    """Episodes of the same shapes and types, end to end, so that NumPy is called once for all of them.

    Attributes:
        observations: under the key '' unless they are dictionaries.
        steps: by role, the actions and all else that has a row for each of them.
        endings: positions in ENDINGS.
        about: an array of objects for each thing that is known of every episode, such as its name.
        cameras: only in a batch of one episode.
        locate: names a step of an episode in an error.
    """

    observations: dict[str, Array]
    steps: dict[str, Array]
    lengths: Array
    has_final: Array
    endings: Array
    about: dict[str, Array]
    cameras: dict[str, EpisodeFrames]
    locate: Callable[[int, int], str]

    @cached_property
    def edges(self) -> Array:
        return np.append(0, self.lengths.cumsum())

    @cached_property
    def seen_edges(self) -> Array:
        return np.append(0, (self.lengths + self.has_final).cumsum())

    @cached_property
    def acted_on(self) -> Array:
        """The row of each step's observation."""
        return ranges(self.seen_edges[:-1], self.lengths)

    @cached_property
    def matrices(self) -> dict[str, Array]:
        """The observations and `steps`, with a column for every coordinate."""
        found = {"observations": side_by_side(list(self.observations.values())), **self.steps}
        return {role: as_matrix(values) for role, values in found.items()}

    def place(self, role: str, row: int) -> str:
        """Names a row of one of the `matrices`."""
        edges = self.seen_edges if role == "observations" else self.edges
        episode = int(np.searchsorted(edges, row, side="right")) - 1
        return self.locate(episode, int(row - edges[episode]))

    def noting(self, **about: Any) -> "Batch":
        """With one value for all its episodes, or a sequence with one for each."""
        return replace(self, about=self.about | about_of(len(self.lengths), about, ()))

    def parts(self, episodes: Array, starts: Array, stops: Array, has_final: Array) -> "Batch":
        """Stretches of its episodes' steps, as episodes of their own. One that stops early is cut off."""
        lengths = stops - starts
        seen = ranges(self.seen_edges[episodes] + starts, lengths + has_final)
        rows = ranges(self.edges[episodes] + starts, lengths)
        return Batch(
            observations={key: values[seen] for key, values in self.observations.items()},
            steps={role: values[rows] for role, values in self.steps.items()},
            lengths=lengths,
            has_final=has_final,
            endings=np.where(stops < self.lengths[episodes], TRUNCATED, self.endings[episodes]),
            about={name: values[episodes] for name, values in self.about.items()},
            cameras={key: own[seen[0] : seen[-1] + 1] for key, own in self.cameras.items() if seen.size},
            locate=lambda episode, step: self.locate(episodes[episode], starts[episode] + step),
        )

    def only(self, is_kept: Array) -> "Batch":
        if is_kept.all():
            return self
        kept = np.flatnonzero(is_kept)
        return self.parts(kept, np.zeros_like(kept), self.lengths[kept], self.has_final[kept])

    def shifted(self, roles: Iterable[str]) -> "Batch":
        """Each observation with the next step's values of these roles, so that the last is a final one."""
        lengths, late = np.maximum(self.lengths - 1, 0), set(roles)
        rows = ranges(self.edges[:-1], lengths)
        return replace(
            self,
            steps={role: values[rows + (role in late)] for role, values in self.steps.items()},
            lengths=lengths,
            has_final=self.has_final | (self.lengths > 0),
            locate=lambda episode, step: self.locate(episode, step + 1),
        )


def about_of(count: int, known: Mapping[str, Any], others: Sequence[str] = _ABOUT) -> dict[str, Array]:
    def column(value: Any) -> Array:
        return cells_of(value) if isinstance(value, list | np.ndarray) else np.full(count, value, object)

    return {name: column(known.get(name)) for name in {*others, *known}}


def _checked(episode: RawEpisode) -> Batch:
    steps, seen, where = len(episode.actions), episode.observations, f"the episode from {episode.place(0)}"
    parts = dict(seen) if isinstance(seen, dict) else {"": seen}
    lengths = {len(values) if values.ndim else 0 for values in parts.values()}
    lengths |= set(map(len, episode.cameras.values()))
    if steps and lengths not in ({steps}, {steps + 1}):
        found = " or ".join(f"{length:,}" for length in sorted(lengths))
        raise PeerPLError(f"{where} has {steps:,} actions and {found} observations")
    columns = {"rewards": episode.rewards, **episode.others} if steps else {}
    by_role = {"actions": episode.actions}
    for role, values in columns.items():
        if values is not None and (values.size != steps or values.shape[:1] != (steps,)):
            raise PeerPLError(f"{where} has {steps:,} actions and {role} of {values.shape}")
        by_role |= {} if values is None else {role: values.ravel()}
    if steps and (masks := episode.action_masks) is not None:
        if masks.dtype.kind not in "fiub" or not masks.ndim or len(masks) - steps not in (0, 1):
            raise PeerPLError(
                f"{where} has {steps:,} actions, and action masks that are not a row of flags for each "
                f"({masks.dtype} of {masks.shape}); --action-mask none imports it without them"
            )
        by_role["action_mask"] = as_matrix(masks)[:steps]
    for what, values in [*(("observations", own) for own in parts.values()), *by_role.items()]:
        if steps and values.dtype.kind not in "fiub":
            raise PeerPLError(
                f"the {what} at {episode.place(0)} are not numbers, but of the type {values.dtype}"
            )
    return Batch(
        observations=parts if steps else {},
        steps=by_role,
        lengths=np.array([steps]),
        has_final=np.array([steps > 0 and lengths == {steps + 1}]),
        endings=np.array([ENDINGS.index(episode.ending)]),
        about=about_of(1, {name: getattr(episode, name, None) for name in _ABOUT}),
        cameras=episode.cameras,
        locate=lambda _, step: episode.place(step),
    )


def _end_to_end(batches: Sequence[Batch]) -> Batch:
    """Of batches with one episode each."""

    def columns(name: str) -> dict[str, Array]:
        own = [getattr(batch, name) for batch in batches]
        return {key: np.concatenate([one[key] for one in own]) for key in own[0]}

    def array(name: str) -> Array:
        return np.concatenate([getattr(batch, name) for batch in batches])

    if len(batches) == 1:
        return batches[0]
    return Batch(
        observations=columns("observations"),
        steps=columns("steps"),
        lengths=array("lengths"),
        has_final=array("has_final"),
        endings=array("endings"),
        about=columns("about"),
        cameras={},
        locate=lambda episode, step: batches[episode].locate(0, step),
    )


def has_images(observations: Mapping[str, Any]) -> bool:
    return any(is_image_sized(values.shape[1:]) for values in observations.values())


def batched(episodes: Iterable[RawEpisode | Batch]) -> Iterator[Batch]:
    """Short episodes that are alike go together. One with images stays alone."""
    held: list[Batch] = []
    size, kinds = 0, None
    for episode in episodes:
        batch = episode if isinstance(episode, Batch) else _checked(episode)
        arrays = list(itertools.chain(batch.observations.items(), batch.steps.items()))
        own = [(key, values.dtype, values.shape[1:]) for key, values in arrays]
        is_alone = batch is episode or batch.cameras or has_images(batch.observations)
        if held and (is_alone or own != kinds or size >= BLOCK_VALUES or len(held) >= 1000):
            yield _end_to_end(held)
            held, size = [], 0
        if is_alone:
            yield batch
        else:
            held.append(batch)
            size, kinds = size + sum(values.size for _, values in arrays), own
    if held:
        yield _end_to_end(held)
