"""Step 3 of a comparison: every candidate gets a short run, and only the promising get more."""

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import NamedTuple

from peerpl.config.methods import BASELINE, BY_RECORD, METHODS, SCORERS
from peerpl.config.play import MAX_EPISODES
from peerpl.evaluation.race import Race
from peerpl.evidence.rollouts import comparable_returns
from peerpl.selection.candidates import Candidate, Entrant
from peerpl.selection.plan import Plan
from peerpl.selection.train import Runs, Trials

_MOST_EXTRA_ROUNDS = 2


class Selection(NamedTuple):
    """
    Attributes:
        baseline: greedy BC.
        finalists: the best of each family.
        offline: the winner by the plan's `offline_scorer`.
        is_by_record: whether the scorer could tell nothing, so that the winner is the usual best.
        scores: every entrant's, on each selection seed that it was tried on.
    """

    winner: Entrant
    baseline: Entrant
    finalists: dict[str, Entrant]
    offline: Entrant | None
    is_by_record: bool
    scores: dict[Entrant, list[float]]


def _race(candidates: Sequence[Candidate], scorer: str) -> Race[Entrant]:
    entrants = [
        Entrant(one, scorer, mode)
        for one in candidates
        for mode in SCORERS[scorer].modes
        if mode == "greedy" or one.config.head != "point"  # whose two modes are one
    ]
    baselines = [one for one in entrants if (one.candidate.family, one.mode) == (BASELINE, "greedy")]
    return Race(dict.fromkeys(entrants, ()), baselines, lambda one: one.candidate)


def _run(
    races: Sequence[Race[Entrant]],
    trials: Trials,
    numbers: Sequence[int],
    episodes: int,
    *,
    short: bool = False,
) -> Runs:
    """A candidate that is in several races is trained once for all."""
    runs = trials.on_selection_seeds(
        [one for race in races for one in race.running], numbers, episodes, short=short
    )
    for race in races:
        race.add({one: [run.selection or 0.0 for run in own] for one, own in runs.items()})
    if not races[0].has_baseline:
        raise trials.work.failure()
    return runs


def _winner(race: Race[Entrant], *, clearly: bool) -> Entrant:
    """A policy with more history than BC's is harder to serve, so it must be clearly the best."""
    least = race.baseline.candidate.config.history
    plain = {one: race.scores[one] for one in race.running if one.candidate.config.history <= least}
    winner, plainest = race.winner(clearly=clearly), Race(plain, [race.baseline]).winner(clearly=clearly)
    return winner if winner in plain or race.leads_clearly(winner, race.leader(plain)) else plainest


def _favourites(entrants: Collection[Entrant], has: Collection[str]) -> list[Entrant]:
    """Those of the family with the best record on such a file, the gentlest first."""
    families = next((own for trait, own in BY_RECORD.items() if trait in has), ())
    by_family = ([one for one in entrants if one.candidate.family == family] for family in families)
    return next(filter(None, by_family), [])


def _estimated_winner(race: Race[Entrant], has: Collection[str]) -> Entrant:
    """A score that is only an estimate must put a rival clearly ahead: of BC, and of the favourite too.

    Models score alike all the policies that go where the file is thin, so among those the record decides.
    """
    winner, favourites = _winner(race, clearly=True), _favourites(race.running, has)
    if winner == race.baseline or not favourites:
        return winner
    favourite = race.leader(favourites)
    is_level = race.leads_clearly(favourite, race.baseline) and not race.leads_clearly(winner, favourite)
    return favourite if is_level else winner


def _choose(race: Race[Entrant], plan: Plan, trials: Trials) -> tuple[Entrant, bool]:
    """The winner, and whether it is by record alone."""
    scorer = race.baseline.scorer
    if SCORERS[scorer].plays:
        return _winner(race, clearly=False), False
    if fmean(race.scores[race.leader(race.running)]) < trials.least_score(scorer):
        return next(iter(_favourites(race.scores, plan.has)), race.baseline), True
    return _estimated_winner(race, plan.has if SCORERS[scorer].only_ranks else ()), False


def _is_settled(race: Race[Entrant], plan: Plan, runs: Runs) -> bool:
    """Whether the choice is clear, or matters little beside the gain over the log."""
    if not race.is_close:
        return True
    lengths = runs[race.leader(race.running)][0].lengths
    logged = comparable_returns(plan.reader, lengths) if plan.plays_as_logged else None
    return logged is not None and race.is_doubt_small(fmean(logged))


def select(plan: Plan, trials: Trials) -> Selection:
    # Episodes chose where a costly method stopped, so it can be no choice without a simulator.
    unplayed = [one for one in trials.candidates if not METHODS[one.config.method].trains_once]
    race, *offline = races = [
        _race(trials.candidates if one == plan.scorer else unplayed, one) for one in trials.scorers
    ]
    seeds, episodes = plan.config.selection_seeds, plan.config.selection_episodes
    left = list(range(seeds))
    # The later seeds train together, which takes little longer than one of them.
    while len(left) > max(1, seeds // 2) and any(one.can_halve for one in races):
        number = left.pop(0)
        _run(races, trials, [number], episodes, short=number == 0)
        for one in races:
            # A promising policy that is already trained is cheap to keep, and one fall can sink its mean.
            one.halve([own for own in one.running if number and own.candidate not in unplayed])
    runs = _run(races, trials, left, episodes)
    # Only real episodes settle a close choice. Few seeds are planned where runs are costly, so fewer follow.
    for extra in range(1, 1 + min(seeds // 2, _MOST_EXTRA_ROUNDS)):
        if plan.env and not _is_settled(race, plan, runs):
            numbers = range(extra * seeds, (extra + 1) * seeds)
            runs = _run([race], trials, numbers, min(2 * episodes, MAX_EPISODES))
    winner, is_by_record = _choose(race, plan, trials)
    return Selection(
        winner=winner,
        is_by_record=is_by_record,
        baseline=race.baseline,
        finalists={
            family: race.leader(one for one in race.scores if one.candidate.family == family)
            for family in dict.fromkeys(one.candidate.family for one in race.scores)
        },
        offline=next((_choose(one, plan, trials)[0] for one in offline if one.has_baseline), None),
        scores={entrant: scores for one in races for entrant, scores in one.scores.items()},
    )
