"""Several sources as one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from peerpl.errors import PeerPLError
from peerpl.importers.source import RawEpisode, Source
from peerpl.runtime.env_kwargs import without_secrets


def labelled(source: Source, file: str) -> Source:
    """With its file's name in those of its episodes and their steps."""

    def label(episode: RawEpisode) -> RawEpisode:
        def place(step: int) -> str:  # a file of one episode has named itself
            return f"{episode.place(step).removesuffix(' of ' + file.rpartition('/')[2])} of {file}"

        name = None if episode.name is None else f"{file}/{episode.name}".removesuffix("/")
        return replace(episode, name=name, file=file, origin=file, place=place)

    return replace(source, episodes=lambda: map(label, source.episodes()))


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
        may_repeat=True,
        teleoperated=any(source.teleoperated for source in sources),
    )
