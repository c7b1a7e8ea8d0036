"""Comparing like with like: steps are set beside those of other episodes that met the same states.

Where no other episode has been, nobody can say what it would have done, so those steps are no evidence. They
do count in an episode that started as the others did and then acted otherwise, for its own play led it there.
"""

import numpy as np
import torch
from torch import Tensor

from peerpl.envs.spaces import Array
from peerpl.objectives.standings import is_clearly_lower
from peerpl.offline.ranking.judges import Judges

LEAST_DEPARTURE = 0.05  # of the steps, or of a continuous action's standard deviation
_NO_DEPARTURE = 0.01
# A step is set against its nearest steps in better episodes, so that hard conditions make no episode weak.
_MOST_KNOWN, _NEAREST, _AT_ONCE = 4096, 4, 1024
_USUAL_GAP = 0.95  # a quantile of the gaps among the reference's own steps
_REACH, _START_REACH = 1.5, 2.0  # multiples of that
_JITTER = 0.003  # so that equal states do not all get the same matches


def _nearest(points: Tensor, episodes: Array, reference: Array, reach: float) -> tuple[Array, Array]:
    """Each point's nearest ones in other `reference` episodes, and whether those are within reach."""
    known = np.random.default_rng(0).permutation(np.flatnonzero(reference[episodes]))[:_MOST_KNOWN]
    owners = torch.from_numpy(episodes)
    found = [
        torch.cdist(piece, points[known])
        .masked_fill_(own[:, None] == owners[known], np.inf)
        .topk(min(_NEAREST, len(known)), largest=False)
        for piece, own in zip(points.split(_AT_ONCE), owners.split(_AT_ONCE), strict=True)
    ]
    gaps, places = (torch.cat(column).numpy() for column in zip(*found, strict=True))
    gaps, nearest = gaps[:, 0], known[places]
    is_near = (gaps <= reach * np.quantile(gaps[known], _USUAL_GAP, method="lower")) & np.isfinite(gaps)
    return nearest, is_near & is_near[nearest[:, 0]]  # one stray episode sets no standard


class Matches:
    """For each row of the judges' sample, the nearest rows of the other `reference` episodes.

    Attributes:
        is_near: whether those are about as near as the reference's own rows are to one another.
    """

    def __init__(self, judges: Judges, reference: Array) -> None:
        self._judges = judges
        jitter = np.random.default_rng(0).normal(0, _JITTER, judges.states.shape)
        points = judges.states + torch.from_numpy(jitter).float()
        self._nearest, self.is_near = _nearest(points, judges.rows, reference, _REACH)
        episodes, firsts, places = np.unique(judges.rows, return_index=True, return_inverse=True)
        self._counts = self.is_near | _nearest(points[firsts], episodes, reference, _START_REACH)[1][places]

    def of(self, values: Array) -> Array:
        """For each row, the mean of these rows' values at its matches, or NaN if it is no evidence."""
        return np.where(self._counts, values[self._nearest].mean(1), np.nan)

    def means(self, excess: Array, slight: Array | float) -> Array:
        """For each episode, of its rows' errors less those of their matches.

        If that is `slight` at its near rows, and comes mostly from the far ones, its conditions led it there.
        Then only the near rows count.
        """
        near, whole = self._judges.means(np.where(self.is_near, excess, np.nan)), self._judges.means(excess)
        return np.where(near <= np.minimum(slight, whole / 2), near, whole)


def departures(judges: Judges, reference: Array) -> Array:
    """How much more each episode strays from the `reference` ones than they do themselves, in its states.

    It is a clone's error, so it depends on no reward. NaN where that cannot be told.
    """
    train_masks = [*judges.by_fold(reference), *judges.by_fold(np.ones_like(reference))]
    if not all(one.any() for one in train_masks):
        return np.full(len(reference), np.nan)
    alone, together = judges.held_out(judges.errors(train_masks, [False] * len(train_masks)).misses)
    matches = Matches(judges, reference)
    # If one clone can follow both sides, the reference's clone had merely not met these conditions.
    excess = np.minimum(alone, together + matches.of(together)) - matches.of(alone)
    return matches.means(excess, _NO_DEPARTURE)


def plays_differently(judges: Judges, departed: Array, group: Array, reference: Array) -> bool:
    """Whether a group of episodes strays clearly more than the reference does, or clearly less."""
    sides = [one & ~np.isnan(departed) for one in (group, reference)]
    own, usual = (departed[side] for side in sides)
    if not (is_clearly_lower(usual, own, LEAST_DEPARTURE) or is_clearly_lower(own, usual, LEAST_DEPARTURE)):
        return False
    # By steps too, because one slip is a large share of an episode that it cut short.
    return bool(np.ptp([departed[judges.rows[side[judges.rows]]].mean() for side in sides]) > LEAST_DEPARTURE)
