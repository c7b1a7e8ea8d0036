"""Where a table's episodes end."""

from typing import NamedTuple

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.checks.order import REVERSED
from peerpl.importers.columns.arrays import NO_ROWS, differ, has_fractions, values_at, width
from peerpl.importers.draft import Draft
from peerpl.importers.infer.clocks import GAP, interval_of
from peerpl.importers.infer.motion import SMOOTH, roughness
from peerpl.importers.infer.names import flag
from peerpl.importers.infer.repeats import continued
from peerpl.importers.infer.resets import step_limit_cuts
from peerpl.importers.table import Table
from peerpl.runtime.counts import counted

_RULES = {
    "listed": "as the file lists them",
    "id-runs": "cut where the episode id changes",
    "id": "the rows of each episode id",
    "starts": "cut before each start flag",
    "flags": "cut after each end flag",
    "step": "cut where the step counter starts again",
    "next-observation": "cut after each end flag, and where the next observation is not the following row's",
    "none": "all rows make one episode; --episode-length N or --episodes-by cuts them",
}
_NEEDS = {
    "id": "episode_id",
    "id-runs": "episode_id",
    "starts": "episode_start",
    "step": "step",
    "next-observation": "next_observations",
}


_LEAST_DECISIONS = 30  # fewer rows do not show whether each follows from the one before, or how soon
_HICCUPS, _PAUSE = 0.02, 4  # where that share of the rows comes late, a gap is so many times longer


class Cuts(NamedTuple):
    """Episodes and stretches of padding begin and end at `edges`. At some an episode is `unfinished`."""

    edges: Array
    unfinished: Array
    at_limit: bool = False
    are_decisions: bool = False


def _starts_again(earlier: Array, later: Array) -> Array:
    """A counter that stands still later on is that of interleaved environments."""
    return np.asarray((later < earlier) | ((later == earlier) & (later <= 1)))


