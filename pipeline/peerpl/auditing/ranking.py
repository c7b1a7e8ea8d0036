"""A file's ranking, with the names that its source gave."""

from collections import defaultdict
from statistics import fmean

import numpy as np

from peerpl.demos.store import Store
from peerpl.offline.demonstrators import Ranking
from peerpl.offline.ranking.episodes import CHECKS
from peerpl.offline.ranking.people import People
from peerpl.reports.rankings import RankedDemonstrator, RankedEpisode, Rankings


def _episodes(store: Store, ranking: Ranking) -> list[RankedEpisode]:
    reasons, weights, deviations = ranking.reasons, ranking.weights, ranking.deviations
    ratios = ranking.checked.ratios.T if ranking.checked else np.full((len(reasons), len(CHECKS)), np.nan)
    return [
        RankedEpisode(
            episode=episode,
            name=store.reader.name_of(episode),
            episode_index=store.episode_indices[episode],
            demonstrator=store.demonstrators[episode],
            steps=int(store.lengths[episode]),
            total_reward=store.returns[episode] if store.returns else None,
            deviation=None if np.isnan(deviations[episode]) else float(deviations[episode]),
            checks={name: float(one) for name, one in zip(CHECKS, ratios[episode], strict=True) if one > 0},
            reason=reasons[episode],
            weight=float(weights[episode]),
        )
        for episode in ranking.order.tolist()
    ]


def _demonstrator(name: str, own: list[RankedEpisode], people: People | None) -> RankedDemonstrator:
    returns = [one.total_reward for one in own if one.total_reward is not None]
    unranked = RankedDemonstrator(
        name=name,
        episodes=len(own),
        steps=sum(one.steps for one in own),
        mean_return=fmean(returns) if returns else None,
        disagreement=None,
        confidence=None,
        standing="unranked",
        weak_episodes=sum(one.reason is not None for one in own),
        weight=fmean(one.weight for one in own),
    )
    if people is None or name not in people.names:
        return unranked
    place = people.names.index(name)
    behind = "clearly worse" if people.is_worse[place] else "not clearly worse"
    return unranked.model_copy(
        update={
            "disagreement": float(people.disagreements[place]),
            "confidence": float(people.confidences[place]) if place else None,
            "standing": behind if place else "best",
        }
    )


def rankings(store: Store, ranking: Ranking) -> Rankings:
    """`ranking` is of the whole file."""
    episodes, people = _episodes(store, ranking), ranking.people
    by_name: dict[str, list[RankedEpisode]] = defaultdict(
        list, {name: [] for name in (people.names if people else ())}
    )
    for episode in episodes:
        if episode.demonstrator is not None:
            by_name[episode.demonstrator].append(episode)
    return Rankings(
        ranked_by=people.basis if people else None,
        demonstrators=[_demonstrator(name, own, people) for name, own in by_name.items()],
        episodes=episodes,
    )
