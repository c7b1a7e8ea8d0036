"""Finding weak episodes: by a low return, or by actions that stand out from those of the others."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from peerpl.demos.folds import folds_of
from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.objectives.standings import usual_range
from peerpl.offline.ranking.judges import Judges
from peerpl.offline.ranking.sketches import sketches_at
from peerpl.runtime.seeds import Stream, generator

LEAST_EPISODES = 8
CHECKS = ("jerky actions", "unfinished", "unusual actions", "actions out of step with the motion")
_FOLDS = 3
# Added to an error, so that twice next to nothing is no fault.
_CONTINUOUS_FLOOR, _DISCRETE_FLOOR, _PROGRESS_FLOOR = 0.02, 0.05, 0.05
_LEAST_LEARNT_RATIO = 1.25
_ENDING = 0.9  # of the way through an episode
_LEAST_RATIO, _LEAST_SPREAD, _STANDARD_ERRORS = 1.5, 0.05, 3
_RANGE_MARGIN, _RETURN_MARGIN = 0.25, 0.05
_NEIGHBOURS, _MOST_STARTS, _LEAST_EXPLAINED = (2, 5, 20), 2000, 0.15


def _beyond_the_start(starts: Array, returns: Array) -> Array:
    """The returns, less what the nearest starts earned, if that explains some of their variance."""
    known = spread(np.arange(len(starts)), _MOST_STARTS)
    nearest = known[KDTree(starts[known]).query(starts, min(len(known), _NEIGHBOURS[-1] + 1))[1]]
    own_last = np.argsort(nearest == np.arange(len(starts))[:, None], axis=1, kind="stable")
    earned = returns[np.take_along_axis(nearest, own_last, axis=1)[:, :-1]]
    rest: Array = min((returns - earned[:, :count].mean(1) for count in _NEIGHBOURS), key=np.var)
    return rest if rest.var() < (1 - _LEAST_EXPLAINED) * returns.var() else returns


def low_returns(store: Store, episodes: Array, returns: Array) -> Array:
    """Which lie far below the better episodes, by more than a hard start explains."""
    if len(episodes) < LEAST_EPISODES:
        return np.zeros(len(episodes), bool)
    margin = max(_RANGE_MARGIN * np.ptp(returns), _RETURN_MARGIN * abs(returns.max()))
    views = [returns]
    if store.scale:
        starts = sketches_at(store, store.starts[episodes])[:, : store.env.state_size]
        views.append(_beyond_the_start(starts, returns))
    return np.asarray(np.all([-view > usual_range(-view, 0.25, margin).limit for view in views], axis=0))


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


def _check(errors: Array, rows: Array, trusted: Array, floor: float) -> tuple[Array, Array, Array]:
    """`errors` are NaN at the rows that do not count."""
    rows, errors = rows[~np.isnan(errors)], errors[~np.isnan(errors)]
    counts = np.bincount(rows, minlength=len(trusted)).astype(float)
    counts[counts == 0] = np.nan
    if np.count_nonzero(trusted & (counts > 0)) < LEAST_EPISODES:
        return counts * np.nan, counts * np.nan, np.zeros_like(trusted)
    means = np.bincount(rows, errors, len(trusted)) / counts
    logs = np.log(means + floor)
    usual = usual_range(logs[trusted & (counts > 0)], 0.5, math.log(_LEAST_RATIO))
    is_usual = (trusted & (logs <= usual.limit))[rows]
    luck = _STANDARD_ERRORS * errors[is_usual].std() / np.sqrt(counts)  # which is much, in a short episode
    fails = (logs > usual.limit) & (means > errors[is_usual].mean() + luck)
    return np.exp(logs - usual.centre), (logs - usual.centre) / max(usual.spread, _LEAST_SPREAD), fails


def check_episodes(store: Store, judges: Judges, episodes: Array, trusted: Array) -> Checked | None:
    """Against clones of the `trusted` ones, most of which must be sound. None if there are too few of those.

    Each step is judged by clones that have not seen it. If some episodes fail, new clones learn without them.
    """
    rows = episodes.searchsorted(store.episodes_of(judges.steps))
    if len(np.unique(rows[trusted[rows]])) < LEAST_EPISODES:
        return None
    lengths, within = store.lengths[episodes], judges.steps - store.starts[episodes][rows]
    folds = folds_of(lengths, store.digests[episodes], _FOLDS, generator(0, Stream.SPLIT))
    folds, every = folds[(lengths.cumsum() - lengths)[rows] + within], np.arange(len(rows))
    progress = (every + 1 - rows.searchsorted(rows)) / np.bincount(rows)[rows]
    errors = np.full((len(CHECKS), len(rows)), np.nan)
    checked, sound, floor = None, trusted, _DISCRETE_FLOOR
    if (jerks := judges.jerks()) is not None:
        errors[0], floor = jerks, _CONTINUOUS_FLOOR
    floors, is_excused = (floor, _PROGRESS_FLOOR, floor, floor), np.zeros((len(CHECKS), len(episodes)), bool)
    for _ in range(2):
        taught = [sound[rows] & (folds != fold) for fold in range(_FOLDS)]
        if not all(one.any() for one in taught):
            break
        regrets = judges.errors(taught * 2, [False] * _FOLDS + [True] * _FOLDS).regrets.reshape(2, _FOLDS, -1)
        errors[2:] = regrets[:, folds, every]
        if checked is None:
            # One that clones can learn along with the rest only goes where few others do, and is worth most.
            learnt = [_check(one, rows, trusted, floor)[0] for one in regrets[:, (folds + 1) % _FOLDS, every]]
            is_excused[2:] = np.array(learnt) < _LEAST_LEARNT_RATIO
        # People mostly finish the job. Elsewhere most episodes may fail, and a success would stand out.
        if store.env.teleoperated:
            errors[1] = np.where(
                progress > _ENDING, judges.progress_errors(taught, progress)[folds, every], np.nan
            )
        found = [_check(one, rows, trusted, own) for one, own in zip(errors, floors, strict=True)]
        ratios, deviations, fails = map(np.array, zip(*found, strict=True))
        checked = Checked(ratios, deviations, fails & ~is_excused)
        if (sound := trusted & ~checked.fails.any(0)).sum() == trusted.sum():
            break
    return checked
