"""Wild cells, and sentinels such as -999. They are kept and named, and they stretch no inferred bound."""

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.batches import Batch
from peerpl.importers.checks.sentinels import GAP, LEAST_ROWS
from peerpl.importers.draft import Draft
from peerpl.importers.infer.observations import FEW
from peerpl.importers.infer.survey import Survey
from peerpl.importers.source import Source
from peerpl.importers.steps import column_of, usable_batches
from peerpl.objectives.robust_scale import is_sentinel
from peerpl.runtime.counts import counted

_FENCE = 20  # times the spread of the middle 80%
_WILD_GAP = 10  # times the range of the other values
_MOST_WARNINGS = 5


class _Suspects:
    """The columns whose extremes lie far from most of a sample, and what a whole pass finds in them."""

    def __init__(self, what: str, source: Source, survey: Survey) -> None:
        self.what, sample = what, np.concatenate(survey.samples[what].parts)
        sample = np.where(is_sentinel(sample) & ~is_sentinel(sample).all(axis=0), np.nan, sample)
        ordered, count = np.sort(sample, axis=0), (~np.isnan(sample)).sum(axis=0)
        bottom, top = (
            np.take_along_axis(ordered, ((count - 1) * share).astype(int)[None], 0)[0] for share in (0.1, 0.9)
        )
        # A column that seldom moves, such as a contact force, has no spread to judge by.
        self._least_range = np.where(top > bottom, 0, 100 * np.maximum(1, np.abs(top)))
        reach = _FENCE * np.maximum(top - bottom, self._least_range)
        low, high = survey.limits(what)
        odd = (
            (low < bottom - reach)
            | (high > top + reach)
            | ((is_sentinel(low) | is_sentinel(high)) & (low < high))
        )
        odd &= ~survey.is_category if what == "observations" else not any(one.values for one in source.acted)
        self.columns = np.flatnonzero(odd)
        self._fences = np.array([bottom - reach, top + reach])[:, odd]
        self._least_range = self._least_range[odd]
        self._bulk = np.array([bottom, top])[:, odd]
        self.low, self.high = self._bulk.copy()
        self._nearest, self.counts = np.full(odd.sum(), np.inf), np.zeros(odd.sum(), int)
        self.firsts: dict[int, tuple[float, str]] = {}

    def add(self, batch: Batch, source: Source) -> None:
        values = batch.matrices[self.what][:, self.columns].astype(float)
        beyond = np.maximum(self._bulk[0] - values, values - self._bulk[1])
        far = (values < self._fences[0]) | (values > self._fences[1]) | (is_sentinel(values) & (beyond > 0))
        self.low = np.minimum(self.low, np.fmin.reduce(values, where=~far, initial=np.inf))
        self.high = np.maximum(self.high, np.fmax.reduce(values, where=~far, initial=-np.inf))
        self._nearest = np.minimum(self._nearest, beyond.min(axis=0, where=far, initial=np.inf))
        for at in np.flatnonzero(far.any(axis=0) & (self.counts == 0)).tolist():
            value, row = values[far[:, at], at][0], int(far[:, at].argmax())
            column = column_of(self.what, self.columns[at], batch, source)
            self.firsts[at] = value, f"{batch.place(self.what, row)} has {value:.8g} in {column}"
        self.counts += far.sum(axis=0)

    def wild(self, rows: int) -> list[int]:
        """Those in which a gap parts the far values from the rest. A long tail leaves none."""
        found = []
        for at, (value, _) in sorted(self.firsts.items()):
            spread, is_marked = self.high[at] - self.low[at], bool(is_sentinel(np.array(value)))
            gap = GAP * max(spread, 1) if is_marked else _WILD_GAP * max(spread, self._least_range[at])
            if self._nearest[at] > gap and (is_marked or self.counts[at] <= max(1, rows // 20)):
                found.append(at)
        return found


def name_glitches(source: Source, survey: Survey, draft: Draft) -> None:
    """It reads the source once more, but only if the survey's extremes are suspect."""
    whats = [what for what, sample in survey.samples.items() if sum(map(len, sample.parts)) >= LEAST_ROWS]
    suspects = [one for one in (_Suspects(what, source, survey) for what in whats) if one.columns.size]
    for batch in usable_batches(source, draft) if suspects else ():
        for one in suspects:
            one.add(batch, source)
    for one in suspects:
        if wild := one.wild(survey.steps):
            _report(one, wild, source, survey, draft)


def _report(found: _Suspects, wild: list[int], source: Source, survey: Survey, draft: Draft) -> None:
    config, is_action = draft.config, found.what == "actions"
    cells = [
        f"{found.firsts[at][1]}, whose other values lie from {found.low[at]:.6g} to {found.high[at]:.6g} "
        f"({counted(found.counts[at], 'such row')} in all)"
        for at in wild
    ]
    are_choices = all(extent.whole for extent in survey.extents(found.what))
    if is_action and are_choices and config.action_type != "discrete":
        are_choices = config.action_type == "auto" and not source.continuous and found.high[wild].max() < FEW
        if are_choices and not (
            draft.env or source.action_space or any(one.values for one in draft.given.actions or ())
        ):  # it would add hundreds of actions
            raise PeerPLError(
                f"{cells[0]}. Mend it, or blank it and add --drop-missing rows; "
                "if it is an action like the others, add --action-type"
            )
    for cell in cells[:_MOST_WARNINGS]:
        draft.warn(f"{cell}. It is kept, and training limits its effect")
    if cells[_MOST_WARNINGS:]:
        draft.warn(f"wild values are also in {counted(len(cells) - _MOST_WARNINGS, 'more column')}")
    if not are_choices:
        low, high = survey.limits(found.what)
        low[found.columns[wild]], high[found.columns[wild]] = found.low[wild], found.high[wild]
        survey.narrow(found.what, low, high)
