"""Finding episodes whose actions stand out from those of the others at the same task."""

import math
from typing import NamedTuple

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.objectives.standings import beyond_chance, usual_range
from peerpl.offline.outcomes import successes_of
from peerpl.offline.ranking.judges import FOLDS, Judges
from peerpl.offline.ranking.matching import Matches

# Of one task. Fewer do not show what is usual.
LEAST_EPISODES = 8
CHECKS = ("jerky actions", "unfinished", "unusual actions", "actions out of step with the motion")
_JERKY, _UNFINISHED, _UNUSUAL, _LATE = range(len(CHECKS))
# Added to an error, so that twice next to nothing is no fault.
_CONTINUOUS_FLOOR, _DISCRETE_FLOOR, _PROGRESS_FLOOR = 0.02, 0.05, 0.05
# A failed check needs a multiple of the usual error. It also needs a fair multiple: of the error at like
# states of sound episodes, and under clones that learnt from it too. Or it merely goes where few others do.
_LEAST_RATIO, _LEAST_FAIR_RATIO, _LEAST_SPREAD = 1.5, 1.25, 0.05
_STANDARD_ERRORS = 1.5
_ENDING = 0.9  # of the way through an episode


class Checked(NamedTuple):
    """(checks, episodes) each, in the order of CHECKS. NaN where a check does not apply, or met no step.

    Attributes:
        ratios: its mean error, as a multiple of the usual one.
        deviations: how many of the usual episodes' standard deviations that is, on a log scale.
        fails: whether that is too much.
    """

    ratios: Array
    deviations: Array
    fails: Array


def _check(
    judges: Judges, errors: Array, trusted: Array, floor: float, *, of_actions: bool = True
) -> Checked:
    """One check, within each task. `errors` are NaN at the rows that do not count."""
    counted, means = ~np.isnan(errors), judges.means(errors)
    counts, logs = np.bincount(judges.rows[counted], minlength=len(means)), np.log(means + floor)
    (ratios, deviations), fails = np.full((2, len(means)), np.nan), np.zeros_like(trusted)
    for task in judges.by_task(LEAST_EPISODES):
        if np.count_nonzero((own := task & (counts > 0)) & trusted) < LEAST_EPISODES:
            continue
        usual = usual_range(logs[own & trusted], 0.5, math.log(_LEAST_RATIO))
        ratios[own] = np.exp(logs[own] - usual.centre)
        deviations[own] = (logs[own] - usual.centre) / max(usual.spread, _LEAST_SPREAD)
        # A policy that explores may do so throughout a short episode, so the odd ones' actions count as
        # chance until they are shown not to be.
        ordinary = own & trusted & (of_actions | (logs <= usual.limit))
        while (pool := errors[(ordinary & ~fails)[judges.rows] & counted]).size:
            found = beyond_chance(means[own], counts[own], pool) & (logs[own] > usual.limit)
            if not (found & ~fails[own]).any():
                break
            fails[own] |= found
    return Checked(ratios, deviations, fails)


def _holds_in_like_states(judges: Judges, errors: Array, floors: Array, sound: Array) -> Array:
    """(checks, episodes): whether errors are high also beside those of the sound ones in the same states."""
    matches, holds = Matches(judges, sound), np.zeros((len(CHECKS), len(sound)), bool)
    for check, (own, floor) in enumerate(zip(errors, floors, strict=True)):
        usual = matches.of(own)
        excess, counts = own - usual, np.bincount(judges.rows, ~np.isnan(own - usual), len(sound))
        luck = _STANDARD_ERRORS * np.sqrt(judges.means(excess**2) / counts.clip(1))
        expected = judges.means(usual + floor)
        found = matches.means(excess, (_LEAST_RATIO - 1) * expected)
        holds[check] = found > np.maximum(luck, (_LEAST_FAIR_RATIO - 1) * expected)
    holds[[_JERKY, _LATE]] &= holds[_UNUSUAL]  # under any rule, rough conditions shake actions and motion
    # Only to end where others pass by is to stop short.
    holds[_UNFINISHED] = judges.means(np.where(matches.is_near, errors[_UNFINISHED], np.nan)) >= 0
    return holds


def check_episodes(store: Store, judges: Judges, episodes: Array, trusted: Array) -> Checked | None:
    """Against clones of the `trusted` ones, most of which must be sound. None if there are too few of those.

    Each step is judged by clones that have not seen it. If some episodes fail, new clones learn without them.
    """
    rows, every = judges.rows, np.arange(len(judges.rows))
    if len(np.unique(rows[trusted[rows]])) < LEAST_EPISODES:
        return None
    progress = (every + 1 - rows.searchsorted(rows)) / np.bincount(rows)[rows]
    errors = np.full((len(CHECKS), len(rows)), np.nan)
    checked, sound, floor = None, trusted, _DISCRETE_FLOOR
    if (jerks := judges.jerks()) is not None:
        errors[_JERKY], floor = jerks, _CONTINUOUS_FLOOR
    floors = np.array([floor, _PROGRESS_FLOOR, floor, floor])
    is_excused = np.zeros((len(CHECKS), len(episodes)), bool)
    is_excused[_UNFINISHED] = successes_of(store)[episodes] == 1
    for _ in range(2):
        train_masks = judges.by_fold(sound)
        if not all(one.any() for one in train_masks):
            break
        regrets = judges.errors(train_masks * 2, [False] * FOLDS + [True] * FOLDS).regrets
        errors[2:] = judges.held_out(regrets)
        if checked is None:
            # One that clones can learn along with the rest only goes where few others do, and is worth most.
            seen = regrets.reshape(2, FOLDS, -1)[:, (judges.folds + 1) % FOLDS, every]
            learnt = np.array([_check(judges, one, trusted, floor).ratios for one in seen])
            is_excused[2:] = learnt < _LEAST_FAIR_RATIO
            is_excused[_JERKY] = is_excused[_UNUSUAL]  # the observations called for those jerks
        # People mostly finish the job. Elsewhere most episodes may fail, and a success would stand out.
        if store.env.teleoperated:
            (guessed,) = judges.held_out(judges.progress_errors(train_masks, progress))
            errors[_UNFINISHED] = np.where(progress > _ENDING, guessed, np.nan)
        found = [
            _check(judges, errors[check], trusted, floors[check], of_actions=check != _UNFINISHED)
            for check in range(len(CHECKS))
        ]
        ratios, deviations, fails = map(np.array, zip(*found, strict=True))
        checked = Checked(ratios, deviations, fails & ~is_excused)
        if (sound := trusted & ~checked.fails.any(0)).sum() == trusted.sum():
            break
    if checked and checked.fails.any() and sound[rows].any():
        return checked._replace(fails=checked.fails & _holds_in_like_states(judges, errors, floors, sound))
    return checked
