"""A table with a row for each step, whose columns have their roles, and questions about its rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import BLOCK_VALUES, NO_ROWS, as_matrix, blocks, width
from peerpl.importers.columns.labels import Labels
from peerpl.importers.infer.names import flag

_HEAD_ROWS = 2000
UNPAID = "rewards where a blank operand is 0"  # the column of those, beside an expression's rewards


class Piece(NamedTuple):
    """A file, a group or a parallel environment: rows that no episode leaves. `wording` names one of them."""

    file: str
    group: str
    wording: str

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.file, self.group)))

    def place(self, number: int) -> str:
        return " of ".join(filter(None, (self.wording.format(number), self.group, self.file)))


@dataclass(kw_only=True)
class Table:
    """Pieces, one after another. The observations of a piece may outnumber its rows, by the final ones.

    Attributes:
        columns: an array for each role that has one number in a row, and a Column for each other.
        edges: the first row of each piece, and then the end. `seen_edges` are those of the observations.
        filled: for each piece, the row at which its padding starts, or else its end.
        listed: where episodes end, if the file lists that.
        labels: for a role such as the episode id, the names that its numbers stand for.
        homes: the pieces as they were read. The column `home` has the one for each row, and its number there.
        cameras: the column of each, whose rows are those of the observations.
        cut_only_at: for a format with exact episodes, the role of the end flag to trust, or `any`.
        is_d4rl: whether its only end flag is `terminals`, which may or may not be set at time limits.
        is_dated: whether its time is known to be in seconds.
        is_gathered: whether the rows of each episode id have been put together.
        has_words: whether any observation or action is a word, as none is in an unfilled buffer.
    """

    columns: dict[str, Any]
    pieces: list[Piece]
    edges: Array
    seen_edges: Array
    filled: Array
    listed: Array | None = None
    labels: dict[str, Labels]
    homes: list[Piece]
    cameras: dict[str, str]
    cut_only_at: str | None = None
    is_d4rl: bool = False
    is_dated: bool = False
    is_gathered: bool = False
    has_words: bool = False

    @property
    def rows(self) -> int:
        return int(self.edges[-1])

    @property
    def extra(self) -> Array:
        """How many more observations than rows each piece has."""
        return np.diff(self.seen_edges) - np.diff(self.edges)

    @property
    def is_rigid(self) -> bool:
        """Whether the position of a row says something, so that none can be moved."""
        return bool(self.extra.any() or self.listed is not None or (self.filled < self.edges[1:]).any())

    def place(self, row: int) -> str:
        home, number = self.columns["home"][row : row + 1][0]
        return self.homes[int(home)].place(number)

    def piece_of(self, rows: Array) -> Array:
        return np.searchsorted(self.edges, rows, side="right") - 1

    def is_filled(self, rows: Array) -> Array:
        return np.asarray(rows < self.filled[self.piece_of(rows)])

    def head(self, role: str) -> Array:
        """The first rows of the first piece, with a column for each coordinate."""
        column = self.columns[role]
        rows = min(int(self.filled[0]), max(16, min(_HEAD_ROWS, 4 * BLOCK_VALUES // max(1, width(column)))))
        return np.nan_to_num(as_matrix(np.asarray(column[:rows], float))).clip(-1e30, 1e30)

    def where(self, role: str, test: Callable[[slice], Array]) -> Array:
        """The rows, outside the padding, that pass a test. It is given a block of them at a time."""
        if role not in self.columns:
            return NO_ROWS
        found = [np.flatnonzero(test(block)) + block.start for block in blocks(self.columns[role])]
        rows = np.concatenate([NO_ROWS, *found])
        return np.asarray(rows[self.is_filled(rows)])

    def flagged(self, role: str, value: int = 1) -> Array:
        """Tensorforce's `terminal` is 2 where an episode was cut off."""
        allowed = (0, 1, 2) if role == "terminated" else (0, 1)

        def test(block: slice) -> Array:
            values = self.columns[role][block]
            if (
                values.dtype != bool
                and (odd := np.flatnonzero(~np.isin(values, allowed) & ~np.isnan(values))).size
            ):
                raise PeerPLError(
                    f"{self.place(block.start + odd[0])} has {values[odd[0]]:g} as its {role} flag, "
                    f"which should be 0 or 1; {flag(role)} names another column, or none"
                )
            return np.asarray(values == value)

        return self.where(role, test)

    def changes(self, role: str, differ: Callable[[Array, Array], Array], later: str | None = None) -> Array:
        """The rows i + 1 at which `differ(role[i], later[i + 1])` in any entry, within a piece."""

        def test(block: slice) -> Array:
            stop = min(block.stop, self.rows - 1)
            ours = self.columns[role][block.start : stop]
            theirs = self.columns[later or role][block.start + 1 : stop + 1]
            return np.asarray(as_matrix(differ(ours, theirs)).any(axis=1))

        rows = self.where(role, test)
        return np.asarray(rows[rows + 1 < self.filled[self.piece_of(rows)]] + 1)

    def returning_ids(self) -> tuple[Array, Array]:
        """The rows at which an episode id comes back in its piece, and those at which each was first seen."""
        if "episode_id" not in self.columns:
            return NO_ROWS, NO_ROWS
        firsts = np.union1d(self.changes("episode_id", np.not_equal), self.edges[:-1])
        keys = (self.piece_of(firsts) << 32) + self.columns["episode_id"][firsts]
        _, earliest, group = np.unique(keys, return_index=True, return_inverse=True)
        again = earliest[group] != np.arange(len(firsts))
        return firsts[again], firsts[earliest[group][again]]

    @cached_property
    def blank(self) -> Array:
        """The rows that have no action."""
        actions = self.columns["actions"]
        if actions.dtype.kind != "f":
            return NO_ROWS
        return self.where(
            "actions", lambda block: np.asarray(np.isnan(as_matrix(actions[block])).all(axis=1))
        )

    def end_flags(self) -> dict[str, Array]:
        """The rows at which each kind of end flag is set, of the kinds that the table has."""
        found: dict[str, Array] = {
            role: self.flagged(role) for role in ("terminated", "truncated", "done") if role in self.columns
        }
        if "not_done" in self.columns:
            found["done"] = np.union1d(found.get("done", NO_ROWS), self.flagged("not_done", 0))
        if (twos := self.flagged("terminated", 2)).size:
            found["truncated"] = np.union1d(found.get("truncated", NO_ROWS), twos)
        return found

    def ended(self) -> Array:
        """The rows that an end flag marks as an episode's last."""
        flags = [rows for role, rows in self.end_flags().items() if self.cut_only_at in (None, "any", role)]
        return np.unique(np.concatenate([NO_ROWS, *flags]))
