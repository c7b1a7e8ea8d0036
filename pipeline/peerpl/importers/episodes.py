"""The episodes of a table: their rows, their final observations, their endings and their names."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from peerpl.demos.episode import Ending
from peerpl.demos.layout import MAX_EPISODES
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.boundaries import Splitter
from peerpl.importers.columns import NO_ROWS, as_matrix, values_at
from peerpl.importers.demonstrators import most_named
from peerpl.importers.frames import Film, rows_of
from peerpl.importers.labels import BLANK
from peerpl.importers.overlaps import partial_copies
from peerpl.importers.resets import are_false_steps, follow_the_reset
from peerpl.importers.source import Context, Observations, RawEpisode
from peerpl.importers.table import Table

_ENDINGS: tuple[Ending | None, ...] = (None, "terminated", "truncated")
_TERMINATED, _TRUNCATED = 1, 2


def _numbered(names: list[str]) -> list[str | None]:
    """With a count after each name that several have."""
    totals, so_far = Counter(names), Counter[str]()
    numbered: list[str | None] = []
    for name in names:
        so_far[name] += 1
        numbered.append(f"{name}#{so_far[name]}" if name and totals[name] > 1 else name or None)
    return numbered


def _hands_over(before: Array, after: Array) -> Array:
    return np.asarray((before != after) & (before != BLANK) & (after != BLANK))


class Episodes:
    """Episode i has its steps in the rows from `starts[i]` to `stops[i]`.

    If it is `closed`, the row at its stop holds its final observation. `split` makes dictionaries, and
    `mask_order` has the mask's column for each action.
    """

    def __init__(
        self,
        table: Table,
        split: Callable[[Array], Observations],
        mask_order: list[int] | None,
        context: Context,
    ) -> None:
        self._mask_order = mask_order or slice(None)
        self._table, self._split, self._context, self._shift = table, split, context, context.config.shift
        self._refuse_blank_starts(table.edges[:-1], share=1.0)
        edges, limited = Splitter(table, context).edges()
        if context.config.demonstrator and not table.extra.any():
            edges = np.union1d(edges, table.changes("demonstrator", _hands_over))
        is_real = table.is_filled(edges[:-1])
        self.starts, self.stops = edges[:-1][is_real], edges[1:][is_real]
        if len(self.starts) > MAX_EPISODES:
            raise PeerPLError(f"that makes {len(self.starts):,} episodes; the limit is {MAX_EPISODES:,}")
        self._refuse_blank_starts(self.starts[self.stops - self.starts > 1], share=0.5)
        self._pieces = table.piece_of(self.stops - 1)
        self.names, self.labels = self._names()
        self._kept = np.ones(len(self.starts), bool)
        if not context.config.keep_repeats and (copies := partial_copies(table, self.starts, self.stops)):
            context.left_out["parts of episodes that another export holds whole"] += len(copies)
            self._kept[copies] = False

        self.closed = np.isin(self.stops - 1, NO_ROWS if self._shift else table.blank)
        if count := int(np.isin(self.starts, table.blank).sum() if self._shift else self.closed.sum()):
            which = "first" if self._shift else "final"
            context.decide(f"rows without an action: {count:,}, each an episode's {which} observation")
        self._endings = self._find_endings(limited)
        self.stops = self.stops - self.closed
        self._has_closing_row = self.closed.copy()
        self._uses_next = "next_observations" in table.columns and not (
            self._shift or table.extra.any() or table.cameras
        )
        self._skip_resets()
        self._check_order()
        self._seen_starts, self._finals = self._observation_rows()

    def _refuse_blank_starts(self, starts: Array, share: float) -> None:
        is_blank = np.isin(starts, self._table.blank)
        is_settled = self._shift is not None or (self._context.config.drop_missing and is_blank.sum() < 2)
        if not is_settled and is_blank.any() and is_blank.mean() >= share:
            raise PeerPLError(
                f"{self._table.place(starts[is_blank][0])} has no action. "
                "If each row holds the observation after its action, add --shift"
            )

    def _names(self) -> tuple[list[str | None], list[str]]:
        """The names and the labels. A name is the id, the file's or both, and a number if that is shared."""
        table = self._table
        homes = [table.pieces[piece].name for piece in self._pieces.tolist()]
        if "episode_id" not in table.columns:
            totals = Counter(homes)
            # An episode that fills a file is known by the file's name, and one of several by nothing.
            return _numbered(homes), [home.rpartition("/")[2] if totals[home] == 1 else "" for home in homes]
        codes = values_at(table.columns["episode_id"], self.stops - 1).tolist()
        ids = [table.labels["episode_id"][code] for code in codes]
        whole = [f"{home}/{own}" for home, own in zip(homes, ids, strict=True)]
        return _numbered(whole if len(set(whole)) > len(set(ids)) else ids), ids

    def _find_endings(self, limited: Array) -> Array:
        """As positions in _ENDINGS. `done` with one of the other two flags implies the third."""
        last = {
            role: np.isin(self.stops - 1, rows) | (self.closed & np.isin(self.stops - 2, rows))
            for role, rows in self._table.end_flags().items()
        }
        endings = np.zeros(len(self.stops), int)
        if limited.size:
            endings[self.stops - self.starts == self._context.step_limit] = _TRUNCATED
        if "done" in last and len(last) == 2:
            endings[last["done"]] = _TRUNCATED if "terminated" in last else _TERMINATED
        endings[last.get("truncated", NO_ROWS)] = _TRUNCATED
        endings[last.get("terminated", NO_ROWS)] = _TERMINATED
        return endings

    def _skip_resets(self) -> None:
        """A row that only resets the environment holds the final observation of the episode before."""
        table, asked = self._table, self._context.config.autoreset
        if table.cut_only_at or self._shift or (table.extra > 1).any():
            if asked:
                raise PeerPLError("--autoreset needs a row for each step, with the observation before it")
            return
        follows = np.isin(self.starts[1:] - 1, table.ended()) & ~np.isin(self.starts[1:], table.edges)
        after = 1 + np.flatnonzero(follows & ~self.closed[:-1])
        rows = self.starts[after][self.stops[after] - self.starts[after] > 1]
        if asked or (asked is None and rows.size and are_false_steps(table, rows)):
            self._context.left_out["rows that only reset the environment"] += len(after)
            self.starts[after] += 1
            self.closed[after - 1] = True
            self._kept[after] &= self.starts[after] < self.stops[after]
        elif self._uses_next and rows.size and follow_the_reset(table, rows):
            self._context.decide("final observations: none, as those in the file are from after the reset")
            self._uses_next = False

    def _check_order(self) -> None:
        back = self._table.changes("step", np.greater_equal)
        episode = np.searchsorted(self.starts, back, side="right") - 1
        if (inside := back[(back > self.starts[episode]) & (back < self.stops[episode])]).size:
            raise PeerPLError(
                f"the step counter does not rise at {self._table.place(inside[0])}, inside an episode. If "
                "environments are interleaved, give --env-index or --parallel-envs. Or add --episodes-by "
                "step to cut there, or --step none to keep the rows as they are"
            )

    def _observation_rows(self) -> tuple[Array, Array]:
        """Where each episode's observations start, and whether a final one follows them."""
        table, piece = self._table, self._pieces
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

    def _observations(self, first: int, steps: int, has_final: bool) -> Observations:
        if "observations" in self._table.cameras.values():
            return {}
        seen = self._table.columns["observations"][first : first + steps + has_final]
        if self._uses_next and not has_final:
            final = self._table.columns["next_observations"][first + steps - 1 : first + steps]
            seen = np.concatenate([seen, final.reshape(1, *seen.shape[1:])])
        return self._split(seen)

    def _cameras(self, rows: range) -> dict[str, Film]:
        columns, lenses = self._table.columns, self._context.lenses
        cameras = self._table.cameras.items()
        return {key: Film(lenses[key].part, rows, partial(rows_of, columns[role])) for key, role in cameras}

    def _rewards(self, start: int, stop: int, has_closing_row: bool) -> Array | None:
        if (column := self._table.columns.get("rewards")) is None:
            return None
        rewards: Array = column[start : stop + has_closing_row]
        if has_closing_row and start < stop and np.nan_to_num(rewards[-1]):
            self._context.warn("some rows without an action have a reward, which is added to the step before")
            return np.append(rewards[:-2], rewards[-2:].sum())
        return rewards[: stop - start]

    def _masks(self, start: int, first: int, steps: int) -> Array | None:
        """There is one beside each action, from the row `start`, or beside each observation, from `first`."""
        if (column := self._table.columns.get("action_mask")) is None:
            return None
        if column.shape[0] not in (self._table.rows, self._table.seen_edges[-1]):
            raise PeerPLError("only some of its episodes have a mask for their final observation")
        row = start if column.shape[0] == self._table.rows else first
        return as_matrix(np.asarray(column[row : row + steps]))[:, self._mask_order]

    def _demonstrator(self, start: int, stop: int) -> str | None:
        if (column := self._table.columns.get("demonstrator")) is None:
            return None
        where = f"the episode from {self._table.place(start)}"
        return most_named(column[start:stop], self._table.labels["demonstrator"], where, self._context)

    def _place(self, start: int, last: int, step: int) -> str:
        return self._table.place(min(start + step, last))

    def __iter__(self) -> Iterator[RawEpisode]:
        files = [self._table.pieces[piece].file for piece in self._pieces.tolist()]
        # A folder with a file for each episode is one export.
        origins = {
            file: file if count > 1 else file.rpartition("/")[0] for file, count in Counter(files).items()
        }
        facts = np.column_stack(
            [self.starts, self.stops, self._seen_starts, self._finals, self._has_closing_row, self._endings]
        )
        for at in itertools.compress(range(len(facts)), self._kept):
            start, stop, first, has_final, has_closing_row, ending = facts[at].tolist()
            yield RawEpisode(
                observations=self._observations(first, stop - start, has_final),
                cameras=self._cameras(range(first, first + stop - start + has_final)),
                actions=self._table.columns["actions"][start:stop],
                rewards=self._rewards(start, stop, has_closing_row),
                action_masks=self._masks(start, first, stop - start),
                ending=_ENDINGS[ending],
                name=self.names[at],
                demonstrator=self._demonstrator(start, stop),
                file=files[at],
                label=self.labels[at],
                origin=origins[files[at]],
                place=partial(self._place, start, stop - 1 + has_closing_row),
            )
