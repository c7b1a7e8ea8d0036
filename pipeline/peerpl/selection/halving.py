"""Successive halving: every candidate gets one selection seed, and only the promising get more."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from peerpl.config.compare import CompareConfig
from peerpl.config.methods import BASELINE, SCORERS
from peerpl.evaluation.statistics import selected_row
from peerpl.policies.header import Mode
from peerpl.selection.candidates import Candidate
from peerpl.selection.trials import Picks, Trials

_GOING_ON, _FEWEST = 1 / 3, 3


class Choice(NamedTuple):
    """A candidate in one mode, and one scorer's score of it on each selection seed that it was tried on."""

    candidate: Candidate
    scorer: str
    mode: Mode
    scores: list[float]

    @property
    def is_greedy_bc(self) -> bool:
        return (self.candidate.family, self.mode) == (BASELINE, "greedy")


def _standing(choice: Choice) -> tuple[int, float]:
    """Each seed has its own starts, so only those that were tried equally often can be compared."""
    return len(choice.scores), fmean(choice.scores)


def best_of(choices: Sequence[Choice]) -> Choice:
    return max(choices, key=_standing)


def greedy_bc(choices: Sequence[Choice]) -> Choice:
    return best_of([one for one in choices if one.is_greedy_bc])


def winner(choices: Sequence[Choice]) -> Choice:
    """Of one scorer's choices. A score that is only an estimate must put a rival clearly ahead."""
    baseline = greedy_bc(choices)
    rivals = [one for one in choices if len(one.scores) == len(baseline.scores) and one is not baseline]
    is_played = "simulator" in SCORERS[baseline.scorer].needs
    row = selected_row(baseline.scores, [one.scores for one in rivals], clearly=not is_played)
    return baseline if row is None else rivals[row]


def picks_of(choices: Sequence[Choice], candidates: Sequence[Candidate]) -> list[tuple[Candidate, Picks]]:
    """What the trials must score for these choices."""
    picks: dict[str, Picks] = {}
    for one in choices:
        own = picks.setdefault(one.candidate.name, {})
        own[one.scorer] = tuple(sorted({*own.get(one.scorer, ()), one.mode}))
    return [(one, picks[one.name]) for one in candidates if one.name in picks]


def _going_on(choices: Sequence[Choice]) -> list[Choice]:
    """Greedy BC always does, as all are measured against it."""
    rivals = sorted((one for one in choices if not one.is_greedy_bc), key=_standing, reverse=True)
    kept = rivals[: max(_FEWEST, math.ceil(_GOING_ON * len(rivals)))]
    return [one for one in choices if one.is_greedy_bc or one in kept]


def runs_of(candidates: int, families: int, config: CompareConfig) -> tuple[int, int]:
    """About how many runs select, and how many are reported."""
    selecting = 0
    for _ in range(config.selection_seeds):
        selecting += candidates
        candidates = min(candidates, 1 + max(_FEWEST, math.ceil(_GOING_ON * (candidates - 1))))
    return selecting, families * config.seeds


def successive_halving(
    trials: Trials, candidates: Sequence[Candidate], scorers: Sequence[str]
) -> list[list[Choice]]:
    """Each scorer's choices, in the order in which they win ties. It halves them by its own scores."""
    everyone = [
        Choice(one, scorer, mode, [])
        for scorer in scorers
        for one in candidates
        for mode in SCORERS[scorer].modes
        if mode == "greedy" or one.config.head != "point"  # whose two modes are one
    ]
    running = everyone
    for number in range(trials.config.selection_seeds):
        tried = trials.run(picks_of(running, candidates), [number])
        for one in running:
            picks = tried[one.candidate.name][0].result.picks if one.candidate.name in tried else {}
            if one.scorer in picks:
                one.scores.append(picks[one.scorer][one.mode].selection or 0.0)
            else:
                one.scores.clear()
        running = [
            one
            for scorer in scorers
            for one in _going_on([one for one in running if one.scorer == scorer and one.scores])
        ]
    return [[one for one in everyone if one.scorer == scorer and one.scores] for scorer in scorers]
