"""Where a table's episodes end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from peerpl.demos.importers.columns import Column, blocks
from peerpl.demos.importers.source import Context, flag
from peerpl.demos.layout import MAX_EPISODES
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

END_FLAGS = ("terminated", "truncated", "done")
_NOTHING = np.empty(0, np.int64)
_RULES = {
    "id-runs": "cut where the episode id changes",
    "id": "the rows of each episode id",
    "starts": "cut before each start flag",
    "flags": "cut after each end flag",
    "step": "cut where the step counter starts again",
    "next-observation": "cut after each end flag, and where the next observation is not the following row's",
    "none": "all rows make one episode; --episode-length N or --episodes-by cuts them",
}


@dataclass
class Table:
    """A row for each step, in columns named by their role.

    Attributes:
        parts: the columns of a dictionary of observations, in place of the role.
        ends: the row after each episode's last, if the file lists them.
        cut_only_at: the one end flag to cut at, where the others cannot be trusted to.
        blank: the rows that have an observation and no action.
        place: names a row in an error.
    """

    columns: Mapping[str, Column]
    parts: Mapping[str, Column] = field(default_factory=dict)
    ends: Array | None = None
    cut_only_at: str | None = None
    blank: Array = field(default_factory=lambda: _NOTHING)
    place: Callable[[int], str] = lambda row: f"row {row} (counting from 0)"

    @property
    def rows(self) -> int:
        return self.columns["actions"].shape[0]

    def _where(self, role: str, test: Callable[[slice], Array]) -> Array:
        found = [np.flatnonzero(test(block)) + block.start for block in blocks(self.columns[role])]
        return np.concatenate([_NOTHING, *found])

    def flagged(self, role: str) -> Array:
        def test(block: slice) -> Array:
            values = np.ravel(self.columns[role][block])
            if (odd := np.flatnonzero((values != 0) & (values != 1))).size:
                raise PeerPLError(
                    f"{self.place(block.start + odd[0])} has {values[odd[0]]!s:.40} as its {role} flag, "
                    f"which should be 0 or 1; {flag(role)} names another column, or none"
                )
            return np.asarray(values == 1)

        return self._where(role, test) if role in self.columns else _NOTHING

    def pairs(self, role: str, later: str, differ: Callable[[Array, Array], Array]) -> Array:
        """The rows i + 1 at which `differ(role[i], later[i + 1])` in any entry."""

        def test(block: slice) -> Array:
            stop = min(block.stop, self.rows - 1)
            ours, theirs = (
                self.columns[role][block.start : stop],
                self.columns[later][block.start + 1 : stop + 1],
            )
            return np.asarray(differ(ours, theirs).any(axis=tuple(range(1, ours.ndim))))

        return self._where(role, test) + 1


def _breaks(table: Table) -> Array:
    def differ(ours: Array, theirs: Array) -> Array:
        # The two columns may have been saved with different precision.
        return np.asarray(~np.isclose(ours, theirs, rtol=1e-4, atol=1e-6))

    return table.pairs("next_observations", "observations", differ)


def _by_id(table: Table, rule: str) -> list[slice | Array] | Array:
    """The cuts; or each episode's rows, if they are to be gathered from all over the table."""
    column = table.columns["episode_id"]
    cuts = table.pairs("episode_id", "episode_id", np.not_equal)
    if rule == "id-runs":
        return cuts
    firsts = np.concatenate([[0], cuts])
    ids = np.concatenate(
        [
            np.ravel(column[b])[firsts[(firsts >= b.start) & (firsts < b.stop)] - b.start]
            for b in blocks(column)
        ]
    )
    _, first_runs, run_ids = np.unique(ids, return_index=True, return_inverse=True)
    if len(first_runs) == len(ids):
        return cuts
    if rule == "auto":
        again = firsts[np.setdiff1d(np.arange(len(ids)), first_runs)[0]]
        raise PeerPLError(
            f"{table.place(again)} goes back to an earlier episode id. If episodes are interleaved, add "
            "--episodes-by id; if the numbering starts again, add --episodes-by id-runs"
        )
    episode_of_row = np.repeat(first_runs[run_ids], np.diff([*firsts, table.rows]))
    order = np.argsort(episode_of_row, kind="stable")
    return list(np.split(order, np.flatnonzero(np.diff(episode_of_row[order])) + 1))


