"""Ranking demonstrators: by their returns, or by how well their clones predict one another."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.objectives.standings import Standings, standings
from peerpl.offline.ranking.judges import Judges
from peerpl.offline.ranking.matching import departures, plays_differently

LEAST_EPISODES, MOST_RANKED = 4, 64
# That each demonstrator's clones learn from, unless all have more, so that more data is no advantage.
_TRAIN_EPISODES = 16
# A gap must matter as well as be sure. The intervals also leave out the luck of the clones' training.
_RETURN_MARGIN = 0.1  # of the range of the returns
_DISAGREEMENT_MARGIN, _LEAST_DISAGREEMENT = 0.1, 0.05


class People(NamedTuple):
    """The demonstrators that have enough episodes to be ranked, best first.

    Attributes:
        confidences: that the first is better than each.
        is_worse: whether it is clearly so, and they act differently in the same states.
    """

    basis: Literal["return", "agreement"]
    names: list[str]
    disagreements: Array
    confidences: Array
    is_worse: Array


def _by_agreement(judges: Judges, episodes: Array, groups: Array) -> Standings:
    """The errors of every clone on a demonstrator's episodes, and of their clone on the others' episodes.

    Self-consistency alone would favour one who is consistently wrong. It counts as one opinion of several.

    Args:
        judges: the sample.
        episodes: for each of its rows, an index into `groups`, or -1.
        groups: the demonstrator of each episode.
    """
    count, places = groups.max() + 1, np.zeros_like(groups)
    for group in range(count):
        places[groups == group] = np.random.default_rng(0).permutation(np.count_nonzero(groups == group))
    # More episodes would make a better clone, but no better demonstrator.
    is_train = places < max(_TRAIN_EPISODES, np.bincount(groups).min())
    halves, is_ranked = places % 2, episodes >= 0
    train_masks = [
        is_train & (groups == group) & (halves != half) for group in range(count) for half in (0, 1)
    ]
    errors = judges.errors([one[episodes] & is_ranked for one in train_masks], [False] * len(train_masks))
    rows = episodes[is_ranked]
    regrets, misses = (
        np.reshape([np.bincount(rows, one[is_ranked]) / np.bincount(rows) for one in kind], (count, 2, -1))
        for kind in errors
    )
    every, is_own = np.arange(len(groups)), groups == np.arange(count)[:, None]
    by_all = regrets.mean(1).sum(0, where=~is_own) + regrets[groups, halves, every]
    parts = np.where(is_own, by_all, misses.mean(1)) / (count - 1)
    return standings(parts, groups)


def rank_people(judges: Judges, names: list[str | None], returns: Sequence[Array]) -> People | None:
    """None unless two can be ranked.

    `returns` are the episodes' returns, as earned and then with allowances for their conditions. They decide
    only if they tell the demonstrators apart in each of these forms.
    """
    sampled = np.unique(judges.rows)
    counts = Counter(name for episode in sampled if (name := names[episode]) is not None)
    ranked = [name for name, count in counts.most_common(MOST_RANKED) if count >= LEAST_EPISODES]
    if len(ranked) < 2:
        return None
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(ranked)}
    groups = np.array([numbers.get(name, -1) for name in names])
    chosen, places = sampled[groups[sampled] >= 0], np.full(len(names), -1)
    places[chosen] = np.arange(len(chosen))
    agreed = table = _by_agreement(judges, places[judges.rows], groups[chosen])
    margin = max(_LEAST_DISAGREEMENT, _DISAGREEMENT_MARGIN * agreed.scores.min())
    own = groups[chosen] == np.arange(len(ranked))[:, None]
    earned = [standings(-one[chosen] * own, groups[chosen]) for one in returns]
    if earned:
        least = _RETURN_MARGIN * max(np.ptp(returns[0]), abs(earned[0].scores.min()) / 2)
        if all(one.gaps.max() > least for one in earned):  # where all succeed, returns say nothing
            table, margin = earned[0], least
    order, is_worse = np.argsort(table.scores, kind="stable"), table.is_sure & (table.gaps > margin)
    if is_worse.any():
        departed = departures(judges, best := groups == order[0])
        is_worse &= [
            plays_differently(judges, departed, groups == group, best) for group in range(len(ranked))
        ]
    return People(
        "agreement" if table is agreed else "return",
        [ranked[group] for group in order],
        agreed.scores[order],
        table.confidences[order],
        is_worse[order],
    )
