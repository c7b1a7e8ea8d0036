"""The episodes of a table: their rows, their final observations, their endings and their names."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from peerpl.demos.episode import Ending
from peerpl.demos.importers.boundaries import SHIFT, Splitter
from peerpl.demos.importers.columns import NO_ROWS, as_matrix, values_at
from peerpl.demos.importers.motion import JUMP, Motion
from peerpl.demos.importers.source import Context, Observations, RawEpisode
from peerpl.demos.importers.table import Table
from peerpl.demos.layout import MAX_EPISODES
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

_ENDINGS: tuple[Ending | None, ...] = (None, "terminated", "truncated")
_SAMPLE = 100
_RARE, _BY_CHANCE = 0.2, 0.01


class Episodes:
    """Episode i has its steps in the rows from `starts[i]` to `stops[i]`.

    If it is `closed`, the row at its stop holds its final observation. `split` makes dictionaries.
    """

    def __init__(self, table: Table, split: Callable[[Array], Observations], context: Context) -> None:
        self._split = split
        self._table, self._context, self._shift = table, context, context.config.shift
        self._refuse_blank_starts(table.edges[:-1], least=1.0)
        edges, limited = Splitter(table, context).edges()
        if len(edges) > MAX_EPISODES + len(table.pieces) + 1:
            raise PeerPLError(f"that makes {len(edges) - 1:,} episodes; the limit is {MAX_EPISODES:,}")
        is_real = edges[:-1] < table.filled[table.piece_of(edges[:-1])]
        self.starts, self.stops = edges[:-1][is_real], edges[1:][is_real]
        self._refuse_blank_starts(self.starts[self.stops - self.starts > 1], least=0.5)
        self.closed = np.isin(self.stops - 1, NO_ROWS if self._shift else table.blank)
        self.endings = self._endings(limited)
        self.stops = self.stops - self.closed
        self._adds_reward = self.closed & ("rewards" in table.columns)
        self._uses_next = "next_observations" in table.columns and not self._shift and not table.extra.any()
        if count := int(np.isin(self.starts, table.blank).sum() if self._shift else self.closed.sum()):
            which = "first" if self._shift else "final"
            context.decide(f"rows without an action: {count:,}, each an episode's {which} observation")
        self._skip_resets()
        self._check_order()
        self.names, self.labels = self._names()
        self._seen_starts, self._finals = self._observation_rows()
        # A last reset leaves neither a step nor an observation.
        self._kept = self._without_cut_copies() & ((self.starts < self.stops) | self.closed)

    def _refuse_blank_starts(self, starts: Array, least: float) -> None:
        is_blank = np.isin(starts, self._table.blank)
        is_settled = self._shift is not None or (self._context.config.drop_missing and is_blank.sum() < 2)
        if not is_settled and is_blank.any() and is_blank.mean() >= least:
            raise PeerPLError(f"{self._table.place(starts[is_blank][0])} has no action. {SHIFT}")

    def _endings(self, limited: Array) -> Array:
        """As positions in _ENDINGS. `done` with one of the other two flags implies the third."""
        flags = self._table.end_flags()
        last = {
            role: np.isin(self.stops - 1, rows) | (self.closed & np.isin(self.stops - 2, rows))
            for role, rows in flags.items()
        }
        endings = np.where(np.isin(self.stops, limited), 2, 0)
        if limited.size:  # the last of a run has no cut after it
            endings[self.stops - self.starts == self._context.step_limit] = 2
        if "done" in last and len(last) == 2:
            endings[last["done"]] = 2 if "terminated" in last else 1
        for code, role in ((2, "truncated"), (1, "terminated")):
            endings[last.get(role, NO_ROWS)] = code
        return endings

    def _are_resets(self, rows: Array) -> bool:
        """Whether these rows, each after an end flag, are steps from a final observation to a first one."""
        table, rows = self._table, rows[:_SAMPLE]
        rewards, seen = table.columns.get("rewards"), table.columns["observations"]
        if rewards is not None and np.nan_to_num(values_at(rewards, rows)).any():
            return False
        head = np.zeros(1) if rewards is None else rewards[: min(int(table.filled[0]), 10_000)]
        zeros = (np.count_nonzero(head == 0) - np.count_nonzero(rows < len(head)) + 1) / len(head)
        if head[0] and zeros < _RARE and zeros ** len(rows) < _BY_CHANCE:  # but for the very first step
            return True
        if len(rows) > 1 and not table.extra.any():  # a task with one start shows it a row late
            is_start = [as_matrix(values_at(seen, at) == seen[:1]).all(axis=1) for at in (rows, rows + 1)]
            if is_start[1].all() and is_start[0].mean() < 0.5:
                return True
        motion = Motion(table)
        before, after = motion.into(rows), motion.into(rows + 1)
        if (after > before).mean() < 0.9 or np.median(after) <= JUMP * np.median(before):
            return False
        if zeros < _RARE:
            return True
        if len(rows) >= 4:
            raise PeerPLError(
                f"the observation jumps a row after each end flag, as it does after {table.place(rows[0])}. "
                "If such a row is a vector environment's reset, add --autoreset; if not, --no-autoreset"
            )
        return False

    def _skip_resets(self) -> None:
        """Gymnasium 1's vector environments spend the step after each ending on a reset."""
        table, asked = self._table, self._context.config.autoreset
        if table.cut_only_at or self._shift or (table.extra > 1).any():
            if asked:
                raise PeerPLError(
                    "--autoreset needs a row for each call of step, with the observation before it"
                )
            return
        after = 1 + np.flatnonzero(
            np.isin(self.starts[1:] - 1, table.ended())
            & ~self.closed[:-1]
            & ~np.isin(self.starts[1:], table.edges)
        )
        long = self.starts[after][self.stops[after] - self.starts[after] > 1]
        if asked or (asked is None and long.size and self._are_resets(long)):
            self._context.left_out["rows that only reset the environment"] += len(after)
            self.starts[after] += 1
            self.closed[after - 1] = True
        elif self._uses_next and long.size:
            # Older vector environments give the next episode's first observation in place of the final one.
            rows, columns = long[:_SAMPLE], table.columns
            finals, firsts = (
                values_at(columns["next_observations"], rows - 1),
                values_at(columns["observations"], rows),
            )
            if (
                np.array_equal(as_matrix(finals), as_matrix(firsts))
                and np.median(Motion(table).into(rows)) > JUMP
            ):
                self._context.decide(
                    "final observations: none, as those in the file are from after the reset"
                )
                self._uses_next = False

    def _check_order(self) -> None:
        back = self._table.changes("step", np.greater_equal)
        episode = np.searchsorted(self.starts, back, side="right") - 1
        if (inside := back[(back > self.starts[episode]) & (back < self.stops[episode])]).size:
            raise PeerPLError(
                f"the step counter does not rise at {self._table.place(inside[0])}, inside an episode. If "
                "environments are interleaved, name their column with --env-index. Or add --episodes-by step "
                "to cut there, or --step none to keep the rows as they are"
            )

    def _names(self) -> tuple[list[str | None], list[str]]:
        """The names and the labels. A name is the id, the file's or both, and a number if that is shared."""
        table = self._table
        names = [table.pieces[piece].name for piece in table.piece_of(self.stops - 1).tolist()]
        totals = Counter(names)
        # One episode that fills a file is known by the file's name, and one of several by nothing.
        ids = [name.rpartition("/")[2] if totals[name] == 1 else "" for name in names]
        if "episode_id" in table.columns:
            codes = values_at(table.columns["episode_id"], self.stops - 1).tolist()
            ids = [table.labels["episode_id"][code] for code in codes]
            is_shared = len(set(zip(names, ids, strict=True))) > len(set(ids))
            names = [f"{name}/{own}" for name, own in zip(names, ids, strict=True)] if is_shared else ids
        totals, so_far = Counter(names), Counter[str]()
        numbered: list[str | None] = []
        for name in names:
            so_far[name] += 1
            numbered.append(f"{name}#{so_far[name]}" if name and totals[name] > 1 else name or None)
        return numbered, ids

    def _observation_rows(self) -> tuple[Array, Array]:
        """Where each episode's observations start, and whether a final one follows them."""
        table, piece = self._table, self._table.piece_of(self.starts.clip(max=self._table.rows - 1))
        extra, counts = table.extra, np.bincount(piece, minlength=len(table.pieces))
        if (odd := np.flatnonzero((extra != 0) & (extra != 1) & (extra != counts))).size:
            at, rows = odd[0], np.diff(table.edges)[odd[0]]
            raise PeerPLError(
                f"{table.pieces[at].name or 'it'} has {rows + extra[at]:,} observations for {rows:,} actions "
                f"in {counts[at]:,} episodes. There should be as many, or one more for each episode"
            )
        earlier = np.arange(len(piece)) - np.searchsorted(piece, piece)
        each = extra[piece] > 1
        starts = self.starts + (table.seen_edges - table.edges)[piece] + earlier * each
        return starts, self.closed | each | ((extra[piece] == 1) & (earlier == counts[piece] - 1))

    def _without_cut_copies(self) -> Array:
        """An export may begin or end within an episode that another export holds whole."""
        table, kept = self._table, np.ones(len(self.starts), bool)
        if (
            "episode_id" not in table.columns
            or not table.pieces[1:]
            or self._context.config.keep_repeats
            or table.extra.any()
        ):
            return kept
        ids, lengths = values_at(table.columns["episode_id"], self.stops - 1), self.stops - self.starts
        order = np.lexsort((lengths, ids))
        longest = order[np.searchsorted(ids[order], ids, side="right") - 1]
        at_edge = np.isin(self.starts, table.edges) ^ np.isin(self.stops + self.closed, table.edges)
        for at in np.flatnonzero(at_edge & (lengths < lengths[longest])):
            own, whole = (
                table.columns["observations"][self.starts[i] : self.stops[i]] for i in (at, longest[at])
            )
            is_part = np.array_equal(own, whole[: len(own)]) or np.array_equal(
                own, whole[len(whole) - len(own) :]
            )
            if is_part and (own != np.rint(own)).any():
                kept[at] = False
                self._context.left_out["parts of episodes that another export holds whole"] += 1
        return kept

    def _place(self, start: int, stop: int, step: int) -> str:
        return self._table.place(min(start + step, stop))

    def __iter__(self) -> Iterator[RawEpisode]:
        table, columns = self._table, self._table.columns
        seen, actions, rewards = columns["observations"], columns["actions"], columns.get("rewards")
        pieces = table.piece_of(self.stops - 1)
        files = Counter(table.pieces[piece].file for piece in pieces.tolist())
        arrays = (
            self.starts,
            self.stops,
            self._seen_starts,
            self._finals,
            self.closed,
            self._adds_reward,
            self.endings,
            pieces,
            self._kept,
        )
        for name, label, facts in zip(self.names, self.labels, np.column_stack(arrays), strict=True):
            start, stop, first, final, closed, adds, ending, piece, kept = facts.tolist()
            if not kept:
                continue
            observations = seen[first : first + stop - start + final]
            if self._uses_next and not final:
                last = np.reshape(columns["next_observations"][stop - 1 : stop], (1, *seen.shape[1:]))
                observations = np.concatenate([observations, last])
            earned = None if rewards is None else rewards[start : stop + adds]
            if earned is not None and adds:
                earned = self._with_closing_reward(earned)
            file = table.pieces[piece].file
            yield RawEpisode(
                observations=self._split(observations),
                actions=actions[start:stop],
                rewards=earned,
                ending=_ENDINGS[ending],
                name=name,
                label=label,
                origin=file
                if files[file] > 1
                else file.rpartition("/")[0],  # a folder of episodes is one export
                place=partial(self._place, start, stop - 1 + closed),
            )

    def _with_closing_reward(self, rewards: Array) -> Array:
        if len(rewards) > 1 and rewards[-1] and not np.isnan(rewards[-1]):
            self._context.warn("some rows without an action have a reward, which is added to the step before")
            return np.append(rewards[:-2], rewards[-2:].sum())
        return rewards[:-1]
