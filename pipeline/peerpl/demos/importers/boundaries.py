"""Where a table's episodes end."""

import numpy as np

from peerpl.demos.importers.columns import NO_ROWS, as_matrix, values_at
from peerpl.demos.importers.motion import JUMP, Motion
from peerpl.demos.importers.ordering import REVERSED
from peerpl.demos.importers.source import Context, counted, flag
from peerpl.demos.importers.table import Table
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

SHIFT = "If each row holds the observation after its action, add --shift"
_RULES = {
    "listed": "as the file lists them",
    "id-runs": "cut where the episode id changes",
    "id": "the rows of each episode id",
    "starts": "cut before each start flag",
    "flags": "cut after each end flag",
    "step": "cut where the step counter starts again",
    "next-observation": "cut after each end flag, and where the next observation is not the following row's",
    "pieces": "one for each file, group or environment",
    "none": "all rows make one episode; --episode-length N or --episodes-by cuts them",
}
_NEEDS = {
    "id": "episode_id",
    "id-runs": "episode_id",
    "starts": "episode_start",
    "step": "step",
    "next-observation": "next_observations",
}


def _differ(ours: Array, theirs: Array) -> Array:
    # The two columns may have been saved with different precision.
    ours, theirs = as_matrix(ours).astype(float), as_matrix(theirs)
    return np.asarray(~np.isclose(ours, theirs, rtol=1e-4, atol=1e-6))


