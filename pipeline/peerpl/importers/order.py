"""Putting a table's rows in the order in which they were played, without those that --where excludes."""

from dataclasses import replace
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.checks.order import ask_if_interleaved, refuse_blanks
from peerpl.importers.columns.arrays import Spool
from peerpl.importers.columns.labels import Labels
from peerpl.importers.draft import Draft
from peerpl.importers.infer.clocks import GAP, interval_of
from peerpl.importers.infer.names import in_order
from peerpl.importers.table import Piece, Table

_FEW_TIES = 0.02
_SHUFFLED = 0.25  # the share of rows at which a clock falls, where chance gives a half


def _taken(table: Table, rows: Array, draft: Draft, pieces: dict[int, Piece] | None = None) -> Table:
    """These rows in this order. New `pieces` are given by their first rows."""
    if table.is_rigid:
        raise PeerPLError(
            "its rows cannot be put in another order, as it lists its episodes or their final observations"
        )

    def taken(column: Any) -> Any:
        if isinstance(column, np.ndarray):
            return column[rows]
        return draft.spool().extend(
            column if isinstance(column, Spool) else draft.spool().extend(column), rows
        )

    is_same = len(rows) == table.rows and bool((rows[1:] > rows[:-1]).all())
    table = table if is_same else replace(table, columns={k: taken(own) for k, own in table.columns.items()})
    if pieces is None:
        return table
    edges = np.append(list(pieces), len(rows))
    return replace(table, pieces=list(pieces.values()), edges=edges, seen_edges=edges, filled=edges[1:])


def _firsts(*keys: Array) -> Array:
    """Where each run of equal keys begins."""
    return np.flatnonzero(np.append(True, np.any([key[1:] != key[:-1] for key in keys], axis=0)))


def _kept(table: Table, draft: Draft) -> Table:
    """Each row after which its episode loses one is `interrupted`."""
    columns, piece = dict(table.columns), table.piece_of(np.arange(table.rows))
    is_kept, steps = columns.pop("where"), columns.get("step")
    keys = [columns[role] for role in ("episode_id", "env_index") if role in columns]
    order = np.lexsort([*([steps] if steps is not None and "episode_id" in columns else []), *keys, piece])
    is_before_loss = np.append(~is_kept[order][1:], False)
    is_before_loss[_firsts(*(key[order] for key in (*keys, piece))) - 1] = False
    columns["interrupted"] = is_before_loss[order.argsort()]
    if (
        steps is not None and (rises := np.diff(steps[order]))[rises > 0].size
    ):  # another unit's rows lay between
        kept = order[is_kept[order]]
        columns["interrupted"][kept[:-1][np.diff(steps[kept]) == rises[rises > 0].min()]] = False
    rows = np.flatnonzero(is_kept)
    draft.left_out["rows that --where excludes"] += table.rows - len(rows)
    pieces = {int(first): table.pieces[piece[rows[first]]] for first in _firsts(piece[rows])}
    return _taken(replace(table, columns=columns), rows, draft, pieces)


def _is_reversed(table: Table, draft: Draft) -> bool:
    """Whether the step counter falls by the same amount at most rows."""
    if "step" not in table.columns or draft.is_declared("episodes_by") or table.is_rigid:
        return False
    changes = np.diff(table.columns["step"].astype(float))
    return bool(2 * np.sum(changes == changes[changes < 0].max(initial=-np.inf)) > max(2, table.rows))


def _reversed(table: Table, draft: Draft) -> Table:
    draft.decide("rows: read from the last to the first")
    piece = table.piece_of(rows := np.arange(table.rows))
    return _taken(table, table.edges[piece] + table.edges[piece + 1] - 1 - rows, draft)


def _with_turns(table: Table, envs: int) -> Table:
    """With a column for environments that take turns row by row."""
    rows, labels = np.arange(table.rows), Labels()
    turns = labels.codes((rows - table.edges[table.piece_of(rows)]) % envs)
    return replace(
        table, columns={**table.columns, "env_index": turns}, labels={**table.labels, "env_index": labels}
    )


def _by_environment(table: Table, draft: Draft) -> Table:
    lanes, names = table.columns["env_index"], table.labels["env_index"].names
    if (lanes == lanes[0]).all():
        return table
    draft.decide(f"rows: gathered for each of {len(names):,} parallel environments")
    order = np.lexsort((lanes, piece := table.piece_of(np.arange(table.rows))))
    pieces = {}
    for first in _firsts(piece[order], lanes[order]).tolist():
        home = table.pieces[piece[order[first]]]
        pieces[first] = home._replace(group=f"{home.group} environment {names[lanes[order[first]]]}".lstrip())
    return _taken(table, order, draft, pieces)


