"""Whether arrays have a row for each step, or are shaped (episodes, steps, ...) or (steps, envs, ...)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.draft import Draft
from peerpl.importers.infer.motion import SMOOTH, roughness
from peerpl.importers.infer.names import ROLES
from peerpl_serve.cameras import is_image_sized

_MANY = 16  # steps in a row, where few actions have as many dimensions
_SAMPLE_VALUES = 2**20


def _scalar_shapes(columns: Mapping[str, Any]) -> list[tuple[int, ...]]:
    return [column.shape for role, column in columns.items() if ROLES[role].kind != "vector"]


def _is_batch(columns: Mapping[str, Any], size: int, draft: Draft) -> bool | None:
    """None where the shapes allow both readings."""
    seen, actions, scalars = columns["observations"].shape, columns["actions"].shape, _scalar_shapes(columns)
    more = sorted(ours - theirs for ours, theirs in zip(seen[:2], actions[:2], strict=False))
    if more not in ([0, 0], [0, 1]):
        return False
    if actions[1] == 1:  # a vector environment of one
        return len(seen) == 3 and seen[1] == 1 and draft.env is None
    if any(shape[:2] == actions[:2] for shape in scalars):
        return True
    if draft.observation_size in (size, size // seen[1]):
        return draft.observation_size != size
    is_image = columns["observations"].dtype.kind in "iu" and len(seen) < 5 and is_image_sized(seen[1:])
    is_vector = len(seen) == 2 and (actions[1] < _MANY or bool(scalars))
    return False if is_image or is_vector else None


def _time_axis(columns: Mapping[str, Any], draft: Draft) -> int | None:
    seen, lead = columns["observations"], columns["actions"].shape[:2]
    if lead[1] == 1 or seen.shape[:2] != lead:  # the final observations add to the steps
        return int(seen.shape[1] > lead[1])
    side = max(3, min(64, math.isqrt(_SAMPLE_VALUES // max(1, math.prod(seen.shape[2:])))))
    ends = [
        np.asarray(columns[role][: 2**16 // lead[1] + 2]).reshape(-1, lead[1]) == (role != "not_done")
        for role in ("terminated", "truncated", "done", "not_done")
        if role in columns and math.prod(columns[role].shape) == math.prod(lead)
    ]
    ended = np.any(ends, axis=0) if ends else np.zeros((1, lead[1]), bool)
    if ended[:, -1].all() and not ended[:, 0].all():
        return 1
    corner = np.asarray(seen[:side, :side])
    if corner.dtype.kind in "fiub":
        smooth = [roughness(np.moveaxis(corner, axis, 0)) < SMOOTH for axis in (0, 1)]
        if sum(smooth) == 1:
            return smooth.index(True)
    if (lead[0] >= 4 * lead[1] and ended[:, :-1].any()) or lead[0] == draft.step_limit != lead[1]:
        return 0
    return 1 if lead[1] >= 4 * lead[0] or lead[1] == draft.step_limit != lead[0] else None


def layout_of(columns: Mapping[str, Any], size: int, has_lengths: bool, draft: Draft) -> str:
    """`columns` has one for each role, and a row of all the observations has `size` numbers."""
    layout, seen, actions = draft.config.layout, columns["observations"].shape, columns["actions"].shape
    if layout not in ("auto", "steps") and min(len(seen), len(actions)) < 2:
        raise PeerPLError(f"--layout {layout} needs two axes, and its actions have the shape {actions}")
    if layout != "auto":
        return layout
    if (is_batch := _is_batch(columns, size, draft)) is False:
        return "steps"
    axis = 1 if has_lengths else _time_axis(columns, draft)
    # A robot with as many joints as actions, or several agents with one reward, also has steps first.
    if is_batch is None and axis == 0 and (len(seen) == 2 or _scalar_shapes(columns)):
        return "steps"
    if axis is None:
        raise PeerPLError(
            f"observations of {seen} and actions of {actions} look like a batch of episodes, but nothing "
            "shows which axis is time; add --layout episodes-steps, --layout steps-envs or --layout steps"
        )
    return ("steps-envs", "episodes-steps")[axis]
