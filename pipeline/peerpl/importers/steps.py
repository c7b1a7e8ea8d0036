"""Batches as every pass reads them: each action with its own observation and mask, and no value unusable."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from peerpl.envs.masks import MASK_KEY
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import TERMINATED, Batch
from peerpl.importers.cameras.episodes import with_cameras
from peerpl.importers.columns.arrays import as_matrix
from peerpl.importers.columns.kept import KEPT
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import flag
from peerpl.importers.source import Source
from peerpl.runtime.counts import counted

_FLOAT32_MAX = np.float64(np.finfo(np.float32).max)  # networks compute in float32
_MAY_BE_BLANK = ("success", "intervention", "where", KEPT)


def column_of(role: str, at: int, batch: Batch, source: Source) -> str:
    """A coordinate of one of the batch's matrices, by its name if it has one."""
    what = role.replace("_", " ")
    if names := getattr(source.names, role, ()):
        return f"its {what}, under '{names[at]}'"
    for key, values in batch.observations.items() if role == "observations" else ():
        if key and at < values[0].size:
            return f"its observations, at entry {at} of '{key}'"
        at -= values[0].size if key else 0
    return f"its {what}, at entry {at}" if batch.matrices[role].shape[1] > 1 else f"its {what}"


def _with_masks(batch: Batch, draft: Draft) -> Batch:
    """With a row for each action, which is 1 at the choices that were legal before it."""
    config, masks = draft.config, batch.steps.get("action_mask")
    marks, observed = config.mask_marks, batch.observations.get(MASK_KEY)
    if observed is not None and (masks is None or config.shift) and draft.mask_key == MASK_KEY:
        masks, marks = as_matrix(observed[batch.acted_on]), "next" if config.shift else marks
    if masks is None:
        return batch
    if marks == "illegal":
        masks = np.where((masks == 0) | (masks == 1), masks == 0, masks)
    elif marks == "next":
        masks = np.roll(masks, 1, axis=0)
        masks[batch.edges[:-1]] = 1  # nothing says what was legal at first
    if config.drop_missing:
        masks = np.where(masks.any(axis=1, keepdims=True), masks, np.nan)
    return replace(batch, steps={**batch.steps, "action_mask": masks})


def _lost_in_shift(batch: Batch) -> int:
    """How many first actions are real ones, and no blanks or fillers."""
    firsts = batch.matrices["actions"][batch.edges[:-1]]
    is_filler = np.isnan(firsts).all(axis=1)
    if "rewards" in batch.steps:
        is_filler |= ~firsts.any(axis=1) & (batch.steps["rewards"][batch.edges[:-1]] == 0)
    return int((~is_filler).sum())


def _paired(source: Source, draft: Draft) -> Iterator[Batch]:
    lost = empty = 0
    for whole in source.batches():
        if (batch := whole.only(whole.lengths > 0)).lengths.size:
            batch = _with_masks(batch, draft)
        if draft.config.shift and batch.lengths.size:
            if batch.has_final.any():
                raise PeerPLError(
                    "--shift needs as many observations as actions, and this source has its final ones too"
                )
            lost += _lost_in_shift(batch)
            batch = batch.shifted(batch.steps).only(batch.lengths > 1)
        empty += len(whole.lengths) - len(batch.lengths)
        if batch.lengths.size:
            yield with_cameras(batch, draft)
    if draft.config.shift:
        draft.decide("shift: each observation goes with the next row's action")
    draft.left_out["first actions and their rewards, which have no observation"] = lost
    draft.left_out["episodes in which no step has both an observation and an action"] = empty


def _stretches(batch: Batch, is_kept: Array, is_unseen: Array) -> Iterator[Batch]:
    """Each run of kept steps is an episode, so that no false transition is made."""
    episode = np.repeat(np.arange(len(batch.lengths)), batch.lengths)
    goes_on = is_kept[:-1] & is_kept[1:] & (episode[:-1] == episode[1:])
    firsts = np.flatnonzero(is_kept & ~np.append(False, goes_on))
    lasts = np.flatnonzero(is_kept & ~np.append(goes_on, False))
    episodes, after = episode[firsts], batch.acted_on[lasts] + 1
    has_final = (after < batch.seen_edges[episodes + 1]) & ~np.append(is_unseen, True)[after]
    starts, stops = firsts - batch.edges[episodes], lasts + 1 - batch.edges[episodes]
    for own in np.split(np.arange(len(firsts)), len(firsts) if batch.cameras else 1) if firsts.size else ():
        part = batch.parts(episodes[own], starts[own], stops[own], has_final[own])
        named = zip(part.about["name"], starts[own].tolist(), strict=True)
        yield part.noting(name=[f"{name} from step {at}" if name and at else name for name, at in named])


