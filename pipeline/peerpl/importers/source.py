"""What every format is read into: episodes as the file has them, and what the file says about itself."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from peerpl.envs.field_types import Field
from peerpl.envs.names import Names
from peerpl.envs.spaces import ActionSpace, Array, ObservationSpace
from peerpl.envs.spec import Registration, Wrapper
from peerpl.errors import PeerPLError
from peerpl.importers.batches import Batch, RawEpisode, batched
from peerpl.runtime.env_kwargs import without_secrets


class Entry(NamedTuple):
    """A table's column of observations or actions. With `values`, its numbers are positions among those."""

    name: str
    shape: tuple[int, ...]
    values: tuple[str, ...] = ()
    is_flag: bool = False


@dataclass(kw_only=True)
class Source:
    """`episodes` can be called again, and reads a few episodes at a time.

    Attributes:
        settings: those of the settings that depend on the format which this one uses.
        continuous: whether actions are continuous, if the file says so without declaring their space.
        files: what is read besides the path that the user gave.
        names: of the coordinates and the actions, as far as the source has them.
        observed, acted: a table's columns.
        kept: its further columns that the file is to keep.
        owners: for each coordinate of a table's observation, its column among `observed`.
        may_repeat: whether it could hold exports that overlap.
        inferred: whether its spaces are only what the data showed to an earlier import.
    """

    format: str
    episodes: Callable[[], Iterable[RawEpisode | Batch]]
    settings: tuple[str, ...] = ()
    env: str | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: tuple[Wrapper, ...] = ()
    unplayable: str | None = None
    observation_space: ObservationSpace | None = None
    action_space: ActionSpace | None = None
    continuous: bool | None = None
    files: list[Path] = field(default_factory=list)
    names: Names = field(default_factory=Names)
    observed: Sequence[Entry] = ()
    acted: Sequence[Entry] = ()
    kept: tuple[Field, ...] = ()
    owners: Array | None = None
    may_repeat: bool = False
    registration: Registration | None = None
    inferred: bool = False
    teleoperated: bool = False
    fps: float | None = None

    def batches(self) -> Iterator[Batch]:
        return batched(self.episodes())

    def mapped(self, change: Callable[[Batch], Batch]) -> "Source":
        return replace(self, episodes=lambda: map(change, self.batches()))


def labelled(source: Source, file: str) -> Source:
    """With its file's name in those of its episodes and their steps."""

    def label(batch: Batch) -> Batch:
        def locate(episode: int, step: int) -> str:  # a file of one episode has named itself
            return f"{batch.locate(episode, step).removesuffix(' of ' + file.rpartition('/')[2])} of {file}"

        names = [None if own is None else f"{file}/{own}".removesuffix("/") for own in batch.about["name"]]
        return replace(batch.noting(name=names, file=file, origin=file), locate=locate)

    return source.mapped(label)


def _agreed(name: str, sources: Sequence[Source]) -> Any:
    """What those of the sources that state it have."""
    stated = [value for source in sources if (value := getattr(source, name)) is not None]
    if other := [value for value in stated if value != stated[0]]:
        first, second = (
            without_secrets(one) if name == "env_kwargs" else one for one in (stated[0], other[0])
        )
        shown = "" if name == "wrappers" else f": {first} and {second}"  # their arguments may be secret
        raise PeerPLError(f"its sources differ in their {name.replace('_', ' ')}{shown}")
    return stated[0] if stated else None


def joined(sources: Sequence[Source]) -> Source:
    if not sources:
        raise PeerPLError("it holds no steps")
    if len(sources) == 1:
        return sources[0]
    words = {tuple(one.values for one in (*s.observed, *s.acted) if one.values) for s in sources}
    if len(words) > 1:
        raise PeerPLError("some of its sources have words where others have numbers; import them apart")
    main = next((source for source in sources if source.env), sources[0])
    named = [source for source in sources if source.env]
    agreed = {name: _agreed(name, named) for name in ("env", "env_kwargs", "wrappers") if named}
    agreed |= {
        name: _agreed(name, sources) for name in ("observation_space", "action_space", "continuous", "fps")
    }
    return replace(
        main,
        **agreed,
        format=", ".join(dict.fromkeys(source.format for source in sources)),
        episodes=lambda: (episode for source in sources for episode in source.episodes()),
        settings=tuple({name for source in sources for name in source.settings}),
        files=[file for source in sources for file in source.files],
        unplayable=next((source.unplayable for source in sources if source.unplayable), None),
        names=max(
            (source.names for source in sources),
            key=lambda names: (len(names.choices), len(names.observations)),
        ),
        kept=main.kept if all(source.kept == main.kept for source in sources) else (),
        may_repeat=True,
        teleoperated=any(source.teleoperated for source in sources),
    )