class _Clock:
    """The step counter, or else the time. It orders each episode's rows if no two of them read the same."""

    def __init__(self, table: Table, role: str, draft: Draft) -> None:
        self._table, self._draft, self._role = table, draft, role
        self._clock, self._piece = table.columns[role].astype(float), table.piece_of(np.arange(table.rows))
        self._has_ids = "episode_id" in table.columns
        self._ids = table.columns["episode_id"] if self._has_ids else np.zeros(table.rows, int)
        self._is_trusted = role == "step" or draft.is_declared("time")
        self._falls = np.setdiff1d(table.changes(role, np.greater), table.changes("episode_id", np.not_equal))

        self._is_shuffled = (
            np.mean(self._clock[1:] < self._clock[:-1]) >= _SHUFFLED if table.rows > 1 else False
        )

    @staticmethod
    def _has_few_ties(rises: Array) -> bool:
        """Rows that read the same then keep their order. Many are those of episodes that nothing names."""
        return bool(np.sum(rises == 0) <= max(1, _FEW_TIES * len(rises)))

    def _order(self, groups: Array) -> tuple[Array, Array] | None:
        """The order, and by how much the clock rises at each row that follows one of its episode."""
        order = np.lexsort((self._clock, self._ids, groups))
        rises = np.append(0, np.diff(self._clock[order]))
        rises[_firsts(self._ids[order], groups[order])] = np.inf
        if not (rises > 0).all() and not (
            self._is_shuffled and len(rises) > 20 and self._has_few_ties(rises)
        ):
            return None
        # A clock that starts again with each episode may happen never to repeat, but is then not regular.
        is_one_series = self._draft.config.episode_length == 1 or interval_of(rises[np.isfinite(rises)])
        return (order, rises) if self._has_ids or is_one_series else None

    def _across_files(self) -> Array | None:
        table, is_step = self._table, self._role == "step"
        if not table.pieces[1:] or any(piece.group for piece in table.pieces):
            return None
        if self._draft.config.demonstrator == "source":
            return None
        if not self._is_trusted if self._has_ids else is_step:  # each file may number its episodes anew
            return None
        is_shared = len(np.unique(self._ids + (self._piece << 32))) > len(np.unique(self._ids))
        if not is_shared or not (found := self._order(np.zeros_like(self._piece))):
            return None
        order, rises = found
        seams = (seams := rises[_firsts(self._piece[order])])[np.isfinite(seams)]
        if is_step and len(np.unique(self._clock)) == table.rows:  # it may count on while the ids start again
            return order if (seams == rises.min()).all() else None
        # Recordings of episodes have pauses between them, and the days of a series have none.
        return order if self._is_trusted or np.mean(seams < GAP * np.median(rises)) >= 0.5 else None

    def _within_files(self, has_returning_ids: bool) -> Array | None:
        falls, clock = self._falls, self._clock
        if has_returning_ids and not (self._is_trusted or self._is_shuffled):
            return None  # the ids may as well start again
        starts_again = np.isin(falls - 1, self._table.ended())
        if not self._has_ids and self._role == "step":
            starts_again |= clock[falls] == clock.min()
        if (
            not has_returning_ids
            and starts_again.all()
            and (len(falls) < _SHUFFLED * len(clock) or not falls.size)
        ):
            return None
        return found[0] if (found := self._order(self._piece)) else None

    def sorted(self, has_returning_ids: bool) -> Table | None:
        table, pieces = self._table, None
        if (order := self._across_files()) is not None:
            pieces = {0: Piece("", "", table.pieces[0].wording)}
        elif (order := self._within_files(has_returning_ids)) is None:
            return None
        if self._has_ids:  # where rows are shuffled, the order in which ids first come means nothing
            labels = table.labels["episode_id"]
            ranks = np.argsort(list(map(labels.code, in_order(labels.names))))
            is_shuffled = np.any((np.diff(order) < 0) & (np.diff(self._ids[order]) == 0))
            keys = [ranks[self._ids[order]], *([] if pieces else [self._piece[order]])]
            order = order[np.lexsort(keys)] if is_shuffled else order
        self._draft.decide(
            f"rows: in the order of their {self._role}" + ", for each episode id" * self._has_ids
        )
        return replace(_taken(table, order, self._draft, pieces), is_gathered=self._has_ids)


def _by_episode(table: Table, draft: Draft) -> Table:
    rule = draft.config.episodes_by if draft.is_declared("episodes_by") else "auto"
    role = next((role for role in ("step", "time") if role in table.columns), None)
    again, before = table.returning_ids()
    may_sort = rule in ("auto", "id") or (rule == "id-runs" and not again.size)
    may_sort = may_sort and not table.is_rigid and not table.cut_only_at
    if role and may_sort and (ordered := _Clock(table, role, draft).sorted(bool(again.size))):
        return ordered
    if not again.size or rule not in ("auto", "id"):
        return table
    if rule == "auto" and (
        draft.config.episode_length
        or table.listed is not None
        or not ask_if_interleaved(table, again, before)
    ):
        return table
    draft.decide("rows: gathered for each episode id")
    order = np.lexsort((table.columns["episode_id"], table.piece_of(np.arange(table.rows))))
    return replace(_taken(table, order, draft), is_gathered=True)


def in_playing_order(table: Table, draft: Draft) -> Table:
    config = draft.config
    if config.reverse:
        table = _reversed(table, draft)
    if config.parallel_envs:
        table = _with_turns(table, config.parallel_envs)
    if "where" in table.columns and not table.is_rigid:
        table = _kept(table, draft)
    refuse_blanks(table, draft)
    if "env_index" in table.columns:
        table = _by_environment(table, draft)
    if not config.reverse and _is_reversed(table, draft):
        table = _reversed(table, draft)
    return _by_episode(table, draft)
