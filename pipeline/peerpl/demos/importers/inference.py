"""The spaces that data shows, where nothing declares them."""

from typing import Any

import numpy as np

from peerpl.demos.importers.survey import Extent, Survey
from peerpl.envs.spaces import (
    ActionSpace,
    BoxSpace,
    DictSpace,
    DiscreteSpace,
    MultiDiscreteSpace,
    ObservationSpace,
    Part,
    bound_of,
    is_image_sized,
)
from peerpl.envs.spec import MAX_ACTIONS
from peerpl.errors import PeerPLError


def _box_fields(extent: Extent) -> dict[str, Any]:
    is_image = is_image_sized(extent.shape) and extent.dtype.kind in "iu"
    if (is_image or extent.dtype == np.uint8) and extent.low.min() >= 0 and extent.high.max() <= 255:
        return {"shape": extent.shape, "dtype": "uint8", "low": 0, "high": 255}
    return {"shape": extent.shape, "dtype": extent.dtype.name}


def observations_seen(survey: Survey) -> ObservationSpace:
    if "" not in survey.observations:
        return DictSpace(
            parts=tuple(Part(key=key, **_box_fields(one)) for key, one in survey.observations.items())
        )
    extent = survey.observations[""]
    if not extent.shape and extent.whole and 0 <= extent.low <= extent.high < MAX_ACTIONS:
        return DiscreteSpace(n=int(extent.high) + 1)
    return BoxSpace(**{**_box_fields(extent), "shape": extent.shape or (1,)})


def actions_seen(extent: Extent, continuous: bool | None) -> ActionSpace:
    low, high = (np.ravel(end).astype(float) for end in (extent.low, extent.high))
    if continuous or (continuous is None and not extent.whole):
        dtype: Any = extent.dtype.name if extent.dtype.kind == "f" else "float32"
        return BoxSpace(shape=extent.shape or (1,), dtype=dtype, low=bound_of(low), high=bound_of(high))
    start = np.minimum(np.floor(low), 0)
    if (sizes := np.ceil(high) - start + 1).max() > MAX_ACTIONS:
        raise PeerPLError(
            f"its actions are whole numbers from {low.min():g} to {high.max():g}, past the limit of "
            f"{MAX_ACTIONS:,} choices; add --action-type continuous"
        )
    if len(sizes) == 1:
        return DiscreteSpace(n=int(sizes[0]), start=int(start[0]))
    return MultiDiscreteSpace(nvec=tuple(map(int, sizes)), start=tuple(map(int, start)))
