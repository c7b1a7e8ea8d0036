"""The type of each dimension of the action: as the schema states it, or else as the data shows it."""

import math

import numpy as np

from peerpl.demos.schema import Acted
from peerpl.envs.names import MAX_NAME_LENGTH
from peerpl.envs.spaces import Array
from peerpl.envs.spec import MAX_ACTIONS
from peerpl.errors import PeerPLError
from peerpl.importers.checks.lag import unexplained
from peerpl.importers.columns.reading import action_names
from peerpl.importers.draft import Draft
from peerpl.importers.infer.motion import SMOOTH, roughness
from peerpl.importers.infer.names import plain
from peerpl.importers.infer.observations import FEW
from peerpl.importers.infer.survey import Survey
from peerpl.importers.source import Entry, Source

# A column with so few values, each used so often, is a choice among them. Fractions need more evidence.
_MOST_LEVELS = {True: 16, False: 8}
_ROWS_FOR_EACH = {True: 4, False: 10}
_FEW_CODES = 4  # so few are counted from 0, whichever of them a log uses


def _are_amounts(survey: Survey) -> bool:
    """Whether actions that are whole numbers have an order, as pulse widths and pixel positions do."""
    low, high = survey.limits("actions")
    if (high - np.minimum(low, 0)).max() < FEW or (survey.mask_size or 0) > high.max():
        return False
    seen, actions = (
        np.concatenate([getattr(one, what) for one in survey.openings])
        for what in ("observations", "actions")
    )
    if max(map(len, survey.levels)) <= _MOST_LEVELS[True]:  # such as prices, or the codes of keys
        return False
    if (low < -1).any() or (4 * low > high).any() or roughness(actions) < SMOOTH:
        return True
    return 0 < 5 * seen.shape[1] < len(seen) and bool(
        unexplained(actions, seen).sum() < 0.5 * actions.var(axis=0).sum()
    )