class Splitter:
    """A cut is the row that begins an episode. `flags` are the end flags' cuts, and `outer` the pieces'."""

    def __init__(self, table: Table, draft: Draft) -> None:
        self.table, self.draft, self.config = table, draft, draft.config
        self.is_auto = not draft.is_declared("episodes_by")
        self.gap = 0.0
        self.outer, self.flags = np.union1d(table.edges, table.filled), table.ended() + 1
        if not self.config.shift:
            # A row without an action closes its episode, and takes over a flag on the row before.
            is_closed = np.isin(self.flags, table.blank) & ~np.isin(self.flags, self.outer)
            self.flags = np.unique(self.flags + is_closed)

    def _breaks(self) -> Array:
        return self.table.changes("next_observations", differ, "observations")

    def _stay_set(self, inside: Array, edges: Array) -> Array:
        """For each of these flags, whether it stays set until the next edge, as one of success does."""
        stops = edges[np.searchsorted(edges, inside)]
        first, last = (np.searchsorted(self.flags, rows, side="right") for rows in (inside, stops))
        rows_after = stops - inside - np.isin(stops - 1, self.table.blank)
        return np.asarray((last - first >= rows_after) & (len(self.flags) < self.table.rows))

    def _choose_rule(self) -> str:
        table, has = self.table, self.table.columns
        if table.is_gathered:
            return "id"
        for role, rule in (("episode_id", "id-runs"), ("episode_start", "starts")):
            if role in has:
                return rule
        # A counter that never falls numbers the rows of the whole table, or of its only episode.
        if table.changes("step", np.greater).size:
            return "step"
        inside = np.setdiff1d(self.flags, self.outer)
        if len(table.pieces) > 1 and inside.size and self._stay_set(inside, self.outer).all():
            return "none"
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
        return "flags" if self.flags.size or table.blank.size else "none"

    def _blank_cuts(self) -> Array:
        """A row without an action opens or closes an episode, if the flags or the other such rows agree."""
        table, closes = self.table, not self.config.shift
        cuts = table.blank + closes
        stray = np.setdiff1d(cuts, np.union1d(self.flags, self.outer))
        is_the_habit = (
            not self.flags.size and np.isin(table.filled if closes else table.edges[:-1], cuts).all()
        )
        if not stray.size or not self.is_auto or is_the_habit:
            return np.asarray(cuts)
        if self.config.drop_missing:
            return NO_ROWS
        raise PeerPLError(
            f"{table.place(stray[0] - closes)} has no action, and "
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
            cuts = table.changes("step", _starts_again if self.is_auto else np.greater_equal)
            return cuts if self.config.shift else np.setdiff1d(cuts, table.blank)
        if rule == "listed" and table.listed is not None:
            return table.listed
        return table.flagged("episode_start") if rule == "starts" else NO_ROWS

    def _flags_inside(self, edges: Array, rule: str) -> Array:
        """Those of the end flags within episodes that are to cut them."""
        table, inside = self.table, np.setdiff1d(self.flags, edges)
        if not inside.size:
            return inside
        if rule == "listed" or (stays := self._stay_set(inside, edges)).all():
            self.draft.decide(f"end flags before an episode's last row: {len(inside):,}, not cut at")
            return NO_ROWS
        are_first = np.isin(inside - 1, edges).all() and 2 * len(inside) >= len(edges) - 2
        if are_first and not np.isin(edges[np.searchsorted(edges, inside)], self.flags).any():
            raise PeerPLError(
                f"the end flag at {table.place(inside[0] - 1)} and the others are on the first rows of "
                f"episodes, {REVERSED}, or name that column with --episode-start if it marks starts"
            )
        if rule in ("starts", "step"):
            raise PeerPLError(
                f"{table.place(inside[~stays][0] - 1)} has an end flag, but the {flag(_NEEDS[rule])} column "
                f"goes on; choose --episodes-by flags or --episodes-by {rule}"
            )
        self.draft.decide(f"episodes: also cut after {counted(len(inside), 'end flag')}")
        return inside

    def _refuse_single_steps(self, edges: Array, is_cut: Array) -> None:
        """Unless all are, or the observations are whole numbers, as in a card game."""
        table, is_flag = self.table, np.isin(edges, self.flags)
        single = edges[:-1][(np.diff(edges) == 1) & is_flag[1:] & is_cut[:-1]]
        are_many = len(single) > max(2, (len(edges) - 1) / 3) and len(self.flags) < 0.99 * table.rows
        if are_many and has_fractions(values_at(table.columns["observations"], single[:16])):
            raise PeerPLError(
                f"the end flag stays set from {table.place(single[0] - 1)} on, so {len(single):,} of the "
                f"{len(edges) - 1:,} episodes would have one step. If it marks success, leave it out, as "
                "with --terminated none or --done none; if they have, add --episodes-by flags"
            )

    def _are_decisions(self) -> bool:
        """Whether rows that nothing marks as episodes are each a trial of their own."""
        table, has = self.table, self.table.columns
        if (
            has.keys() & {"step", "next_observations"}
            or table.is_rigid
            or table.cameras
            or table.ended().size
        ):
            return False
        if not width(has["observations"]):
            return True
        is_rough = roughness(table.head("observations"), np.min) >= SMOOTH
        if "rewards" not in has or (is_rough and "propensity" in has):
            return "rewards" in has
        is_unexplained = is_rough and not (self.gap or table.pieces[1:] or self.draft.env)
        is_trial = "propensity" in has and not (self.draft.is_declared("time") or table.pieces[0].group)
        if (is_unexplained or is_trial) and table.rows >= _LEAST_DECISIONS:
            sign = "it has propensities" if is_trial else "no observation follows from the one before"
            raise PeerPLError(
                f"nothing marks its episodes, and {sign}. If each row is a decision of its own, add "
                "--episode-length 1; if each file is one series, add --episodes-by none"
            )
        return False

    def _settle_gap(self, rule: str) -> float:
        """A column that only has a time's name cuts nothing that is already cut, and not at every hiccup."""
        table, is_named = self.table, self.draft.is_declared("time")
        if "time" not in table.columns:
            if self.config.gap and self.draft.is_declared("gap"):
                raise PeerPLError("--gap needs a column; name it with --time")
            return 0
        rises = np.diff(table.columns["time"].astype(float))
        rises = np.delete(rises, np.setdiff1d(np.union1d(self.outer, self._cuts(rule)), [0, table.rows]) - 1)
        is_series = rule == "none" and ("env_index" in table.columns or not table.pieces[1:])
        gap = GAP * ((interval_of(rises) if is_series or is_named else None) or 0)
        if not is_named and np.sum(rises > gap) > max(3, _HICCUPS * len(rises)):
            gap *= _PAUSE
        return self.draft.settle("gap", lambda: float(f"{gap:.6g}"))

    def _unfinished(self) -> Array:
        """The rows before which the log has lost some, or stops in the middle of a series."""
        table = self.table
        if not self.gap:
            return table.flagged("interrupted") + 1
        gaps = table.changes("time", lambda before, after: (after < before) | (after - before > self.gap))
        gaps = np.setdiff1d(gaps, np.union1d(self.flags, table.changes("episode_id", np.not_equal)))
        if table.rows >= _LEAST_DECISIONS and len(gaps) == table.rows - 1:
            raise PeerPLError(
                f"--gap {self.gap:g} would cut after every row. It is in seconds for dates, and otherwise "
                "in the time's own unit. If each row is a decision of its own, add --episode-length 1"
            )
        unit = "seconds" if table.is_dated else "in the time column's own unit"
        self.draft.decide(
            f"episodes: cut at {counted(len(gaps), 'gap')} of more than {self.gap:,.12g} {unit}"
        )
        return gaps

    def _every(self, length: int) -> Cuts:
        self.draft.decide("episodes: " + ("separate decisions" if length == 1 else f"every {length:,} rows"))
        self.gap = 0 if length == 1 else self._settle_gap("none")
        edges = np.union1d(self.outer, unfinished := NO_ROWS if length == 1 else self._unfinished())
        firsts = edges[np.searchsorted(edges, rows := np.arange(self.table.rows), side="right") - 1]
        return Cuts(
            np.union1d(edges, rows[(rows - firsts) % length == 0]), unfinished, are_decisions=length == 1
        )

    def cuts(self) -> Cuts:
        table, draft, asked = self.table, self.draft, self.config.episodes_by
        if asked in _NEEDS and _NEEDS[asked] not in table.columns:
            raise PeerPLError(f"--episodes-by {asked} needs a column; name it with {flag(_NEEDS[asked])}")
        if self.config.episode_length:
            if asked != "auto":
                raise PeerPLError("give --episode-length or --episodes-by, not both")
            return self._every(self.config.episode_length)
        rule: str = "listed" if table.listed is not None and self.is_auto else asked
        rule = self._choose_rule() if rule == "auto" else rule
        self.gap = self._settle_gap(rule)
        if rule == "none" and asked == "auto":
            if self._are_decisions():
                return self._every(draft.propose("episode_length", 1))
            is_series = "time" in table.columns and not table.pieces[1:] and table.rows >= _LEAST_DECISIONS
            if is_series and not (self.gap or draft.is_declared("gap")):
                raise PeerPLError(
                    "its rows are not logged at a steady rate. If each is a decision of its own, add "
                    "--episode-length 1. If they are several series, name those with --episode-id; if one, "
                    "give the longest --gap within it, or --gap 0"
                )
        draft.propose("episodes_by", "auto" if rule == "listed" else rule)
        if rule != "none" or not self.gap:
            by_pieces = rule == "none" and table.pieces[1:]
            draft.decide(
                f"episodes: {'one for each file, group or environment' if by_pieces else _RULES[rule]}"
            )
        edges = np.setdiff1d(np.union1d(self.outer, self._cuts(rule)), continued(table, self.flags))
        edges = np.union1d(edges, unfinished := self._unfinished())
        if self.gap and rule == "none":  # a series has no end of its own
            unfinished = edges
        elif self.gap and unfinished.size and not self.flags.size:
            draft.propose("unflagged", "truncated")
        if draft.settle("cut_at_flags", lambda: self.is_auto):
            edges = np.union1d(edges, inside := self._flags_inside(edges, rule))
            if not table.cut_only_at:
                self._refuse_single_steps(edges, np.isin(edges, self.flags if rule == "flags" else inside))
        limited = step_limit_cuts(table, edges, rule, draft)
        return Cuts(np.union1d(edges, limited), unfinished, at_limit=bool(limited.size))
