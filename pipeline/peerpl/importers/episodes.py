"""The episodes of a table: their rows, their final observations, their endings and their names."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from peerpl.demos.layout import MAX_EPISODES
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import TERMINATED, TRUNCATED, Batch, about_of, has_images
from peerpl.importers.cameras.frames import EpisodeFrames, rows_of
from peerpl.importers.checks.endings import ask_if_limit_is_terminal
from peerpl.importers.checks.order import check_rising
from peerpl.importers.columns.arrays import BLOCK_VALUES, NO_ROWS, Column, as_matrix, cells_of, ranges, width
from peerpl.importers.columns.kept import KEPT
from peerpl.importers.columns.labels import BLANK
from peerpl.importers.draft import Draft
from peerpl.importers.infer.cuts import Splitter
from peerpl.importers.infer.demonstrators import most_named
from peerpl.importers.infer.keys import Layout
from peerpl.importers.infer.repeats import partial_copies
from peerpl.importers.infer.resets import are_false_steps, follow_the_reset
from peerpl.importers.table import UNPAID, Table

_BY_STEP = ("actions", "propensity", "intervention", "success", "where", KEPT)


def _numbered(names: list[str]) -> list[str | None]:
    """With a count after each name that several have."""
    totals, counts = Counter(names), dict[str, Iterator[int]]()
    return [
        f"{name}#{next(counts.setdefault(name, itertools.count(1)))}"
        if name and totals[name] > 1
        else name or None
        for name in names
    ]


def _hands_over(before: Array, after: Array) -> Array:
    return np.asarray((before != after) & (before != BLANK) & (after != BLANK))


def _read(column: Column, starts: Array, lengths: Array) -> Array:
    """That many rows from each start, in one read."""
    span: Array = np.asarray(column[starts[0] : starts[-1] + lengths[-1]])
    return span if len(span) == lengths.sum() else span[ranges(starts - starts[0], lengths)]


class Episodes:
    """Episode i has its steps in the rows from `starts[i]` to `stops[i]`.

    If it is `closed`, the row at its stop holds its final observation. `mask_order` has the mask's column for
    each action.
    """

    def __init__(self, table: Table, layout: Layout, mask_order: list[int] | None, draft: Draft) -> None:
        self._mask_order = mask_order or slice(None)
        self._table, self._layout, self._draft, self._shift = table, layout, draft, draft.config.shift
        self._refuse_blank_starts(table.edges[:-1], share=1.0)
        self._cuts = cuts = Splitter(table, draft).cuts()
        edges = cuts.edges
        if not draft.stated("task") and np.setdiff1d(table.changes("task", _hands_over), edges).size:
            del table.columns["task"]
            draft.withdraw("task", "changes within episodes")
        for role in ["task", *["demonstrator"] * draft.is_declared("demonstrator")] * (not table.extra.any()):
            edges = np.union1d(edges, table.changes(role, _hands_over))
        is_real = table.is_filled(edges[:-1])
        self.starts, self.stops = edges[:-1][is_real], edges[1:][is_real]
        if len(self.starts) > MAX_EPISODES:
            raise PeerPLError(f"that makes {len(self.starts):,} episodes; the limit is {MAX_EPISODES:,}")
        self._refuse_blank_starts(self.starts[self.stops - self.starts > 1], share=0.5)
        self._about = self._names()
        self._kept = np.ones(len(self.starts), bool)
        if not draft.config.keep_repeats and (copies := partial_copies(table, self.starts, self.stops)):
            draft.left_out["parts of episodes that another export holds whole"] += len(copies)
            self._kept[copies] = False

        self.closed = np.isin(self.stops - 1, NO_ROWS if self._shift or cuts.are_decisions else table.blank)
        if count := int(np.isin(self.starts, table.blank).sum() if self._shift else self.closed.sum()):
            which = "first" if self._shift else "final"
            draft.decide(f"rows without an action: {count:,}, each an episode's {which} observation")
        self._uses_next = "next_observations" in table.columns and not (
            self._shift or table.extra.any() or table.cameras
        )
        self._endings = self._find_endings()
        self.stops = self.stops - self.closed
        self._has_closing_row = self.closed.copy()
        self._skip_resets()
        check_rising(table, self.starts, self.stops)
        self._seen_starts, self._finals = self._observation_rows()
        self.pays_after_actions = False  # so that a step's reward is not that of its row alone
        self._rewards = self._paid() if "rewards" in table.columns else None

    def _refuse_blank_starts(self, starts: Array, share: float) -> None:
        is_blank, config = np.isin(starts, self._table.blank), self._draft.config
        is_settled = (
            self._shift or self._draft.is_declared("shift") or (config.drop_missing and is_blank.sum() < 2)
        )
        if not is_settled and config.episode_length != 1 and is_blank.any() and is_blank.mean() >= share:
            raise PeerPLError(
                f"{self._table.place(starts[is_blank][0])} has no action. "
                "If each row holds the observation after its action, add --shift"
            )

    def _names(self) -> dict[str, Array]:
        """A name is the id, the file's or both, and a number if that is shared."""
        table, pieces = self._table, self._table.piece_of(self.stops - 1)
        names = homes = cells_of([piece.name for piece in table.pieces])[pieces].tolist()
        files = cells_of([piece.file for piece in table.pieces])[pieces].tolist()
        if "episode_id" in table.columns:
            labels = cells_of(table.labels["episode_id"].names)[
                table.columns["episode_id"][self.stops - 1]
            ].tolist()
            whole = [f"{home}/{own}" for home, own in zip(homes, labels, strict=True)]
            names = whole if len(set(whole)) > len(set(labels)) else labels
        else:  # an episode that fills a file is known by the file's name, and one of several by nothing
            lone = {home: home.rpartition("/")[2] for home, count in Counter(homes).items() if count == 1}
            labels = [lone.get(home, "") for home in homes]
        self.has_id_twice = "episode_id" in table.columns and len(set(labels)) < len(labels)
        # A folder with a file for each episode is one export.
        origins = {
            file: file if count > 1 else file.rpartition("/")[0] for file, count in Counter(files).items()
        }
        known = {
            "name": _numbered(names),
            "label": labels,
            "file": files,
            "origin": list(map(origins.get, files)),
        }
        return about_of(len(files), known)

    def _find_endings(self) -> Array:
        """As positions in ENDINGS. `done` with one of the other two flags implies the third."""
        table, cuts = self._table, self._cuts
        last = {
            role: np.isin(self.stops - 1, rows) | (self.closed & np.isin(self.stops - 2, rows))
            for role, rows in table.end_flags().items()
        }
        endings = np.zeros(len(self.stops), int)
        if cuts.are_decisions and not last:
            endings[:] = TRUNCATED if self._uses_next else TERMINATED
        if cuts.at_limit:
            endings[self.stops - self.starts == self._draft.step_limit] = TRUNCATED
        is_cut_off = np.isin(self.stops, cuts.unfinished)
        if "done" in last and last["done"].any():  # the log stops within its last episode
            is_cut_off = (is_cut_off | np.isin(self.stops, table.filled)) & ~last["done"]
        endings[is_cut_off] = TRUNCATED
        if "done" in last and len(last) == 2:
            endings[last["done"]] = TRUNCATED if "terminated" in last else TERMINATED
        endings[last.get("truncated", NO_ROWS)] = TRUNCATED
        endings[last.get("terminated", NO_ROWS)] = TERMINATED
        if not self._draft.is_declared("terminated") and "truncated" not in last:
            ask_if_limit_is_terminal(self.stops, self.stops - self.starts, endings)
        return endings

    def _skip_resets(self) -> None:
        """A row that only resets the environment holds the final observation of the episode before."""
        table, draft = self._table, self._draft
        if table.cut_only_at or self._shift or (table.extra > 1).any():
            if draft.config.autoreset:
                raise PeerPLError("--autoreset needs a row for each step, with the observation before it")
            return
        follows = np.isin(self.starts[1:] - 1, table.ended()) & ~np.isin(self.starts[1:], table.edges)
        after = 1 + np.flatnonzero(follows & ~self.closed[:-1])
        rows = self.starts[after][self.stops[after] - self.starts[after] > 1]
        sign = "the row after each end flag seems only to reset the environment"
        if draft.settle_test("autoreset", lambda: bool(rows.size and are_false_steps(table, rows)), sign):
            draft.left_out["rows that only reset the environment"] += len(after)
            self.starts[after] += 1
            self.closed[after - 1] = True
            self._kept[after] &= self.starts[after] < self.stops[after]
        elif self._uses_next and rows.size and follow_the_reset(table, rows):
            draft.decide("final observations: none, as those in the file are from after the reset")
            self._uses_next = False

    def _observation_rows(self) -> tuple[Array, Array]:
        """Where each episode's observations start, and whether a final one follows them."""
        table, piece = self._table, self._table.piece_of(self.stops + self._has_closing_row - 1)
        extra, counts = table.extra, np.bincount(piece, minlength=len(table.pieces))
        if (odd := np.flatnonzero((extra != 0) & (extra != 1) & (extra != counts))).size:
            at, rows = odd[0], np.diff(table.edges)[odd[0]]
            raise PeerPLError(
                f"{table.pieces[at].name or 'it'} has {rows + extra[at]:,} observations for {rows:,} actions "
                f"in {counts[at]:,} episodes. There should be as many, or one more for each episode"
            )
        earlier, each = np.arange(len(piece)) - np.searchsorted(piece, piece), extra[piece] > 1
        starts = self.starts + (table.seen_edges - table.edges)[piece] + earlier * each
        return starts, self.closed | each | ((extra[piece] == 1) & (earlier == counts[piece] - 1))

    def _paid(self) -> Array:
        """The rewards, with any on a closing row added to the step before."""
        rewards, has_steps = self._table.columns["rewards"].astype(float), self.starts < self.stops
        closing = self.stops[self._has_closing_row & has_steps]
        inner = ranges(
            self.starts[has_steps], (self.stops - self.starts - 1 + self._has_closing_row)[has_steps]
        )
        is_blank, sign = np.isnan(rewards[inner]), "rewards are blank but for each episode's last row"
        if self._draft.settle_test("last_reward_only", lambda: bool(inner.size and is_blank.all()), sign):
            self._draft.decide("rewards: a blank before an episode's last row is 0")
            unpaid = self._table.columns.get(UNPAID, np.zeros_like(rewards))
            rewards[inner[is_blank]] = unpaid[inner[is_blank]]
        elif np.nan_to_num(rewards[closing]).any():
            self._draft.warn("some rows without an action have a reward, which is added to the step before")
        self.pays_after_actions = bool(np.nan_to_num(rewards[closing]).any())
        rewards[closing - 1] += np.nan_to_num(rewards[closing])
        return np.asarray(rewards)

    def _observations(self, own: Array) -> tuple[dict[str, Array], Array]:
        """Also whether each episode has a final one."""
        columns, steps, has_final = self._table.columns, self.stops[own] - self.starts[own], self._finals[own]
        if "observations" in self._table.cameras.values():
            return {}, has_final
        seen = _read(columns["observations"], self._seen_starts[own], steps + has_final)
        if self._uses_next and (lacking := ~has_final & (steps > 0)).any():
            finals = _read(
                columns["next_observations"], self.stops[own][lacking] - 1, np.ones(lacking.sum(), int)
            )
            places = (steps + has_final).cumsum()[lacking]
            seen = seen.astype(np.result_type(seen, finals), copy=False)
            seen, has_final = (
                np.insert(seen, places, finals.reshape(-1, *seen.shape[1:]), 0),
                has_final | lacking,
            )
        return self._layout.split(seen), has_final

    def _steps(self, own: Array) -> dict[str, Array]:
        table, starts, lengths = self._table, self.starts[own], self.stops[own] - self.starts[own]
        steps = {
            role: _read(table.columns[role], starts, lengths) for role in _BY_STEP if role in table.columns
        }
        if self._rewards is not None:
            steps["rewards"] = _read(self._rewards, starts, lengths)
        if (masks := table.columns.get("action_mask")) is not None:  # beside each action, or each observation
            if masks.shape[0] not in (table.rows, table.seen_edges[-1]):
                raise PeerPLError("only some of its episodes have a mask for their final observation")
            firsts = starts if masks.shape[0] == table.rows else self._seen_starts[own]
            steps["action_mask"] = as_matrix(_read(masks, firsts, lengths))[:, self._mask_order]
        return steps

    def _batch(self, own: Array) -> Batch:
        table, starts, lengths = self._table, self.starts[own], self.stops[own] - self.starts[own]
        lasts = self.stops[own] - 1 + self._has_closing_row[own]
        (observations, has_final), first = self._observations(own), self._seen_starts[own[0]]

        def locate(episode: int, step: int) -> str:
            return table.place(min(starts[episode] + step, lasts[episode]))

        frames = range(first, first + lengths[0] + has_final[0])
        return Batch(
            observations=observations,
            steps=self._steps(own),
            lengths=lengths,
            has_final=has_final,
            endings=self._endings[own],
            about={name: values[own] for name, values in self._about.items()},
            cameras={
                key: EpisodeFrames(
                    self._draft.frame_converters[key].part, frames, partial(rows_of, table.columns[role])
                )
                for key, role in table.cameras.items()
            },
            locate=locate,
        ).noting(
            **{
                role: table.labels[role].named(
                    most_named(
                        role, _read(table.columns[role], starts, lengths), lengths, locate, self._draft
                    )
                )
                for role in table.columns.keys() & {"demonstrator", "task"}
            }
        )

    def __iter__(self) -> Iterator[Batch]:
        table, kept = self._table, np.flatnonzero(self._kept)
        is_alone = table.cameras or has_images(
            self._layout.split(np.asarray(table.columns["observations"][:1]))
        )
        rows = max(1, BLOCK_VALUES // sum(map(width, table.columns.values())))
        groups = kept if is_alone else self.starts[kept] // rows
        return map(self._batch, np.split(kept, np.flatnonzero(np.diff(groups)) + 1) if kept.size else ())