class _Unusable:
    """Counts the rows that hold a value which no network could use, and takes them out."""

    def __init__(self, source: Source, draft: Draft) -> None:
        self._source, self._draft = source, draft
        self._first, self._remedy = "", ""
        self._rows = self._episodes = self._unwanted = 0

    def _cells(self, role: str, values: Array) -> Array:
        """A table's observation may lack some of its values, unless the user would drop those rows."""
        is_bad: Array = ~(np.abs(values) <= _FLOAT32_MAX)
        columns = self._source.observed
        if role == "observations" and columns and not self._draft.config.drop_missing:
            is_blank = np.isnan(values)
            has_no_vector = is_blank.all(axis=1, keepdims=True) & any(column.shape for column in columns)
            is_bad &= ~is_blank | has_no_vector
        return is_bad

    def _describe(self, batch: Batch, role: str, row: int, at: int) -> None:
        value = batch.matrices[role][row, at]
        what = f"{value:.8g}, which is finite but too large for float32,"
        if not np.isfinite(value):
            what = "a missing or NaN value" if np.isnan(value) else "an infinite value"
        self._first = f"{batch.place(role, row)} has {what} in {column_of(role, at, batch, self._source)}"
        if role == "actions":
            self._remedy = ". If a word such as none is a choice, list them all with --action-names"
        elif role != "observations":
            self._remedy = f"; {flag(role)} none imports a table without them"

    def without(self, batch: Batch) -> Iterator[Batch]:
        is_wanted = batch.steps.get("where", np.ones(batch.edges[-1])) == 1
        is_bad, is_unseen = np.zeros_like(is_wanted), np.zeros(batch.seen_edges[-1], bool)
        for role, values in batch.matrices.items():
            if (
                role in _MAY_BE_BLANK
                or values.dtype.kind != "f"
                or np.abs(values).max(initial=0) <= _FLOAT32_MAX
            ):
                continue
            rows = np.asarray((cells := self._cells(role, values)).any(axis=1))
            if role == "observations":  # some logs leave the final one empty
                is_unseen = rows | np.isnan(values).all(axis=1)
            own = batch.acted_on if role == "observations" else np.arange(len(rows))
            if (faults := rows[own] & is_wanted).any() and not self._first:
                self._describe(batch, role, row := own[faults.argmax()], int(cells[row].argmax()))
            is_bad |= faults
        if is_wanted.all() and not is_bad.any() and not is_unseen.any():
            yield batch
            return
        is_spoilt = np.logical_or.reduceat(is_bad, batch.edges[:-1])
        self._rows, self._episodes = self._rows + is_bad.sum(), self._episodes + is_spoilt.sum()
        self._unwanted += int((~is_wanted).sum())
        if self._draft.config.drop_missing != "rows":
            is_bad = np.repeat(is_spoilt, batch.lengths)
        yield from _stretches(batch, is_wanted & ~is_bad, is_unseen)

    def finish(self) -> None:
        if (asked := self._draft.config.drop_missing) is None and self._first:
            raise PeerPLError(
                f"{self._first} ({counted(self._rows, 'such row')} in all). --drop-missing rows leaves them "
                f"out, and --drop-missing episodes their {counted(self._episodes, 'episode')}{self._remedy}"
            )
        if asked:
            count = self._rows if asked == "rows" else self._episodes
            self._draft.left_out[f"{asked} with a missing value"] = count
        if self._unwanted:
            self._draft.left_out["steps that --where excludes"] = self._unwanted


def _with_success(batch: Batch) -> Batch:
    """An episode that ends on success has terminated. Without rewards, success pays 1 at the last step."""
    if (flags := batch.steps.get("success")) is None:
        return batch
    lasts, is_set = batch.edges[1:] - 1, flags == 1
    successes, rewards = np.logical_or.reduceat(is_set, batch.edges[:-1]), np.zeros(len(flags))
    rewards[lasts] = successes
    endings = np.where((batch.endings == 0) & is_set[lasts], TERMINATED, batch.endings)
    return replace(batch, steps={"rewards": rewards, **batch.steps}, endings=endings).noting(
        success=successes
    )


def usable_batches(source: Source, draft: Draft) -> Iterator[Batch]:
    unusable = _Unusable(source, draft)
    for batch in _paired(source, draft):
        yield from map(_with_success, unusable.without(batch))
    unusable.finish()
