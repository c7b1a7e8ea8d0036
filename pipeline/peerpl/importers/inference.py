"""The spaces that data shows, where nothing declares them."""

from typing import Any

import numpy as np

from peerpl.envs.cameras import is_image_sized
from peerpl.envs.spaces import (
    ActionSpace,
    BoxSpace,
    DictSpace,
    DiscreteSpace,
    MultiDiscreteSpace,
    ObservationSpace,
    Part,
    bound_of,
)
from peerpl.envs.spec import MAX_ACTIONS
from peerpl.errors import PeerPLError
from peerpl.importers.lag import unexplained
from peerpl.importers.motion import SMOOTH, roughness
from peerpl.importers.source import Context
from peerpl.importers.survey import Extent, Opening, Survey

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


def _are_amounts(extent: Extent, openings: list[Opening]) -> bool:
    """Whether actions that are whole numbers have an order, as pulse widths and pixel positions do."""
    low, high = (np.ravel(end).astype(float) for end in (extent.low, extent.high))
    if (high - np.minimum(low, 0)).max() < FEW:
        return False
    seen, actions = (
        np.concatenate([getattr(one, what) for one in openings]) for what in ("observations", "actions")
    )
    if len(np.unique(actions)) <= FEW // 4:  # such as the codes of keys
        return False
    if (low < -1).any() or (4 * low > high).any() or roughness(actions) < SMOOTH:
        return True
    return 0 < 5 * seen.shape[1] < len(seen) and bool(
        unexplained(actions, seen).sum() < 0.5 * actions.var(axis=0).sum()
    )


def judge_whole_numbers(survey: Survey, context: Context) -> None:
    """Settle whether they name states and choices, or measure something."""
    asked, extent = context.config.observation_type, survey.observations.get("")
    is_lone = extent is not None and not extent.shape and extent.whole
    if asked == "discrete" and not (extent and is_lone and 0 <= extent.low <= extent.high < MAX_ACTIONS):
        raise PeerPLError(
            f"--observation-type discrete needs one whole number from 0 to {MAX_ACTIONS - 1:,} in each row"
        )
    if extent and is_lone:
        is_amount = asked == "auto" and extent.high >= FEW and not _are_states(survey.openings)
        extent.measures = asked == "continuous" or bool(is_amount)
    survey.actions.measures = (
        survey.actions.whole
        and not context.config.action_names
        and not (survey.mask_size and survey.mask_size > survey.actions.high.max())
        and _are_amounts(survey.actions, survey.openings)
    )


def _box_fields(extent: Extent) -> dict[str, Any]:
    is_image = is_image_sized(extent.shape) and extent.dtype.kind in "iu"
    if (is_image or extent.dtype == np.uint8) and extent.low.min() >= 0 and extent.high.max() <= 255:
        return {"shape": extent.shape, "dtype": "uint8", "low": 0, "high": 255}
    return {"shape": extent.shape, "dtype": extent.dtype.name}


def observations_seen(survey: Survey) -> ObservationSpace:
    if "" not in survey.observations:
        vectors = (Part(key=key, **_box_fields(one)) for key, one in survey.vectors.items())
        return DictSpace(parts=(*vectors, *survey.cameras.values()))
    extent = survey.observations[""]
    if (
        not extent.shape
        and extent.whole
        and not extent.measures
        and 0 <= extent.low <= extent.high < MAX_ACTIONS
    ):
        return DiscreteSpace(n=int(extent.high) + 1)
    return BoxSpace(**{**_box_fields(extent), "shape": extent.shape or (1,)})


def actions_seen(extent: Extent, continuous: bool | None) -> ActionSpace:
    low, high = (np.ravel(end).astype(float) for end in (extent.low, extent.high))
    if continuous or (continuous is None and (extent.measures or not extent.whole)):
        dtype: Any = extent.dtype.name if extent.dtype.kind == "f" else "float32"
        return BoxSpace(shape=extent.shape or (1,), dtype=dtype, low=bound_of(low), high=bound_of(high))
    if extent.one_hot and len(low) > 1:
        return DiscreteSpace(n=len(low))
    start = np.minimum(np.floor(low), 0)
    if (sizes := np.ceil(high) - start + 1).max() > MAX_ACTIONS:
        raise PeerPLError(
            f"its actions are whole numbers from {low.min():g} to {high.max():g}, past the limit of "
            f"{MAX_ACTIONS:,} choices; add --action-type continuous"
        )
    if len(sizes) == 1:
        return DiscreteSpace(n=int(sizes[0]), start=int(start[0]))
    return MultiDiscreteSpace(nvec=tuple(map(int, sizes)), start=tuple(map(int, start)))