class Splitter:
    """`flags` and all cuts are the rows that begin an episode, and `outer` those of the pieces' edges."""

    def __init__(self, table: Table, context: Context) -> None:
        self.table, self.context, self.config = table, context, context.config
        self.outer = np.union1d(table.edges, table.filled)
        self.ended = table.ended()
        self.flags = self.ended + 1
        if (
            not self.config.shift
        ):  # a row without an action closes its episode, after a flag on the row before
            is_closed = np.isin(self.flags, table.blank) & ~np.isin(self.flags, self.outer)
            self.flags = np.unique(self.flags + is_closed)

    def _check_next_observations(self) -> None:
        table, columns = self.table, self.table.columns
        if table.extra.any():
            return
        rows = slice(
            0, min(int(table.filled[0]), max(8, 2**16 // as_matrix(columns["observations"][:1]).size))
        )
        now, after = (
            as_matrix(np.asarray(columns[role][rows])) for role in ("observations", "next_observations")
        )
        if (
            len(now) > 2
            and (now == after).all(axis=1).mean() > 0.9
            and (now[1:] != now[:-1]).any(axis=1).mean() > 0.5
        ):
            raise PeerPLError(
                f"the next observation repeats the current one, from {table.place(0)} on; add "
                "--next-observations none, and --shift as well if both are from after the action"
            )
        backward = ~_differ(now[:-1], after[1:]).any(axis=1) & _differ(after[:-1], now[1:]).any(axis=1)
        if len(now) > 8 and backward.mean() > 0.6 and self.config.episodes_by == "auto":
            raise PeerPLError(f"each next observation is that of the row above, {REVERSED}")

    def _breaks(self) -> Array:
        return self.table.changes("next_observations", _differ, "observations")

    def _choose_rule(self) -> str:
        table, has = self.table, self.table.columns.keys()
        falls = table.changes("step", np.greater)
        if len(falls) > max(1, table.filled.sum() - table.edges[:-1].sum() - len(falls)):
            raise PeerPLError(
                f"the step counter falls at {table.place(falls[0])} and at most other rows, {REVERSED}, "
                "or --step none if it counts something else"
            )
        if table.listed is not None:
            return "listed"
        for role, rule in (("episode_id", "id-runs"), ("episode_start", "starts")):
            if role in has:
                return rule
        if (
            falls.size
        ):  # a counter that never falls numbers the rows of the whole table, or of its only episode
            return "step"
        if "next_observations" in has and not self.config.shift and not table.extra.any():
            unflagged = np.setdiff1d(self._breaks(), self.flags)
            if 2 * len(unflagged) < table.rows:
                return "next-observation" if unflagged.size or not self.flags.size else "flags"
            if not self.flags.size:
                raise PeerPLError(
                    f"the next observation is not the following row's at {table.place(unflagged[0] - 1)} and "
                    "at most other rows, so they may be shuffled; --episodes-by next-observation makes each "
                    "piece an episode"
                )
        return "flags" if self.flags.size or table.blank.size else "pieces" if table.pieces[1:] else "none"

    def _blank_cuts(self) -> Array:
        """A row without an action opens or closes an episode, if the flags or the other such rows agree."""
        table, shift = self.table, self.config.shift
        cuts, edges = table.blank + (not shift), table.edges[:-1] if shift else table.filled
        stray = np.setdiff1d(cuts, np.union1d(self.flags, self.outer))
        if (
            not stray.size
            or self.config.episodes_by != "auto"
            or (not self.flags.size and np.isin(edges, cuts).all())
        ):
            return np.asarray(cuts)
        if self.config.drop_missing:
            return NO_ROWS
        raise PeerPLError(
            f"{table.place(stray[0] - (not shift))} has no action, and "
            f"{'no end flag is set there' if self.flags.size else 'the file has no end flags'} "
            f"({counted(len(stray), 'action')} blank in all). Fill them in, leave them out with "
            "--drop-missing rows, or add --episodes-by flags if such a row is where an episode was cut off"
        )

    def _cuts(self, rule: str) -> Array:
        table = self.table
        if rule in ("flags", "next-observation"):
            cuts = np.union1d(self.flags, self._blank_cuts())
            return cuts if rule == "flags" else np.union1d(cuts, self._breaks())
        if rule.startswith("id"):
            return table.changes("episode_id", np.not_equal)
        if rule == "step":
            return np.setdiff1d(
                table.changes("step", np.greater_equal), NO_ROWS if self.config.shift else table.blank
            )
        if rule == "listed" and table.listed is not None:
            return table.listed
        return table.flagged("episode_start") if rule == "starts" else NO_ROWS

    def _flags_inside(self, edges: Array, rule: str) -> Array:
        """The cuts for end flags within episodes. A flag that stays set until the end marks only success."""
        table, inside = self.table, np.setdiff1d(self.flags, edges)
        if not inside.size:
            return inside
        stops = edges[np.searchsorted(edges, inside)]
        later = np.searchsorted(self.flags, stops, side="right") - np.searchsorted(
            self.flags, inside, side="right"
        )
        stays = later >= stops - inside - np.isin(stops - 1, table.blank)
        if rule == "listed" or (stays.all() and (rule != "id-runs" or (stops - inside > 1).any())):
            self.context.decide(f"end flags before an episode's last row: {len(inside):,}, not cut at")
            return NO_ROWS
        if (
            np.isin(inside - 1, edges).all()
            and 2 * len(inside) >= len(edges) - 2
            and not np.isin(stops, self.flags).any()
        ):
            raise PeerPLError(
                f"the end flag at {table.place(inside[0] - 1)} and the others are on the first rows of "
                f"episodes, {REVERSED}, or name that column with --episode-start if it marks starts"
            )
        if rule in ("starts", "step"):
            raise PeerPLError(
                f"{table.place(inside[~stays][0] - 1)} has an end flag, but the {flag(_NEEDS[rule])} column "
                f"goes on; choose --episodes-by flags or --episodes-by {rule}"
            )
        self.context.decide(f"episodes: also cut after {counted(len(inside), 'end flag')}")
        return inside

    def _check_single_steps(self, edges: Array) -> None:
        single = edges[:-1][
            (np.diff(edges) == 1) & np.isin(edges[1:], self.flags) & np.isin(edges[:-1], self.flags)
        ]
        if len(single) > 2 and len(edges) - 1 < 3 * len(single) and len(self.flags) < 0.99 * self.table.rows:
            head = np.nan_to_num(values_at(self.table.columns["observations"], single[:16]))
            if (
                head != np.rint(head)
            ).any():  # as they are not in a card game, where many episodes are that short
                raise PeerPLError(
                    f"the end flag stays set from {self.table.place(single[0] - 1)} on, so {len(single):,} "
                    f"of the {len(edges) - 1:,} episodes would have one step. If it marks success, leave it "
                    "out, as with --terminated none or --done none; if they have, add --episodes-by flags"
                )

    def _time_limit_cuts(self, edges: Array, rule: str) -> Array:
        """Many logs have no flag where the environment's step limit ended an episode."""
        table, limit, has = self.table, self.context.step_limit, self.table.columns
        if not limit or table.cut_only_at or rule == "listed" or (table.extra > 1).any():
            return NO_ROWS
        long = np.flatnonzero(
            (np.diff(edges) > limit + 1) & ~np.isin(edges[:-1], np.setdiff1d(table.filled, table.edges))
        )
        if not long.size:
            return NO_ROWS
        cuts = np.concatenate([np.arange(edges[at] + limit, edges[at + 1], limit) for at in long])
        motion = Motion(table)
        is_unflagged = rule in ("flags", "none") and "truncated" not in has
        has_terminals = "terminated" in has or table.is_d4rl
        if np.median(motion.into(cuts)) > JUMP or (is_unflagged and (has_terminals or not motion.is_smooth)):
            self.context.decide(f"episodes: also cut at the step limit of {limit:,}")
            return cuts
        if rule == "none" and "rewards" in has:
            raise PeerPLError(
                f"nothing marks its episodes, and it is longer than the step limit of {limit:,}. "
                "Name the end flag with --done, give --episode-length, or add --episodes-by none"
            )
        return NO_ROWS

    def _continued(self) -> Array:
        """The edges between files at which an episode goes on, as in a log that was rotated."""
        table, has = self.table, self.table.columns
        at = np.array([i for i in range(1, len(table.pieces)) if not table.pieces[i].group], int)
        if "episode_id" not in has or not at.size or table.extra.any():
            return NO_ROWS
        at = at[(table.filled[at - 1] == table.edges[at]) & ~np.isin(table.edges[at], self.flags)]
        rows, ids = table.edges[at], has["episode_id"]
        goes_on = (values_at(ids, rows - 1) == values_at(ids, rows)) & ~np.isin(rows - 1, table.blank)
        if "step" in has:
            return np.asarray(
                rows[goes_on & (values_at(has["step"], rows) == values_at(has["step"], rows - 1) + 1)]
            )
        # Files that each hold one episode often give them all the same id, and an export may repeat the last.
        goes_on &= values_at(ids, table.edges[at - 1]) != values_at(ids, rows)
        starts, seen = np.append(0, table.changes("episode_id", np.not_equal)), has["observations"]

        def is_new(row: int) -> bool:
            earlier = seen[starts[np.searchsorted(starts, row) - 1] : row]
            return not as_matrix(earlier == seen[row : row + 1]).all(axis=1).any()

        return np.array([row for row in rows[goes_on] if is_new(row)], np.int64)

    def edges(self) -> tuple[Array, Array]:
        """Where episodes and stretches of padding begin and end, and which of those are step limits."""
        table, config, asked = self.table, self.config, self.config.episodes_by
        if asked in _NEEDS and _NEEDS[asked] not in table.columns:
            raise PeerPLError(f"--episodes-by {asked} needs a column; name it with {flag(_NEEDS[asked])}")
        if "next_observations" in table.columns and not config.shift:
            self._check_next_observations()
        if config.episode_length:
            if asked != "auto":
                raise PeerPLError("give --episode-length or --episodes-by, not both")
            self.context.decide(f"episodes: every {config.episode_length:,} rows")
            ranges = zip(table.edges, table.filled, strict=False)
            return np.union1d(
                self.outer, np.concatenate([np.arange(*pair, config.episode_length) for pair in ranges])
            ), NO_ROWS
        rule = self._choose_rule() if asked == "auto" else asked
        if asked == "auto" and rule == "flags" and table.pieces[1:] and self._flags_stay():
            rule = "pieces"
        self.context.decide(f"episodes: {_RULES[rule]}")
        edges = np.union1d(self.outer, self._cuts(rule))
        if asked != "auto":
            return edges, NO_ROWS
        edges = np.setdiff1d(edges, self._continued())
        edges = np.union1d(edges, self._flags_inside(edges, rule))
        if not table.cut_only_at and rule == "flags":
            self._check_single_steps(edges)
        limited = self._time_limit_cuts(edges, rule)
        return np.union1d(edges, limited), limited

    def _flags_stay(self) -> bool:
        """Whether each piece is an episode whose flag stays set once the task is done."""
        inside = np.setdiff1d(self.flags, self.outer)
        return bool(
            inside.size and np.isin(inside + 1, self.flags).all() and len(self.flags) < self.table.rows
        )
