"""Where the task was reset, as the observations and the rewards show it, when the flags say otherwise."""

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import NO_ROWS, as_matrix, values_at
from peerpl.importers.draft import Draft
from peerpl.importers.infer.motion import JUMP, Motion
from peerpl.importers.table import Table

_SAMPLE = 100
_RARE, _BY_CHANCE = 0.2, 0.01
_LEAST_JUMPS = 4


def step_limit_cuts(table: Table, edges: Array, rule: str, draft: Draft) -> Array:
    """Many logs have no flag where the environment's step limit ended an episode."""
    limit, has = draft.step_limit, table.columns
    if not limit or table.cut_only_at or rule == "listed" or (table.extra > 1).any():
        return NO_ROWS
    # One more row may hold the final observation.
    long = np.flatnonzero((np.diff(edges) > limit + 1) & table.is_filled(edges[:-1]))
    cuts = np.concatenate([NO_ROWS, *(np.arange(edges[at] + limit, edges[at + 1], limit) for at in long)])

    def are_resets() -> bool:
        if not cuts.size or draft.is_declared("episodes_by"):
            return False
        motion = Motion(table)
        is_unmarked = rule == "none" and not table.pieces[1:] and "time" not in has
        lacks_timeouts = (rule == "flags" or is_unmarked) and "truncated" not in has
        is_expected = lacks_timeouts and ("terminated" in has or table.is_d4rl or not motion.is_smooth)
        if is_expected or np.median(motion.into(cuts)) > JUMP:
            return True
        if is_unmarked and "rewards" in has:
            raise PeerPLError(
                f"nothing marks its episodes, and it is longer than the step limit of {limit:,}. "
                "Name the end flag with --done, give --episode-length, or add --episodes-by none"
            )
        return False

    sign = f"episodes seem to end without a flag at the step limit of {limit:,}"
    if not draft.settle_test("cut_at_limit", are_resets, sign) or not cuts.size:
        return NO_ROWS
    draft.decide(f"episodes: also cut at the step limit of {limit:,}")
    return cuts


def _starts_a_row_late(table: Table, rows: Array) -> bool:
    """In a task with one start, whether it comes after each of these rows and not at them."""
    seen = table.columns["observations"]
    at, after = (as_matrix(values_at(seen, own) == seen[:1]).all(axis=1) for own in (rows, rows + 1))
    return len(rows) > 1 and not table.extra.any() and bool(np.all(after) and np.mean(at) < 0.5)


def are_false_steps(table: Table, rows: Array) -> bool:
    """Whether these rows, each after an end flag, lead from a final observation to a first one.

    Gymnasium 1's vector environments spend that step on the reset, and give it no reward.
    """
    rows, rewards, are_zeros_rare = rows[:_SAMPLE], table.columns.get("rewards"), False
    if rewards is not None:
        if np.nan_to_num(values_at(rewards, rows)).any():
            return False
        head = table.head("rewards").ravel()
        zeros = (np.count_nonzero(head == 0) - np.count_nonzero(rows < len(head)) + 1) / len(head)
        are_zeros_rare = bool(zeros < _RARE)
        if are_zeros_rare and head[0] and zeros ** len(rows) < _BY_CHANCE:  # as the very first step has one
            return True
    if _starts_a_row_late(table, rows):
        return True
    motion = Motion(table)
    before, after = motion.into(rows), motion.into(rows + 1)
    jumps_late = (after > before).mean() >= 0.9 and np.median(after) > JUMP * np.median(before)
    if jumps_late and not are_zeros_rare and len(rows) >= _LEAST_JUMPS:
        raise PeerPLError(
            f"the observation jumps a row after each end flag, as it does after {table.place(rows[0])}. "
            "If such a row is a vector environment's reset, add --autoreset; if not, --no-autoreset"
        )
    return bool(jumps_late and are_zeros_rare)


def follow_the_reset(table: Table, starts: Array) -> bool:
    """Older vector environments give an episode's first observation in place of the last one's final."""
    rows = starts[:_SAMPLE]
    finals = as_matrix(values_at(table.columns["next_observations"], rows - 1))
    firsts = as_matrix(values_at(table.columns["observations"], rows))
    return np.array_equal(finals, firsts) and bool(np.median(Motion(table).into(rows)) > JUMP)
