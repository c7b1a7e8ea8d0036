"""The rows after a table's last step: an unfilled buffer, an episode's padding, or a row of sums."""

from dataclasses import replace

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import (
    BLOCK_VALUES,
    Column,
    as_matrix,
    blocks,
    has_fractions,
    slices,
    values_at,
    width,
)
from peerpl.importers.draft import Draft
from peerpl.importers.table import Table
from peerpl.runtime.counts import counted

_MANY_ZEROS = 32  # rows, where observations are whole numbers and zero may be a state
_LEAST_SUMMED = 5


def _has_values(values: Array) -> Array:
    values = as_matrix(np.asarray(values))
    return np.asarray(((values != 0) & (values == values)).any(axis=1))


def _used_until(column: Column, start: int, stop: int) -> int:
    """The row after the last of these that is neither zero nor NaN throughout."""
    size = 2
    while stop > start:
        first = max(start, stop - size)
        if (used := np.flatnonzero(_has_values(column[first:stop]))).size:
            return first + int(used[-1]) + 1
        stop, size = first, min(4 * size, max(1, BLOCK_VALUES // width(column)))
    return start


def _empty_from(table: Table) -> Array:
    """For each piece, the row from which there are only zeros and NaN."""
    empty, extra = table.edges[:-1].copy(), table.extra
    for column in (table.columns[role] for role in ("actions", "rewards", "step") if role in table.columns):
        for block in blocks(column):
            used = np.flatnonzero(_has_values(column[block])) + block.start
            np.maximum.at(empty, table.piece_of(used), used + 1)
    for piece in np.flatnonzero(empty < table.filled):
        # The final observation stands beside the first row of padding.
        offset = table.seen_edges[piece] - table.edges[piece] + extra[piece]
        start, stop = empty[piece] + offset, table.filled[piece] + offset
        empty[piece] = _used_until(table.columns["observations"], start, stop) - offset
    return np.asarray(np.minimum(empty, table.filled))


def _without_zeros(table: Table, draft: Draft) -> Array:
    empty, seen, asked = _empty_from(table), table.columns["observations"], draft.config.padding
    padded = np.flatnonzero(empty < table.filled)
    if asked or not padded.size or (empty == table.edges[:-1]).all():
        return empty if asked else table.filled
    measures = width(seen) > 64 or has_fractions(table.head("observations"))
    rows, ended = (table.filled - empty)[padded], np.isin(empty[padded] - 1, table.ended())
    is_nan = as_matrix(np.isnan(values_at(seen, table.seen_edges[padded + 1] - 1))).all(axis=1)
    is_blank = is_nan & np.isin(table.filled[padded] - 1, table.blank)
    certain = is_blank | (ended & (measures | (rows >= _MANY_ZEROS)))
    doubtful = ~certain & (rows >= (2 if measures and width(seen) > 1 else _MANY_ZEROS))
    if doubtful.any():
        piece = padded[doubtful][0]
        raise PeerPLError(
            f"the {counted(rows[doubtful][0], 'row')} from {table.place(empty[piece])} on are all zero, with "
            "no end flag before them; --padding leaves them out, and --no-padding keeps them"
        )
    filled = table.filled.copy()
    filled[padded[certain]] = empty[padded[certain]]
    return filled


def _without_frozen(table: Table) -> Array:
    """A batch may be padded by repeating each episode's last row, with its end flag."""
    ended, filled, seen = table.ended(), table.filled.copy(), table.columns["observations"]
    if not ended.size:
        return filled
    run_starts = ended[np.diff(ended, prepend=-2) > 1]
    for piece in np.flatnonzero(np.isin(filled - 1, ended) & np.isin(filled - 2, ended)):
        first = run_starts[np.searchsorted(run_starts, filled[piece] - 1, side="right") - 1]
        offset = table.seen_edges[piece] - table.edges[piece]
        last = np.asarray(seen[filled[piece] + offset - 1 : filled[piece] + offset])
        # The row after the flag may hold the final observation, and the copies then follow that.
        copies = slices(first + offset + (filled[piece] - first > 2), filled[piece] + offset, width(seen))
        is_frozen = has_fractions(last) and all((seen[rows] == last).all() for rows in copies)
        if is_frozen and first > table.edges[piece]:
            filled[piece] = first + 1
    return filled


def _ends_with_sums(table: Table) -> bool:
    """A spreadsheet's last row, whatever its label."""
    seen, rows = table.columns["observations"], table.rows
    if len(table.pieces) > 1 or table.extra.any() or rows <= _LEAST_SUMMED or width(seen) > 1000:
        return False
    last = np.asarray(seen[rows - 1 : rows], float)[0]
    if not has_fractions(last):
        return False
    total = sum(np.nansum(seen[block], axis=0, dtype=float) for block in slices(0, rows - 1, width(seen)))
    return bool(np.allclose(total, last, rtol=1e-6, atol=0))


def without_padding(table: Table, draft: Draft) -> Table:
    is_exact = table.listed is not None or table.cut_only_at or (table.extra > 1).any()
    may_be_buffer = not table.has_words and width(table.columns["observations"])
    if draft.config.padding is not False and may_be_buffer and not is_exact:
        table = replace(table, filled=_without_zeros(table, draft))
        if len(table.pieces) > 1:
            table = replace(table, filled=_without_frozen(table))
    if padding := int((table.edges[1:] - table.filled).sum()):
        draft.left_out["rows of padding"] += padding
    elif table.listed is None and _ends_with_sums(table):
        draft.left_out["rows of totals"] += 1
        table = replace(table, filled=table.filled - 1)
    return table
