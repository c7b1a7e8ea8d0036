"""Who demonstrated each episode."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.labels import BLANK, Labels, folded
from peerpl.importers.roles import in_order, listing
from peerpl.importers.source import Context, RawEpisode, Source
from peerpl.importers.survey import Survey


def most_named(codes: Any, names: Sequence[str], where: str, context: Context) -> str | None:
    """Whoever has most of an episode's rows, given a code for each."""
    counts = np.bincount(codes[codes != BLANK])
    if np.count_nonzero(counts) > 1:
        warning = f"several demonstrators share {where}; such an episode goes to the one with most steps"
        context.warn_once("several demonstrators", warning)
    name = names[int(counts.argmax())] if counts.size else None
    return name and context.people.setdefault(folded(name), name)


def main_demonstrator(cells: Any, where: str, context: Context) -> str | None:
    """From a name or a number, for the whole episode or for each of its steps."""
    labels = Labels(folded)
    return most_named(labels.codes(np.ravel(cells)), labels.names, where, context)


def _short(paths: Sequence[Path]) -> list[str]:
    """What tells each path from the others: alice/log.csv is alice beside bob/log.csv."""
    parts = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100
    while len({own[-1] for own in parts}) == 1 and len(parts) > 1 and min(map(len, parts)) > 2:
        parts = [own[:-1] for own in parts]
    shared = len(Path(os.path.commonpath([Path(*own[:-1]) for own in parts])).parts)
    whole = ["/".join(own[shared:]) for own in parts]
    bare = [
        name.removesuffix(path.suffix) if path.is_file() else name
        for name, path in zip(whole, paths, strict=True)
    ]
    return bare if len(set(bare)) == len(bare) else whole


def people_of(paths: Sequence[Path], logs: Sequence[Path], context: Context) -> list[str] | None:
    """The demonstrator of each log, if the user says that each source is one. A lone folder holds them."""
    if not paths or context.config.demonstrator != "source":
        return None
    if len(paths) == 1 and logs != paths:
        paths = list(dict.fromkeys(paths[0] / log.relative_to(paths[0]).parts[0] for log in logs))
    names = dict(zip(paths, _short(paths), strict=True))
    return [next(names[one] for one in (log, *log.parents) if one in names) for log in logs]


def by_source(source: Source, people: dict[str, str], survey: Survey, context: Context) -> Source:
    """`people` has the demonstrator of each file."""

    def person(file: str) -> str | None:
        return people.get(file) or people.get("")

    def credited(episode: RawEpisode) -> RawEpisode:
        return replace(episode, demonstrator=person(episode.file))

    counts = Counter[str | None]()
    for file, episodes in survey.files.items():
        counts[person(file)] += episodes
    if None in counts:
        raise PeerPLError("--demonstrator source cannot tell whose .npy files these are; save each as an npz")
    context.decide("demonstrator: one for each source")
    survey.demonstrators = counts
    return replace(source, episodes=lambda: map(credited, source.episodes()))


def report_demonstrators(counts: Counter[str | None], context: Context) -> None:
    names = in_order(name for name in counts if name)
    if not names and context.config.demonstrator not in (None, "none"):
        raise PeerPLError(f"--demonstrator {context.config.demonstrator} names nobody in any episode")
    if names:
        context.decide(
            f"episodes by demonstrator: {listing([f'{name:.30} {counts[name]:,}' for name in names])}"
        )
    if names and counts[None]:
        context.warn(f"{counts[None]:,} of the {counts.total():,} episodes have no demonstrator")
