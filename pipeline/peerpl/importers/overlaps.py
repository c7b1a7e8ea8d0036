"""Files that follow on from each other within an episode, and exports that hold the same episodes."""

import hashlib
from dataclasses import replace

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.importers.columns import NO_ROWS, as_matrix, has_fractions, values_at
from peerpl.importers.source import Context, RawEpisode, Source
from peerpl.importers.table import Table

_MANY_VALUES = 4096


def continued(table: Table, cuts: Array) -> Array:
    """The edges between files at which an episode goes on, as in a rotated log. None is among `cuts`."""
    at = np.array([at for at, piece in enumerate(table.pieces) if at and not piece.group], int)
    if "episode_id" not in table.columns or not at.size or table.extra.any():
        return NO_ROWS
    at = at[(table.filled[at - 1] == table.edges[at]) & ~np.isin(table.edges[at], cuts)]
    rows, ids, seen = table.edges[at], table.columns["episode_id"], table.columns["observations"]
    goes_on = (values_at(ids, rows - 1) == values_at(ids, rows)) & ~np.isin(rows - 1, table.blank)
    if (steps := table.columns.get("step")) is not None:
        return np.asarray(rows[goes_on & (values_at(steps, rows) == values_at(steps, rows - 1) + 1)])
    # Files that each hold one episode often give them all the same id, and an export may repeat the last.
    goes_on &= values_at(ids, table.edges[at - 1]) != values_at(ids, rows)
    starts = np.append(0, table.changes("episode_id", np.not_equal))

    def is_new(row: int) -> bool:
        earlier = seen[starts[np.searchsorted(starts, row) - 1] : row]
        return not as_matrix(earlier == seen[row : row + 1]).all(axis=1).any()

    return np.array([row for row in rows[goes_on] if is_new(row)], np.int64)


def partial_copies(table: Table, starts: Array, stops: Array) -> list[int]:
    """The episodes that an export begins or ends within, and that another export holds whole."""
    if "episode_id" not in table.columns or len(table.pieces) == 1 or table.extra.any():
        return []
    ids, lengths = values_at(table.columns["episode_id"], stops - 1), stops - starts
    order = np.lexsort((lengths, ids))
    longest = order[np.searchsorted(ids[order], ids, side="right") - 1]

    def is_part(at: int) -> bool:
        own, whole = (table.columns["observations"][starts[one] : stops[one]] for one in (at, longest[at]))
        ends = whole[: len(own)], whole[len(whole) - len(own) :]
        return has_fractions(own) and any(np.array_equal(own, end) for end in ends)

    at_one_edge = np.isin(starts, table.edges) ^ np.isin(stops, table.edges)
    return [at for at in np.flatnonzero(at_one_edge & (lengths < lengths[longest])).tolist() if is_part(at)]


def _observed(episode: RawEpisode) -> list[Array]:
    """Without any final observation, which one export may have and another not."""
    seen = episode.observations
    return [part[: len(episode.actions)] for part in (seen.values() if isinstance(seen, dict) else [seen])]


def _digest(episode: RawEpisode) -> bytes:
    digest = hashlib.blake2b(digest_size=16)
    for values in (*_observed(episode), episode.actions, episode.rewards):
        if values is not None:  # formats differ in their types, but for images
            is_number = values.dtype.kind in "fiub" and values.ndim <= 2
            digest.update((values.astype(float) if is_number else values).tobytes())
    return digest.digest()


def _repeats(source: Source) -> set[int]:
    """Those with the steps of an earlier episode, and its label or another origin.

    In a small world of whole numbers honest episodes are often alike. There only a label counts, and only
    if the labels tell episodes apart, as they do not where the numbering starts again in each file.
    """
    firsts: dict[bytes, tuple[str, str]] = {}
    contents: dict[str, bytes] = {}
    certain, labelled, are_labels_sound = set(), set(), True
    for index, episode in enumerate(source.episodes()):
        content, label = _digest(episode), episode.label
        if content in firsts:
            is_same_label = bool(label) and contents.get(label) == content
            is_copy = firsts[content][0] != episode.origin or (bool(label) and firsts[content][1] == label)
            if is_copy and any(
                part.size > _MANY_VALUES or has_fractions(part) for part in _observed(episode)
            ):
                certain.add(index)
            elif is_same_label:
                labelled.add(index)
        firsts.setdefault(content, (episode.origin, label))
        if label and contents.setdefault(label, content) != content:
            are_labels_sound = False
    return certain | labelled if are_labels_sound and len(firsts) > 1 else certain


def without_repeats(source: Source, context: Context) -> Source:
    if not source.may_repeat or context.config.keep_repeats or not (repeats := _repeats(source)):
        return source
    context.left_out["repeated episodes"] += len(repeats)
    return replace(
        source, episodes=lambda: (one for at, one in enumerate(source.episodes()) if at not in repeats)
    )
