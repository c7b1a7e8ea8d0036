"""Several sources as one, in which an episode that overlapping exports repeat is kept once."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from peerpl.demos.importers.source import Context, RawEpisode, Source
from peerpl.errors import PeerPLError

_AGREED = ("env", "env_kwargs", "wrappers", "observation_space", "action_space", "continuous")
_MANY_VALUES = 4096


def labelled(source: Source, file: str) -> Source:
    """With its file's name in those of its episodes and their steps."""

    def label(episode: RawEpisode) -> RawEpisode:
        name = f"{file}/{episode.name}" if episode.name else None
        return replace(episode, name=name, origin=file, place=lambda step: f"{episode.place(step)} of {file}")

    return replace(source, episodes=lambda: map(label, source.episodes()))


def joined(sources: Sequence[Source]) -> Source:
    if not sources:
        raise PeerPLError("it holds no steps")
    if len(sources) == 1:
        return sources[0]
    main = next((source for source in sources if source.env), sources[0])
    agreed = {}
    for name in _AGREED:
        stated = [
            getattr(one, name)
            for one in sources
            if (one.env if name.startswith(("env", "wr")) else getattr(one, name) is not None)
        ]
        if other := [value for value in stated if value != stated[0]]:
            raise PeerPLError(
                f"its sources differ in their {name.replace('_', ' ')}: {stated[0]} and {other[0]}"
            )
        agreed[name] = stated[0] if stated else getattr(main, name)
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
    )


def without_repeats(episodes: Iterable[RawEpisode], context: Context) -> Iterator[RawEpisode]:
    """A repeat has the same steps, and the same label or another export.

    In a small world of whole numbers, honest episodes are often alike, so there only the label counts.
    """
    origins: dict[bytes, str] = {}
    named: set[bytes] = set()
    repeats = 0
    for episode in episodes:
        seen, steps = episode.observations, len(episode.actions)
        parts = [np.asarray(part)[:steps] for part in (seen.values() if isinstance(seen, dict) else [seen])]
        digest = hashlib.blake2b(digest_size=16)
        for values in (*parts, episode.actions, *(() if episode.rewards is None else [episode.rewards])):
            digest.update(
                values.tobytes()
                if (values.itemsize == 1 and values.ndim > 2) or values.dtype.kind not in "fiub"
                else values.astype(float).tobytes()
            )
        content = digest.digest()
        digest.update(episode.label.encode(errors="replace"))
        is_repeat = bool(episode.label) and digest.digest() in named
        if not is_repeat and origins.setdefault(content, episode.origin) != episode.origin:
            is_repeat = any(part.size > _MANY_VALUES or (part != np.rint(part)).any() for part in parts)
        named.add(digest.digest())
        repeats += is_repeat
        if not is_repeat:
            yield episode
    context.left_out["repeated episodes"] = repeats
