"""Putting a table's rows in the order in which they were played, and checking that they are."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns import Spool, blocks, differ, has_fractions, slices, values_at, width
from peerpl.importers.labels import BLANK
from peerpl.importers.motion import period
from peerpl.importers.source import Context, flag
from peerpl.importers.table import Piece, Table

REVERSED = "so the rows seem to be in reverse order; add --reverse"


def _rearranged(table: Table, destination: Callable[[slice], Array], context: Context) -> Table:
    if table.extra.any() or table.listed is not None or (table.filled < table.edges[1:]).any():
        raise PeerPLError(
            "its rows cannot be put in another order, as it lists its episodes or their final observations"
        )
    spools = {role: Spool.of(column, context) for role, column in table.columns.items()}
    for spool in spools.values():
        spool.rearrange(destination)
    return replace(table, columns=dict(spools))


def _reversed(table: Table, context: Context) -> Table:
    def destination(block: slice) -> Array:
        piece = table.piece_of(rows := np.arange(block.start, block.stop))
        return np.asarray(table.edges[piece] + table.edges[piece + 1] - 1 - rows)

    context.decide("rows: read from the last to the first")
    return _rearranged(table, destination, context)


def _gathered(table: Table, role: str, context: Context) -> tuple[Table, Array, Array]:
    """Each piece's rows by their label, in a counting sort. Also each group's first row and its label."""
    column = table.columns[role]
    counts: dict[int, int] = {}

    def keys(block: slice) -> Array:
        return np.asarray((table.piece_of(np.arange(block.start, block.stop)) << 32) + column[block])

    for block in blocks(column):
        for key, count in zip(
            *(part.tolist() for part in np.unique(keys(block), return_counts=True)), strict=True
        ):
            counts[key] = counts.get(key, 0) + count
    groups = np.array(sorted(counts))
    firsts = np.cumsum([0, *(counts[key] for key in groups.tolist())])[:-1]
    free, destination = firsts.copy(), Spool(context, np.dtype(np.int64), ())
    for block in blocks(column):
        group = np.searchsorted(groups, keys(block))
        order = np.argsort(group, kind="stable")
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
        destination.append(free[group] + rank)
        np.add.at(free, group, 1)
    return _rearranged(table, destination.__getitem__, context), firsts, groups & (2**32 - 1)


def _by_environment(table: Table, context: Context) -> Table:
    column = table.columns["env_index"]
    if all((column[block] == 0).all() for block in blocks(column)):
        return table
    context.decide(f"rows: gathered for each of {len(table.labels['env_index']):,} parallel environments")
    table, firsts, labels = _gathered(table, "env_index", context)
    homes = [table.pieces[piece] for piece in table.piece_of(firsts)]
    pieces = [
        Piece(
            home.file, f"{home.group} environment {table.labels['env_index'][label]}".lstrip(), home.wording
        )
        for home, label in zip(homes, labels, strict=True)
    ]
    edges = np.append(firsts, table.rows)
    return replace(table, pieces=pieces, edges=edges, seen_edges=edges, filled=edges[1:])


def _returning_ids(table: Table) -> tuple[Array, Array]:
    """The rows at which an episode id comes back in its piece, and those at which each was first seen."""
    firsts = np.union1d(table.changes("episode_id", np.not_equal), table.edges[:-1])
    keys = (table.piece_of(firsts) << 32) + values_at(table.columns["episode_id"], firsts)
    _, earliest, group = np.unique(keys, return_index=True, return_inverse=True)
    again = earliest[group] != np.arange(len(firsts))
    return firsts[again], firsts[earliest[group][again]]


def _are_interleaved(table: Table, context: Context) -> bool:
    """Or else no id comes back, but for episodes that a later export repeats."""
    again, before = (rows[:100] for rows in _returning_ids(table))
    if not again.size:
        return False

    def pairs(role: str) -> tuple[Array, Array]:
        now, then = (
            np.concatenate([table.columns[role][row : row + 1] for row in rows]) for rows in (again, before)
        )
        return now, then

    if "step" in table.columns and np.greater(*pairs("step")).all():
        return True
    now, then = pairs("observations")
    starts_alike = np.array_equal(now, then) and len(np.unique(then, axis=0)) > (len(then) > 1)
    is_one_row = np.isin(again + 1, np.union1d(table.changes("episode_id", np.not_equal), table.edges))
    if starts_alike and not (table.extra.any() or is_one_row.all()):
        return False
    raise PeerPLError(
        f"{table.place(again[0])} goes back to an earlier episode id. If episodes are interleaved, add "
        "--episodes-by id; if the numbering starts again, add --episodes-by id-runs"
    )


def _refuse_blanks(table: Table, role: str) -> None:
    if (blank := table.where(role, lambda block: table.columns[role][block] == BLANK)).size:
        what = role.replace("_", " ")
        raise PeerPLError(f"{table.place(blank[0])} has no {what}; fill it in, or add {flag(role)} none")


def _refuse_by_next_observations(table: Table) -> None:
    now, after = table.head("observations"), table.head("next_observations")
    is_moving = len(now) > 2 and differ(now[1:], now[:-1]).any(axis=1).mean() > 0.5
    if is_moving and (now == after).all(axis=1).mean() > 0.9:
        raise PeerPLError(
            f"the next observation repeats the current one, from {table.place(0)} on; add "
            "--next-observations none, and --shift as well if both are from after the action"
        )
    backward = ~differ(now[:-1], after[1:]).any(axis=1) & differ(after[:-1], now[1:]).any(axis=1)
    if len(now) > 8 and backward.mean() > 0.6:
        raise PeerPLError(f"each next observation is that of the row above, {REVERSED}")


def check_order(table: Table, context: Context) -> None:
    """Refuse rows that show another order than that of play."""
    config, has = context.config, table.columns
    if "next_observations" in has and not config.shift and not table.extra.any():
        _refuse_by_next_observations(table)
    if config.episodes_by != "auto" or config.episode_length or table.cut_only_at:
        return
    falls = table.changes("step", np.greater)
    if len(falls) > 1 and 2 * len(falls) > (table.filled - table.edges[:-1]).sum():
        raise PeerPLError(
            f"the step counter falls at {table.place(falls[0])} and at most other rows, {REVERSED}, "
            "or --step none if it counts something else"
        )
    if config.parallel_envs or has.keys() & {"episode_id", "env_index"} or width(has["observations"]) > 1000:
        return
    if has_fractions(head := table.head("observations")[:1024]) and (envs := period(head[:, :32])):
        raise PeerPLError(
            f"each observation is much nearer to the one {envs} rows on than to the next, as if environments "
            f"took turns; add --parallel-envs {envs}, or --parallel-envs 1 if they do not"
        )


def _with_turns(table: Table, envs: int, context: Context) -> Table:
    """With a column for environments that take turns row by row."""
    column = Spool(context, np.dtype(np.int64), ())
    for block in slices(0, table.rows, 1):
        rows = np.arange(block.start, block.stop)
        column.append((rows - table.edges[table.piece_of(rows)]) % envs)
    labels = {**table.labels, "env_index": [str(env) for env in range(min(envs, table.rows))]}
    return replace(table, columns={**table.columns, "env_index": column}, labels=labels)


def in_playing_order(table: Table, context: Context) -> Table:
    config = context.config
    for role in ("episode_id", "env_index"):
        _refuse_blanks(table, role)
    if config.reverse:
        table = _reversed(table, context)
    if config.parallel_envs:
        table = _with_turns(table, config.parallel_envs, context)
    if "env_index" in table.columns:
        table = _by_environment(table, context)
    is_auto = config.episodes_by == "auto" and not config.episode_length and table.listed is None
    if "episode_id" in table.columns and (
        config.episodes_by == "id" or (is_auto and _are_interleaved(table, context))
    ):
        context.decide("rows: gathered for each episode id")
        table = _gathered(table, "episode_id", context)[0]
    return table
