"""Episodes from a table with a row for each step."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from peerpl.demos.episode import Ending
from peerpl.demos.importers.boundaries import END_FLAGS, Table, episode_rows
from peerpl.demos.importers.source import TABLE_SETTINGS, Context, Observations, RawEpisode, Source, flag
from peerpl.demos.layout import MAX_STEPS
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

_SHIFT = "If each row holds the observation after its action, add --shift"


@dataclass(frozen=True)
class _Episodes:
    """`extra` is how many more observations there are than rows: none, one, or one for each episode."""

    table: Table
    rows: list[slice | Array]
    extra: int
    context: Context

    def __call__(self) -> Iterator[RawEpisode]:
        return map(self._episode, range(len(self.rows)))

    def _episode(self, index: int) -> RawEpisode:
        table, rows, shift = self.table, self.rows[index], self.context.config.shift
        numbers = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        values = {
            role: np.asarray(table.columns[role][rows])
            for role in ("actions", "rewards", "step", *END_FLAGS)
            if role in table.columns
        }
        blank = np.zeros(len(numbers), bool)
        if table.blank.size:
            blank = (
                table.blank[np.searchsorted(table.blank, numbers).clip(max=len(table.blank) - 1)] == numbers
            )
        if (misplaced := numbers[1:][blank[1:]] if shift else numbers[:-1][blank[:-1]]).size:
            advice = f"Only an episode's {'first' if shift else 'last'} row may lack one"
            if misplaced[0] == numbers[0]:
                advice = _SHIFT
            raise PeerPLError(f"{table.place(misplaced[0])} has no action. {advice}")
        closed = bool(blank[-1]) and not shift
        steps = slice(0, len(numbers) - closed)
        if "step" in values:
            self._check_order(values["step"][steps], numbers)
        if closed and len(numbers) > 1 and "rewards" in values and np.nan_to_num(values["rewards"][-1]):
            self.context.warn("some rows without an action have a reward, which is added to the step before")
            values["rewards"][-2] += values["rewards"][-1]
        last = {role: bool(values[role][-1 - closed :].any()) for role in END_FLAGS if role in values}
        return RawEpisode(
            observations=self._observations(index, add_next=not (closed or shift)),
            actions=values["actions"][steps],
            rewards=values["rewards"][steps] if "rewards" in values else None,
            ending=_ending(last),
            place=lambda step: table.place(numbers[min(step, len(numbers) - 1)]),
        )

    def _check_order(self, counter: Array, numbers: Array) -> None:
        if (back := np.flatnonzero(np.diff(counter.ravel().astype(float)) <= 0)).size:
            raise PeerPLError(
                f"the step counter does not rise at {self.table.place(numbers[back[0] + 1])}, inside an "
                "episode. Sort the rows by environment and step, or add --episodes-by step to cut there, "
                "or --step none to keep them as they are"
            )

    def _observations(self, index: int, add_next: bool) -> Observations:
        rows, columns = self.rows[index], self.table.columns
        if self.extra and isinstance(rows, slice):
            earlier = index if self.extra > 1 else 0
            has_final = self.extra > 1 or index == len(self.rows) - 1
            rows = slice(rows.start + earlier, rows.stop + earlier + has_final)
        if self.table.parts:
            return {key: np.asarray(column[rows]) for key, column in self.table.parts.items()}
        seen = np.asarray(columns["observations"][rows])
        if self.extra or not add_next or "next_observations" not in columns:
            return seen
        last = rows.stop - 1 if isinstance(rows, slice) else int(rows[-1])
        final = np.asarray(columns["next_observations"][last : last + 1])
        # Some logs leave it empty where the episode ended.
        return seen if final.dtype.kind == "f" and np.isnan(final).all() else np.concatenate([seen, final])


def _ending(last: dict[str, bool]) -> Ending | None:
    """From the last step's flags. `done` with one of the other two implies the third."""
    if last.get("terminated") or last.get("truncated"):
        return "terminated" if last.get("terminated") else "truncated"
    if last.get("done") and len(last) == 2:
        return "truncated" if "terminated" in last else "terminated"
    return None


def table_source(name: str, table: Table, context: Context) -> Source:
    rows, columns = table.rows, table.columns
    if not 1 <= rows <= MAX_STEPS:
        raise PeerPLError(f"it has {rows:,} steps, and a demonstration file holds 1 to {MAX_STEPS:,}")
    seen = {column.shape[0] for column in table.parts.values() or [columns["observations"]]}
    for role, column in columns.items():
        fitting = (rows, *columns["observations"].shape[1:]) if role == "next_observations" else None
        is_scalar = column.shape[0] == math.prod(column.shape) == rows
        if role not in ("observations", "actions") and not (
            column.shape == fitting if fitting else is_scalar
        ):
            raise PeerPLError(
                f"there are {rows:,} actions, but the shape of the {role.replace('_', ' ')} is "
                f"{column.shape}; {flag(role)} names another column, or none"
            )
    if 0 in table.blank[:1] and not context.config.shift:
        raise PeerPLError(f"{table.place(0)} has no action. {_SHIFT}")
    episodes = episode_rows(table, context)
    single = sum(isinstance(one, slice) and one.stop - one.start == 1 for one in episodes)
    if 2 * single > len(episodes) > 2:
        context.warn(
            f"{single:,} of the {len(episodes):,} episodes have one step. If a flag stays set after the task "
            "is done, leave it out, as with --terminated none"
        )
    extra = min(seen) - rows
    if len(seen) > 1 or extra not in (0, 1, len(episodes)) or (extra and not isinstance(episodes[0], slice)):
        raise PeerPLError(
            f"there are {max(seen):,} observations for {rows:,} actions in {len(episodes):,} episodes. "
            "There should be as many, or one more for each episode"
        )
    return Source(format=name, episodes=_Episodes(table, episodes, extra, context), settings=TABLE_SETTINGS)
