"""Step 3 of a comparison: every candidate gets one selection seed, and only the promising get more."""

from collections.abc import Sequence
from typing import NamedTuple

from peerpl.config.methods import BASELINE, SCORERS
from peerpl.config.play import MAX_EPISODES
from peerpl.evaluation.race import Race
from peerpl.selection.candidates import Candidate, Entrant
from peerpl.selection.plan import Plan
from peerpl.selection.train import Trials

_MOST_EXTRA_ROUNDS = 2


class Selection(NamedTuple):
    """
    Attributes:
        baseline: greedy BC.
        finalists: the best of each family.
        offline: the winner by the plan's `offline_scorer`.
        scores: every entrant's, on each selection seed that it was tried on.
    """

    winner: Entrant
    baseline: Entrant
    finalists: dict[str, Entrant]
    offline: Entrant | None
    scores: dict[Entrant, list[float]]


def _race(candidates: Sequence[Candidate], scorer: str) -> Race[Entrant]:
    entrants = [
        Entrant(one, scorer, mode)
        for one in candidates
        for mode in SCORERS[scorer].modes
        if mode == "greedy" or one.config.head != "point"  # whose two modes are one
    ]
    baselines = [one for one in entrants if (one.candidate.family, one.mode) == (BASELINE, "greedy")]
    return Race(dict.fromkeys(entrants, ()), baselines)


def _run(races: Sequence[Race[Entrant]], trials: Trials, numbers: Sequence[int], episodes: int) -> None:
    """A candidate that is in several races is trained once for all."""
    runs = trials.on_selection_seeds([one for race in races for one in race.running], numbers, episodes)
    for race in races:
        race.add({one: [run.selection or 0.0 for run in own] for one, own in runs.items()})
    if not races[0].has_baseline:
        raise trials.work.failure()


def select(plan: Plan, trials: Trials) -> Selection:
    race, *offline = races = [_race(trials.candidates, scorer) for scorer in trials.scorers]
    seeds, episodes = plan.config.selection_seeds, plan.config.selection_episodes
    for number in range(seeds):
        for one in races if number else ():
            one.halve()
        _run(races, trials, [number], episodes)
    # Only real episodes settle a close choice. Few seeds are planned where runs are costly, so fewer follow.
    for extra in range(1, 1 + min(seeds // 2, _MOST_EXTRA_ROUNDS)):
        if plan.env and race.is_close:
            _run([race], trials, range(extra * seeds, (extra + 1) * seeds), min(2 * episodes, MAX_EPISODES))
    return Selection(
        # A score that is only an estimate must put a rival clearly ahead.
        winner=race.winner(clearly=plan.env is None),
        baseline=race.baseline,
        finalists={
            family: race.leader(one for one in race.scores if one.candidate.family == family)
            for family in dict.fromkeys(one.candidate.family for one in race.scores)
        },
        offline=next((one.winner(clearly=True) for one in offline if one.has_baseline), None),
        scores={entrant: scores for one in races for entrant, scores in one.scores.items()},
    )