def _choose_rule(table: Table, flags: Array, context: Context) -> str:
    has = table.columns.keys()
    for role, rule in (("episode_id", "id-runs"), ("episode_start", "starts")):
        if role in has:
            return rule
    # A counter that never falls numbers the rows of the whole table, or of its only episode.
    if "step" in has and table.pairs("step", "step", np.greater).size:
        return "step"
    if "next_observations" in has and not context.config.shift:
        unflagged = np.setdiff1d(_breaks(table), flags)
        if 2 * len(unflagged) < table.rows:
            return "next-observation" if unflagged.size or not flags.size else "flags"
        if not flags.size:
            raise PeerPLError(
                f"the next observation is not the following row's at {table.place(unflagged[0] - 1)} and at "
                "most other rows, so they may be shuffled; --episodes-by next-observation makes each piece "
                "an episode"
            )
    return "flags" if flags.size else "none"


def _cuts(table: Table, rule: str, flags: Array) -> Array:
    if rule == "starts":
        return table.flagged("episode_start")
    if rule == "step":
        return table.pairs("step", "step", np.greater_equal)
    if rule == "next-observation":
        return np.union1d(_breaks(table), flags)
    return flags if rule == "flags" else _NOTHING


def _flagged_cuts(table: Table, shift: bool) -> tuple[Array, Array]:
    """The cuts that end flags and rows without an action ask for, and such rows that no flag bears out."""
    roles = [role for role in END_FLAGS if table.cut_only_at in (None, role)]
    flags = np.unique(np.concatenate([table.flagged(role) for role in roles])) + 1
    if shift:  # such a row opens its episode
        cuts, unflagged = np.union1d(flags, table.blank), np.setdiff1d(table.blank, [0, *flags])
    else:  # it closes its episode, and takes over a flag on the row before
        cuts = np.union1d(np.setdiff1d(flags, table.blank), table.blank + 1)
        unflagged = np.setdiff1d(table.blank, [*flags, *(flags - 1), table.rows - 1])
    return cuts[cuts > 0], unflagged if flags.size else _NOTHING


def episode_rows(table: Table, context: Context) -> list[slice | Array]:
    """The rows of each episode. Every row is in exactly one."""
    config, asked = context.config, context.config.episodes_by
    flags, unflagged = _flagged_cuts(table, config.shift)
    needs = {"id": "episode_id", "id-runs": "episode_id", "starts": "episode_start", "step": "step"}
    needs["next-observation"] = "next_observations"
    if asked in needs and needs[asked] not in table.columns:
        raise PeerPLError(f"--episodes-by {asked} needs a column; name it with {flag(needs[asked])}")

    cuts: list[slice | Array] | Array
    if config.episode_length:
        if asked != "auto":
            raise PeerPLError("give --episode-length or --episodes-by, not both")
        cuts, how = np.arange(0, table.rows, config.episode_length), f"every {config.episode_length:,} rows"
    elif asked == "auto" and table.ends is not None:
        cuts, how = table.ends, "as the file lists them"
    else:
        rule = _choose_rule(table, flags, context) if asked == "auto" else asked
        cuts, how = _by_id(table, asked) if rule.startswith("id") else _cuts(table, rule, flags), _RULES[rule]
        if asked == "auto" and rule in ("flags", "next-observation") and unflagged.size:
            raise PeerPLError(
                f"{table.place(unflagged[0])} has no action, and no end flag is set there. Fill it in, "
                "or add --episodes-by flags if such a row is where an episode was cut off"
            )
    if table.blank.size:
        context.decide(
            f"rows without an action: {len(table.blank):,}, each an episode's "
            f"{'first' if config.shift else 'final'} observation"
        )
    context.decide(f"episodes: {how}")
    if len(cuts) > MAX_EPISODES:
        raise PeerPLError(f"that makes {len(cuts):,} episodes; the limit is {MAX_EPISODES:,}")
    if isinstance(cuts, list):
        return cuts
    edges = np.union1d(cuts, [0, table.rows]).astype(np.int64)
    if (inside := np.setdiff1d(flags, edges)).size:
        context.warn(
            f"{len(inside):,} end flags lie inside episodes, and are ignored; --episodes-by flags cuts there"
        )
    return [slice(begin, end) for begin, end in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True)]
