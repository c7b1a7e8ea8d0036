"""The columns of a demonstration file, and what each may hold.

An optional column is a line in one of these tables and an attribute of `Episode`. It needs no new format
version: a file without it has it for no episode, and a reader passes over columns that it does not know.
"""

from typing import NamedTuple

import numpy as np

from peerpl.demos.episode import ACTIONS
from peerpl.envs.masks import are_dead_ends, mask_size
from peerpl.envs.spaces import Array, fault_in
from peerpl.envs.spec import EnvSpec

STEP_ENDS, ROW_ENDS, ENDING = "episodes/end", "episodes/observations_end", "episodes/ending"
MAX_LABEL_BYTES, MAX_KEPT = 1024, 200


class StepColumn(NamedTuple):
    """`blank` fills the steps of an episode that does not have it."""

    dtype: str
    shape: tuple[int, ...]
    blank: float


class Label(NamedTuple):
    """What is said of a whole episode. `plural` is its name in `Episodes`."""

    plural: str
    blank: str | int | bool


LABELS = {
    "name": Label("names", ""),
    "demonstrator": Label("demonstrators", ""),
    "task": Label("tasks", ""),
    "success": Label("successes", False),
    "source": Label("sources", ""),
    "episode_index": Label("episode_indices", 0),
}


def step_columns(env: EnvSpec, kept: int = 0) -> dict[str, StepColumn]:
    """`kept` counts the further columns of the log that the file keeps."""
    space = env.action_space
    return {
        **dict.fromkeys(ACTIONS, StepColumn(space.dtype, space.shape, 0)),
        **({"action_masks": StepColumn("bool", (mask_size(space),), True)} if mask_size(space) else {}),
        "rewards": StepColumn("float64", (), np.nan),
        "propensities": StepColumn("float64", (), np.nan),
        "interventions": StepColumn("bool", (), False),
        **({"kept": StepColumn("float64", (kept,), np.nan)} if kept else {}),
    }


def presence(name: str) -> str:
    """The column that says which episodes have the column `name`. Without it, all do."""
    return f"episodes/has_{name}"


def fault_in_steps(name: str, values: Array, env: EnvSpec) -> str | None:
    if name == "kept":  # nothing learns from them, and a measure checks those that it reads
        return None
    if name == "action_masks":
        return "a mask that allows no action" if are_dead_ends(values, env.action_space).any() else None
    if name == "propensities" and (values < 0).any():
        return f"the negative value {values.min():g}"
    return fault_in(values, env.action_space if name in ACTIONS else None)
