"""The type of each column of the observation: as the schema states it, or else as the data shows it."""

import itertools
import math
from typing import Any

import numpy as np

from peerpl.demos.schema import Observed
from peerpl.envs.spec import MAX_ACTIONS
from peerpl.errors import PeerPLError
from peerpl.importers.columns.coding import DISTINCT, LEAST_IDS
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import in_order, listing, plain
from peerpl.importers.infer.survey import Extent, Opening, Survey
from peerpl.importers.source import Source
from peerpl_serve.cameras import is_image_sized

FEW = 64  # whole numbers, which are taken as names unless the user says otherwise


def _are_states(openings: list[Opening]) -> bool:
    """In a finite world, the same action in the same state mostly leads to the same next state."""
    successors: dict[tuple[float, bytes], float] = {}
    repeats = []
    for one in openings:
        for state, action, after in zip(
            one.observations[:, 0], one.actions, one.observations[1:, 0], strict=False
        ):
            if (key := (state, action.tobytes())) in successors:
                repeats.append(successors[key] == after)
            successors[key] = after
    return bool(repeats) and bool(np.mean(repeats) >= 0.5)


def _count_of_states(survey: Survey, draft: Draft) -> int | None:
    """If the observation is a lone whole number that names a state, and measures nothing."""
    asked, extent = draft.config.observation_type, survey.observations.get("")
    is_lone = extent and not extent.shape and extent.whole and not np.any(survey.is_category)
    if extent and is_lone and 0 <= extent.low <= extent.high < MAX_ACTIONS:
        is_state = asked == "discrete" or (
            asked == "auto" and (extent.high < FEW or _are_states(survey.openings))
        )
        return int(extent.high) + 1 if is_state else None
    if asked == "discrete":
        raise PeerPLError(
            f"--observation-type discrete needs one whole number from 0 to {MAX_ACTIONS - 1:,} in each row"
        )
    return None


def _dtype(extent: Extent) -> Any:
    is_image = is_image_sized(extent.shape) and extent.dtype.kind in "iu"
    return "uint8" if is_image and extent.low.min() >= 0 and extent.high.max() <= 255 else extent.dtype.name


def _names(role: str, count: int, draft: Draft) -> list[str]:
    """Those of a role's columns, or blanks if the format has none or the sources differ in them."""
    found = {tuple(map(plain, own)): own for own in reversed(draft.found[role])}
    names = next(iter(found.values())) if len(found) == 1 else []
    return names if len(names) == count else [""] * count


def _shown(source: Source, survey: Survey, draft: Draft) -> list[Observed]:
    vectors, camera_names = list(survey.vectors.values()), draft.found["cameras"]
    if source.observed and not any(is_image_sized(entry.shape) for entry in source.observed):
        missing = np.bincount(source.owners, np.concatenate([own.missing.ravel() for own in vectors])) > 0  # type: ignore[arg-type]
        is_agreed = any(_names("observations", len(draft.found["observations"][0]), draft))
        entries = [
            Observed(
                name=entry.name if is_agreed else "",
                type="category"
                if entry.values
                else "flag"
                if entry.is_flag
                else "array"
                if entry.shape
                else "number",
                missing=bool(lacks),
                shape=entry.shape,
                dtype=_dtype(vectors[0]),
                values=entry.values,
            )
            for entry, lacks in zip(source.observed, missing, strict=True)
        ]
    else:  # a lone camera may have become a plain image
        role = "cameras" if camera_names and camera_names[0] and not survey.cameras else "observations"
        entries = [
            Observed(
                name=name,
                type="camera" if role == "cameras" else "array" if own.shape else "number",
                shape=own.shape,
                dtype=_dtype(own),
            )
            for name, own in zip(_names(role, len(vectors), draft), vectors, strict=True)
        ]
    if count := _count_of_states(survey, draft):
        entries = [Observed(name=entries[0].name, type="state", count=count)]
    cameras = zip(_names("cameras", len(survey.cameras), draft), survey.cameras.values(), strict=True)
    return entries + [
        Observed(name=name, type="camera", shape=own.shape, dtype="uint8") for name, own in cameras
    ]


def _stated_over(shown: Observed, stated: Observed | None) -> Observed:
    if stated is None or stated.type is None:
        return shown.model_copy(update={"missing": shown.missing or bool(stated and stated.missing)})
    if math.prod(stated.shape) != math.prod(shown.shape) and (
        stated.shape or stated.type not in ("array", "camera")
    ):
        raise PeerPLError(
            f"'{shown.name or 'the observation'}' has the shape {shown.shape}, and the schema {stated.shape}"
        )
    open_parts = {
        name: getattr(shown, name) for name in ("shape", "count", "values") if not getattr(stated, name)
    }
    if stated.type == "state" and not (stated.count or shown.count):
        raise PeerPLError(f"the schema's state '{stated.name}' needs a count")
    return stated.model_copy(update=open_parts if stated.type == shown.type else {})


def _task(survey: Survey, draft: Draft) -> list[Observed]:
    """A policy is told its task if there are several, and they recur."""
    stated = draft.given.observations or ()
    tasks = in_order(task for task in survey.tasks if task)
    if entry := next((one for one in stated if one.type == "task"), None):
        if not tasks:
            raise PeerPLError(
                f"the schema observes the task '{entry.name}', and no episode has one; see --task"
            )
        return [entry.model_copy(update={"values": entry.values or tuple(tasks)})]
    are_ids = len(tasks) >= max(LEAST_IDS, DISTINCT * survey.episodes) and not draft.is_declared("task")
    if are_ids or not tasks[1:]:
        return []
    if any(one.type for one in stated) and "observations" in draft.given.proposed:
        raise PeerPLError(
            f"it has the tasks {listing(tasks)}, and the schema was proposed for a log with one. Add "
            "{name: task, type: task} to its observations, or add --task none"
        )
    name = next((own for own in draft.found["task"] if own != "none"), "task")
    return [Observed(name=name, type="task", missing=None in survey.tasks, values=tasks)]


def observed_columns(source: Source, survey: Survey, draft: Draft) -> list[Observed]:
    """The vectors, then the cameras, and then the task."""
    shown, asked = _shown(source, survey, draft), draft.config.observation_type
    for one in draft.given.observations or () if asked != "auto" else ():
        draft.agree(
            one.type is None or (one.type == "state") == (asked == "discrete"),
            "observations",
            "observation_type",
        )
    stated = sorted(
        (one for one in draft.given.observations or () if one.type != "task"),
        key=lambda one: one.type == "camera",
    )
    if all(one.name for one in (*stated, *shown)):
        if any(one.type for one in stated) and draft.flags & {"observations", "cameras"}:
            is_same = [plain(one.name) for one in stated] == [plain(one.name) for one in shown]
            draft.agree(is_same, "observations", min(draft.flags & {"observations", "cameras"}))
        by_name = {plain(one.name): one for one in stated} | {one.name: one for one in stated}
        pairs = [(one, by_name.get(one.name) or by_name.get(plain(one.name))) for one in shown]
    elif len(stated) in (0, len(shown)):
        pairs = list(itertools.zip_longest(shown, stated))
    else:
        raise PeerPLError(f"its observation has {len(shown):,} parts, and the schema's {len(stated):,}")
    return [_stated_over(*pair) for pair in pairs] + _task(survey, draft)
