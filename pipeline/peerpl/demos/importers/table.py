"""Episodes from a table with a row for each step: D4RL, d3rlpy v1, npz files, CSV and arrays in memory."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from peerpl.demos.episode import Ending
from peerpl.demos.importers.boundaries import END_FLAGS, Table, episode_rows
from peerpl.demos.importers.columns import Column
from peerpl.demos.importers.roles import assign, report
from peerpl.demos.importers.source import TABLE_SETTINGS, Context, Observations, RawEpisode, Source, flag
from peerpl.demos.layout import MAX_STEPS
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

_SHIFT = "If each row holds the observation after its action, add --shift"
_ENDS = ("episode_ends", "indices")
_LENGTHS = ("episode_lengths", "episode_lens", "ep_lengths", "ep_lens", "traj_lengths", "lengths")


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
        self._check_order(values.get("step"), numbers)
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
        last = {role: bool(values[role][-1 - closed :].any()) for role in END_FLAGS if role in values}
        return RawEpisode(
            observations=self._observations(index, add_next=not (closed or shift)),
            actions=values["actions"][steps],
            rewards=values["rewards"][steps] if "rewards" in values else None,
            ending=_ending(last),
            place=lambda step: table.place(numbers[min(step, len(numbers) - 1)]),
        )

    def _check_order(self, counter: Array | None, numbers: Array) -> None:
        if counter is not None and (back := np.flatnonzero(np.diff(counter.ravel().astype(float)) < 0)).size:
            raise PeerPLError(
                f"the step counter falls at {self.table.place(numbers[back[0] + 1])}, inside an episode. "
                "Sort the rows, or add --episodes-by step to cut there, "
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
    extra = min(seen) - rows
    if len(seen) > 1 or extra not in (0, 1, len(episodes)) or (extra and not isinstance(episodes[0], slice)):
        raise PeerPLError(
            f"there are {max(seen):,} observations for {rows:,} actions in {len(episodes):,} episodes. "
            "There should be as many, or one more for each episode"
        )
    return Source(format=name, episodes=_Episodes(table, episodes, extra, context), settings=TABLE_SETTINGS)


def _listed_ends(arrays: Mapping[str, Column], rows: int) -> tuple[str, Array] | None:
    """An array with an entry for each episode: its length, or the row after its last."""
    for name in (*_ENDS, *_LENGTHS):
        if name in arrays and len(arrays[name].shape) == 1 and arrays[name].shape[0] < rows:
            listed = np.asarray(arrays[name][:], np.int64)
            ends = listed.cumsum() if name in _LENGTHS else np.append(listed[listed != rows], rows)
            if not ends.size or ends[-1] != rows or (np.diff(ends, prepend=0) <= 0).any():
                raise PeerPLError(f"'{name}' does not divide the {rows:,} steps into episodes")
            return name, ends
    return None


def _refuse_batches(observations: tuple[int, ...], actions: tuple[int, ...], context: Context) -> None:
    """(episodes, steps, ...) arrays would pass for a few steps with very wide actions."""
    batched = len(observations) == 3 and len(actions) > 1 and actions[1] > 1
    if batched and observations[1] - actions[1] in (0, 1) and context.config.action_type == "auto":
        raise PeerPLError(
            f"observations of {observations} and actions of {actions} look like a batch of episodes. Save "
            "them with a row for each step; if that is what they are, say so by adding --action-type"
        )


def keyed_source(
    name: str, arrays: Mapping[str, Column], context: Context, cut_only_at: str | None = None
) -> Source:
    """A table from named arrays. Those named `observations/KEY` make a dictionary."""
    names = [key for key, array in arrays.items() if array.shape]
    listed = _listed_ends(
        arrays, max((arrays[key].shape[0] for key in names if "act" in key.lower()), default=0)
    )
    names = [key for key in names if not listed or key != listed[0]]
    roles = assign(names, context, "key")
    if len(roles["actions"]) > 1:
        raise PeerPLError("several keys hold actions; name one with --actions")
    is_dict = len(roles["observations"]) > 1 or "/" in roles["observations"][0]
    if is_dict:
        roles.pop("next_observations", None)
    # Without its partner, `terminals` is often set at time limits too.
    if roles.get("terminated") == ["terminals"] and not (
        context.config.terminated or {"truncated", "done"} & roles.keys()
    ):
        roles["done"] = roles.pop("terminated")
    report(names, roles, context)
    columns = {
        role: arrays[keys[0]] for role, keys in roles.items() if not (is_dict and role == "observations")
    }
    parts = {key.partition("/")[2] or key: arrays[key] for key in roles["observations"]} if is_dict else {}
    if not is_dict and context.observation_size is None:
        _refuse_batches(columns["observations"].shape, columns["actions"].shape, context)
    return table_source(name, Table(columns, parts, listed[1] if listed else None, cut_only_at), context)
