"""Comparing like with like: steps are set beside those of other episodes that met the same states.

Where no other episode has been, nobody can say what it would have done, so those steps are no evidence.
"""

import numpy as np
import torch

from peerpl.envs.spaces import Array
from peerpl.objectives.standings import is_clearly_lower
from peerpl.offline.ranking.judges import Judges

LEAST_DEPARTURE = 0.05  # of the steps, or of a continuous action's standard deviation
_MOST_KNOWN, _NEAREST, _AT_ONCE = 4096, 4, 1024
_USUAL_GAP, _REACH = 0.95, 1.5  # a quantile of the gaps among the reference's own steps, and its multiple
_JITTER = 0.003  # so that equal states do not all get the same matches


class Matches:
    """For each row of the judges' sample, the nearest rows of the other `reference` episodes.

    Attributes:
        is_near: whether those are about as near as the reference's own rows are to one another.
    """

    def __init__(self, judges: Judges, reference: Array) -> None:
        rng, rows = np.random.default_rng(0), torch.from_numpy(judges.rows)
        known = rng.permutation(np.flatnonzero(reference[judges.rows]))[:_MOST_KNOWN]
        points = judges.states + torch.from_numpy(rng.normal(0, _JITTER, judges.states.shape)).float()
        found = [
            torch.cdist(piece, points[known])
            .masked_fill_(own[:, None] == rows[known], np.inf)
            .topk(min(_NEAREST, len(known)), largest=False)
            for piece, own in zip(points.split(_AT_ONCE), rows.split(_AT_ONCE), strict=True)
        ]
        gaps, places = (torch.cat(column).numpy() for column in zip(*found, strict=True))
        reach = _REACH * np.quantile(gaps[known, 0], _USUAL_GAP, method="lower")
        self._nearest = known[places]
        is_near = (gaps[:, 0] <= reach) & np.isfinite(gaps[:, 0])
        self.is_near: Array = is_near & is_near[self._nearest[:, 0]]  # one stray episode sets no standard

    def of(self, values: Array) -> Array:
        """For each row, the mean of these rows' values at its matches, or NaN if it has none."""
        return np.where(self.is_near, values[self._nearest].mean(1), np.nan)


def departures(judges: Judges, reference: Array) -> Array:
    """How much more each episode strays from the `reference` ones than they do themselves, in its states.

    It is a clone's error, so it depends on no reward. NaN where that cannot be told.
    """
    taught = [*judges.by_fold(reference), *judges.by_fold(np.ones_like(reference))]
    if not all(one.any() for one in taught):
        return np.full(len(reference), np.nan)
    alone, together = judges.held_out(judges.errors(taught, [False] * len(taught)).misses)
    matches = Matches(judges, reference)
    # If one clone can follow both sides, the reference's clone had merely not met these conditions.
    return judges.means(np.minimum(alone, together + matches.of(together)) - matches.of(alone))


def plays_differently(departed: Array, group: Array, reference: Array) -> bool:
    """Whether a group of episodes strays clearly more than the reference does, or clearly less."""
    own, usual = (departed[one & ~np.isnan(departed)] for one in (group, reference))
    return is_clearly_lower(usual, own, LEAST_DEPARTURE) or is_clearly_lower(own, usual, LEAST_DEPARTURE)