def _are_few(used: Array, steps: int) -> bool:
    is_whole = bool((used == np.rint(used)).all())
    return 1 < len(used) <= min(_MOST_LEVELS[is_whole], steps // _ROWS_FOR_EACH[is_whole])


def _levels(used: Array, at_least: int) -> list[float]:
    """Codes count from 0, and a log may never use some. Prices do not. Names or masks give `at_least`."""
    first = min(used[0], 0)
    size = max(used[-1] - first + 1, at_least)
    is_dense = used[0] <= 1 and size <= 2 * len(used) and bool((np.diff(used) == 1).any())
    are_codes = size == at_least or ((size <= _FEW_CODES or is_dense) and at_least != len(used))
    is_counted = are_codes and (used == np.rint(used)).all()
    if (size if is_counted else len(used)) > MAX_ACTIONS:
        raise PeerPLError(
            f"its actions take values from {used[0]:g} to {used[-1]:g}, past the limit of {MAX_ACTIONS:,} "
            "choices; add --action-type continuous"
        )
    levels: list[float] = (first + np.arange(size) if is_counted else used).tolist()
    return levels


def action_columns(source: Source, survey: Survey, draft: Draft) -> list[Entry]:
    """The column of each dimension. It has no name if the format has none, or the sources differ in it."""
    is_agreed = len({tuple(map(plain, own)) for own in draft.found["actions"]}) == 1
    columns = [entry for entry in source.acted for _ in range(math.prod(entry.shape))]
    if len(columns) != len(survey.levels):
        return [Entry("", survey.actions.shape)] * len(survey.levels)
    return columns if is_agreed else [entry._replace(name="") for entry in columns]


def choice_names(source: Source, draft: Draft) -> tuple[list[str], bool]:
    """Those of a lone choice, and whether their order is more than the alphabet's."""
    stated = draft.given.actions or ()
    if (names := [name for one in stated for name in one.choices]) and (
        draft.given.one_hot or not stated[1:]
    ):
        return names, stated[0].ordered
    names = [name[:MAX_NAME_LENGTH] for name in action_names(draft)]
    return (names, True) if names else (list(source.names.choices), source.names.ordered)


def one_hot_columns(columns: list[Entry], source: Source, draft: Draft) -> list[Acted]:
    """Each stands for one choice, which is named after it unless the user names it."""
    names = choice_names(source, draft)[0] or source.names.actions
    if names and len(names) != len(columns):
        raise PeerPLError(
            f"there are {len(names):,} names for its {len(columns):,} actions; check --action-names"
        )
    return [Acted(name=column.name, choices=names[at : at + 1]) for at, column in enumerate(columns)]


def _is_continuous(source: Source, draft: Draft) -> bool | None:
    return {"continuous": True, "discrete": False}.get(draft.config.action_type, source.continuous)


def _shown(columns: list[Entry], source: Source, survey: Survey, draft: Draft) -> list[Acted]:
    continuous, (names, ordered) = _is_continuous(source, draft), choice_names(source, draft)
    if continuous is None and survey.actions.whole and (names or not _are_amounts(survey)):
        continuous = False
    at_least = 0 if columns[1:] else len(names) or survey.mask_size or 0
    found = []
    for column, used, low, high in zip(columns, survey.levels, *survey.limits("actions"), strict=True):
        is_own = bool(source.observed or not source.teleoperated) and not column.shape
        is_coded = (
            plain(column.name) in map(plain, (draft.config.categories or "").split(",")) and column.name
        )
        if column.values:
            entry = Acted(name=column.name, choices=column.values, ordered=ordered and not columns[1:])
        elif (
            continuous is False
            or is_coded
            or (continuous is None and is_own and _are_few(used, survey.steps))
        ):
            entry = Acted(name=column.name, levels=_levels(used, at_least or len(used) * bool(is_coded)))
        else:
            entry = Acted(name=column.name, low=low, high=high)
        found.append(entry)
    if names and not columns[0].values:
        levels = found[0].levels
        if columns[1:] or len(levels) != len(names) or levels[-1] - levels[0] != len(names) - 1:
            raise PeerPLError(
                f"there are {len(names):,} names for its actions, which do not fit; check --action-names"
            )
        found = [Acted(name=columns[0].name, choices=names, start=int(levels[0]), ordered=ordered)]
    return found


def _check_flags(stated: list[Acted], columns: list[Entry], draft: Draft) -> None:
    names, asked = action_names(draft), draft.config.action_type
    is_same = [plain(one.name) for one in stated] == [plain(one.name) for one in columns]
    draft.agree(is_same or "actions" not in draft.flags, "actions", "actions")
    draft.agree(names in ([], [name for one in stated for name in one.choices]), "actions", "action_names")
    is_as_asked = all(bool(one.values) == (asked == "discrete") for one in stated if not one.choices)
    draft.agree(asked == "auto" or is_as_asked, "actions", "action_type")


def acted_columns(source: Source, survey: Survey, draft: Draft) -> tuple[list[Acted], bool]:
    """Where no environment or dataset declares the space. Also whether the columns are one-hot."""
    columns, stated = action_columns(source, survey, draft), list(draft.given.actions or ())
    is_typed = bool(stated) and not any(one.is_open for one in stated)
    if is_typed:
        _check_flags(stated, columns, draft)
    could_be = survey.actions.one_hot and len(columns) > 1 and not any(column.values for column in columns)
    if draft.settle("one_hot", lambda: could_be and not is_typed and not _is_continuous(source, draft)):
        return one_hot_columns(columns, source, draft), True
    if len(stated) != len(columns):
        if not all(one.is_open for one in stated):
            raise PeerPLError(
                f"its actions have {len(columns):,} dimensions, and the schema lists {len(stated):,}"
            )
        stated = [Acted()] * len(columns)
    if is_typed:
        return stated, False
    shown = _shown(columns, source, survey, draft)
    return [ours if theirs.is_open else theirs for ours, theirs in zip(shown, stated, strict=True)], False
