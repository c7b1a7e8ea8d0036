"""Signs that a table's rows are not in the order of play, where nothing says what that order was."""

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import differ, has_fractions, values_at, width
from peerpl.importers.columns.labels import BLANK
from peerpl.importers.draft import Draft
from peerpl.importers.infer.clocks import interval_of
from peerpl.importers.infer.motion import period
from peerpl.importers.infer.names import flag
from peerpl.importers.table import Table

REVERSED = "so the rows seem to be in reverse order; add --reverse"
_COMPARED = 100


def refuse_blanks(table: Table, draft: Draft) -> None:
    for role in sorted(table.columns.keys() & {"episode_id", "env_index", "time"}):
        column = table.columns[role]
        blank = np.flatnonzero(~np.isfinite(column) if role == "time" else column == BLANK)
        blank = blank[table.is_filled(blank)]
        if blank.size and role == "time" and "episode_id" in table.columns and not draft.stated("time"):
            del table.columns["time"]
            draft.withdraw("time", "has blanks")
        elif blank.size:
            what = role.replace("_", " ")
            raise PeerPLError(f"{table.place(blank[0])} has no {what}; fill it in, or add {flag(role)} none")


def ask_if_interleaved(table: Table, again: Array, before: Array) -> bool:
    """At the rows `again` an id comes back. It is an episode that goes on, or one that an export repeats."""
    again, before = again[:_COMPARED], before[:_COMPARED]
    if (steps := table.columns.get("step")) is not None and (steps[again] > steps[before]).all():
        return True
    seen = table.columns["observations"]
    now, then = (np.concatenate([seen[row : row + 1] for row in rows]) for rows in (again, before))
    starts_alike = np.array_equal(now, then) and len(np.unique(then, axis=0)) > (len(then) > 1)
    is_one_row = np.isin(again + 1, np.union1d(table.changes("episode_id", np.not_equal), table.edges))
    if starts_alike and not (table.extra.any() or is_one_row.all()):
        return False
    raise PeerPLError(
        f"{table.place(again[0])} goes back to an earlier episode id. If episodes are interleaved, add "
        "--episodes-by id; if the numbering starts again, add --episodes-by id-runs"
    )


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


def check_order(table: Table, draft: Draft) -> None:
    config, has = draft.config, table.columns
    if "next_observations" in has and not config.shift and not table.extra.any():
        _refuse_by_next_observations(table)
    if draft.is_declared("episodes_by") or config.episode_length or table.cut_only_at:
        return
    falls = np.setdiff1d(table.changes("step", np.greater), table.changes("episode_id", np.not_equal))
    landings = values_at(has["step"], falls) if falls.size else falls
    if len(falls) > 2 and 4 * len(falls) > table.rows and np.mean(landings == landings.min()) < 0.5:
        raise PeerPLError(
            f"the step counter falls at {table.place(falls[0])} and at many other rows, and repeats, so it "
            "gives them no order; name their episodes with --episode-id, or add --step none"
        )
    if "time" in has and interval_of(np.diff(has["time"].astype(float))):  # a series, which may have a cycle
        return
    if config.parallel_envs or has.keys() & {"episode_id", "env_index"} or width(has["observations"]) > 1000:
        return
    if has_fractions(head := table.head("observations")[:1024]) and (envs := period(head[:, :32])):
        raise PeerPLError(
            f"each observation is much nearer to the one {envs} rows on than to the next, as if environments "
            f"took turns; add --parallel-envs {envs}, or --parallel-envs 1 if they do not"
        )


def check_rising(table: Table, starts: Array, stops: Array) -> None:
    """Within each of these episodes."""
    role = "step" if "step" in table.columns else "time"
    back = table.changes(role, np.greater_equal if role == "step" else np.greater)
    episode = np.searchsorted(starts, back, side="right") - 1
    if (inside := back[(back > starts[episode]) & (back < stops[episode])]).size:
        what = "step counter" if role == "step" else "time"
        cut = "--episodes-by step to cut there, or " * (role == "step")
        raise PeerPLError(
            f"the {what} does not rise at {table.place(inside[0])}, inside an episode. If a row is there "
            "twice, delete one. If environments are interleaved, give --env-index or --parallel-envs. "
            f"Or add {cut}{flag(role)} none to keep the rows as they are"
        )
