"""What returns say of how episodes were played.

One return is partly luck. So returns only tell which way of playing is the better one, and all episodes that
were played in one way share its fate. Dropping just a gamble's losses would make it look like a sure thing.
"""

import numpy as np
from scipy.spatial import KDTree

from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.objectives.standings import is_clearly_lower, usual_range
from peerpl.offline.points import point_size
from peerpl.offline.ranking.episodes import LEAST_EPISODES
from peerpl.offline.ranking.judges import Judges
from peerpl.offline.ranking.matching import LEAST_DEPARTURE, departures, plays_differently
from peerpl.offline.ranking.sketches import sketches_at

# A way of playing is weak only if it earns less by a gap that matters: these shares of the range of the
# returns, and of the better mean. A low return alone may be luck.
_RANGE_MARGIN, _RETURN_MARGIN = 0.25, 0.05
_NEIGHBOURS, _MOST_STARTS, _LEAST_EXPLAINED = (2, 5, 20), 2000, 0.15
_STRAYING = 0.5  # of the way from the good episodes' departures to those of the low ones
_ALIKE = 0.5  # of the error under a clone of the sound episodes


def beyond_the_start(store: Store, episodes: Array, returns: Array) -> Array:
    """The returns, less what the nearest starts earned, if that explains some of their variance."""
    if not store.scale or len(episodes) < LEAST_EPISODES:
        return returns
    starts = sketches_at(store, store.starts[episodes])[:, : point_size(store.env)]
    known = spread(np.arange(len(starts)), _MOST_STARTS)
    nearest = known[KDTree(starts[known]).query(starts, min(len(known), _NEIGHBOURS[-1] + 1))[1]]
    own_last = np.argsort(nearest == np.arange(len(starts))[:, None], axis=1, kind="stable")
    earned = returns[np.take_along_axis(nearest, own_last, axis=1)[:, :-1]]
    rest: Array = min((returns - earned[:, :count].mean(1) for count in _NEIGHBOURS), key=np.var)
    return rest if rest.var() < (1 - _LEAST_EXPLAINED) * returns.var() else returns


def _margin(returns: Array) -> float:
    """A gap in returns that matters."""
    return float(max(_RANGE_MARGIN * np.ptp(returns), _RETURN_MARGIN * abs(returns.max())))


def _earns_less(returns: Array, group: Array, others: Array) -> bool:
    return is_clearly_lower(returns[group], returns[others], _margin(returns[group | others]))


def badly_played(judges: Judges, returns: Array, episodes: Array) -> Array:
    """Those of the `episodes` that stray from those with good returns, if straying earns far less."""
    low, found = np.zeros((2, len(returns)), bool)
    tasks = [own & episodes for own in judges.by_task(1) if (own & episodes).sum() >= LEAST_EPISODES]
    for own in tasks:
        low[own] = -returns[own] > usual_range(-returns[own], 0.25, _margin(returns[own])).limit
    if not low.any():
        return found
    departed = departures(judges, episodes & ~low)
    for own in tasks:
        judged = own & ~np.isnan(departed)
        if plays_differently(judges, departed, own & low, own & ~low):
            strays = judged & (departed > usual_range(departed[judged & ~low], 0.5, LEAST_DEPARTURE).limit)
            # A good episode with a few more slips than usual was not played as the low ones were.
            strays &= low | (departed > _STRAYING * departed[judged & low].mean())
            found |= strays & _earns_less(returns, strays, judged & ~strays)
    return found


def _played_like(judges: Judges, chosen: Array, sound: Array) -> Array:
    """The episodes that a clone of the `chosen` ones predicts far better than a clone of the `sound` ones."""
    # Halves of the steps, because there may be just one such episode.
    halves, every = np.random.default_rng(0).integers(2, size=len(judges.rows)), np.arange(len(judges.rows))
    train_masks = [one[judges.rows] & (halves != half) for one in (chosen, sound) for half in (0, 1)]
    if not all(one.any() for one in train_masks):
        return np.zeros_like(chosen)
    misses = judges.errors(train_masks, [False] * len(train_masks)).misses.reshape(2, 2, -1)[:, halves, every]
    return np.asarray(judges.means(misses[0]) < _ALIKE * judges.means(misses[1]))


def vindicated(judges: Judges, returns: Array, suspects: Array, sound: Array) -> Array:
    """The suspects whose way of playing pays. An expert among novices stands out too."""
    tasks = [own for own in judges.by_task(1) if (own & suspects).any() and (own & sound).any()]
    winners, found = np.zeros((2, len(returns)), bool)
    for own in tasks:
        winners |= own & suspects & (returns > np.median(returns[own & sound]))
    if not winners.any():
        return found
    alike = _played_like(judges, winners, sound)
    for own in tasks:
        style, rest = own & suspects & alike, own & suspects & ~alike
        found |= style & (not _earns_less(returns, style, own & sound))
        found |= rest & (rest.any() and returns[rest].mean() > returns[own & sound].mean())
    return found
