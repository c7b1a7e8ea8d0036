"""Files that follow on from each other within an episode, and exports that hold the same episodes."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.importers.batches import Batch
from peerpl.importers.columns.arrays import NO_ROWS, as_matrix, has_fractions, width
from peerpl.importers.draft import Draft
from peerpl.importers.source import Source
from peerpl.importers.table import Table

_MANY_VALUES = 4096


def continued(table: Table, cuts: Array) -> Array:
    """The edges between pieces at which an episode goes on, as in a rotated log. None is among `cuts`."""
    at = np.arange(1, len(table.pieces))
    if "episode_id" not in table.columns or "env_index" in table.columns or not at.size or table.extra.any():
        return NO_ROWS
    at = at[(table.filled[at - 1] == table.edges[at]) & ~np.isin(table.edges[at], cuts)]
    rows, ids, seen = table.edges[at], table.columns["episode_id"], table.columns["observations"]
    goes_on = (ids[rows - 1] == ids[rows]) & ~np.isin(rows - 1, table.blank)
    if (steps := table.columns.get("step")) is not None:
        return np.asarray(rows[goes_on & (steps[rows] == steps[rows - 1] + 1)])
    starts = np.append(0, 1 + np.flatnonzero(np.diff(ids)))
    # Files that each hold one episode often give them all the same id, or number them anew.
    is_one_flagged = len(starts) == 1 and cuts.size
    if not (is_one_flagged or 1 < len(starts) == len(np.unique(ids[starts]))):
        goes_on &= ids[table.edges[at - 1]] != ids[rows]

    def is_new(row: int) -> bool:  # an export may repeat the last episode
        earlier = seen[starts[np.searchsorted(starts, row) - 1] : row]
        return not width(seen) or not as_matrix(earlier == seen[row : row + 1]).all(axis=1).any()

    return np.array([row for row in rows[goes_on] if is_new(row)], np.int64)


def partial_copies(table: Table, starts: Array, stops: Array) -> list[int]:
    """The episodes that an export begins or ends within, and that another export holds whole."""
    if "episode_id" not in table.columns or len(table.pieces) == 1 or table.extra.any():
        return []
    ids, lengths = table.columns["episode_id"][stops - 1], stops - starts
    order = np.lexsort((lengths, ids))
    longest = order[np.searchsorted(ids[order], ids, side="right") - 1]

    def is_part(at: int) -> bool:
        own, whole = (table.columns["observations"][starts[one] : stops[one]] for one in (at, longest[at]))
        ends = whole[: len(own)], whole[len(whole) - len(own) :]
        return has_fractions(own) and any(np.array_equal(own, end) for end in ends)

    at_one_edge = np.isin(starts, table.edges) ^ np.isin(stops, table.edges)
    return [at for at in np.flatnonzero(at_one_edge & (lengths < lengths[longest])).tolist() if is_part(at)]


def _contents(source: Source) -> Iterator[tuple[bytes, str, str, bool]]:
    """Each episode's digest, label and origin, and whether no two episodes would be like it by chance."""
    for batch in filter(lambda batch: batch.edges[-1], source.batches()):
        # Without any final observation, which one export may have and another not.
        seen = [values[batch.acted_on] for values in batch.observations.values()]
        parts = [*seen, *(batch.steps[role] for role in ("actions", "rewards") if role in batch.steps)]
        # Formats differ in their types, but for images.
        parts = [values.astype(float) if values.ndim <= 2 else values for values in parts]
        about = zip(batch.about["label"], batch.about["origin"], strict=True)
        for (start, stop), (label, origin) in zip(
            itertools.pairwise(batch.edges.tolist()), about, strict=True
        ):
            digest = hashlib.blake2b(b"".join(own[start:stop].tobytes() for own in parts), digest_size=16)
            rich = (own[start:stop].size > _MANY_VALUES or has_fractions(own[start:stop]) for own in seen)
            yield digest.digest(), label or "", origin or "", bool(stop - start > 1 or label) and any(rich)


def _repeats(source: Source) -> set[int]:
    """Those with the steps of an earlier episode, and its label or another origin.

    In a small world of whole numbers honest episodes are often alike. There only a label counts, and only
    if the labels tell episodes apart, as they do not where the numbering starts again in each file.
    """
    firsts: dict[bytes, tuple[str, str]] = {}
    contents: dict[str, bytes] = {}
    certain, labelled, are_labels_sound = set(), set(), True
    for index, (content, label, origin, is_rich) in enumerate(_contents(source)):
        if content in firsts:
            is_same_label = bool(label) and contents.get(label) == content
            is_copy = firsts[content][0] != origin or (bool(label) and firsts[content][1] == label)
            if is_copy and is_rich:
                certain.add(index)
            elif is_same_label:
                labelled.add(index)
        firsts.setdefault(content, (origin, label))
        if label and contents.setdefault(label, content) != content:
            are_labels_sound = False
    return certain | labelled if are_labels_sound and len(firsts) > 1 else certain


def without_repeats(source: Source, draft: Draft) -> Source:
    if not source.may_repeat or draft.config.keep_repeats or not (repeats := _repeats(source)):
        return source
    draft.left_out["repeated episodes"] += len(repeats)

    def batches() -> Iterator[Batch]:
        numbers = itertools.count()
        for batch in filter(lambda batch: batch.edges[-1], source.batches()):
            if (is_new := np.array([next(numbers) not in repeats for _ in batch.lengths])).any():
                yield batch.only(is_new)

    return replace(source, episodes=batches)
