"""Who demonstrated each episode."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import Batch
from peerpl.importers.columns.labels import BLANK, Labels
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import in_order, listing
from peerpl.importers.source import Source


def most_named(
    role: str, codes: Array, lengths: Array, locate: Callable[[int, int], str], draft: Draft
) -> Array:
    """For each episode, the label that most of its steps have."""
    episodes, is_named = np.repeat(np.arange(len(lengths)), lengths), codes != BLANK
    pairs, counts = np.unique((episodes[is_named] << 32) + codes[is_named], return_counts=True)
    if (shared := np.flatnonzero(np.diff(pairs >> 32) == 0)).size:
        where = f"the episode from {locate(pairs[shared[0]] >> 32, 0)}"
        draft.warn_once(
            f"several {role}s", f"several {role}s share {where}; it goes to the one with most steps"
        )
    most, pairs = np.full(len(lengths), BLANK), pairs[np.lexsort((-pairs, counts))]
    most[pairs >> 32] = pairs & (2**32 - 1)  # the last assignment to each episode stands
    return most


def main_label(role: str, cells: Any, where: str, draft: Draft) -> str | None:
    """From a name or a number, for the whole episode or for each of its steps."""
    labels = draft.people if role == "demonstrator" else Labels()
    codes = labels.codes(np.ravel(cells))
    return labels.named(most_named(role, codes, np.array([len(codes)]), lambda *_: where, draft))[0]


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


def people_of(paths: Sequence[Path], logs: Sequence[Path], draft: Draft) -> list[str] | None:
    """The demonstrator of each log, if the user says that each source is one. A lone folder holds them."""
    if not paths or draft.config.demonstrator != "source":
        return None
    if len(paths) == 1 and logs != paths:
        paths = list(dict.fromkeys(paths[0] / log.relative_to(paths[0]).parts[0] for log in logs))
    names = dict(zip(paths, _short(paths), strict=True))
    return [next(names[one] for one in (log, *log.parents) if one in names) for log in logs]


def by_source(source: Source, people: dict[str, str], draft: Draft) -> Source:
    """`people` has the demonstrator of each file."""

    def credited(batch: Batch) -> Batch:
        if None in (names := [people.get(file) or people.get("") for file in batch.about["file"]]):
            raise PeerPLError("--demonstrator source cannot tell whose files these are; save each as an npz")
        return batch.noting(demonstrator=names)

    draft.decide("demonstrator: one for each source")
    return source.mapped(credited)


def report_demonstrators(counts: Counter[str | None], draft: Draft) -> None:
    names = in_order(name for name in counts if name)
    if not names and draft.config.demonstrator not in (None, "none"):
        raise PeerPLError(f"--demonstrator {draft.config.demonstrator} names nobody in any episode")
    if names:
        draft.decide(
            f"episodes by demonstrator: {listing([f'{name:.30} {counts[name]:,}' for name in names])}"
        )
    if names and counts[None]:
        draft.warn(f"{counts[None]:,} of the {counts.total():,} episodes have no demonstrator")
