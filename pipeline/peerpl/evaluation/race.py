"""The one rule of selection, by which `compare`, the choice of xi and a study's report all go."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from itertools import takewhile
from statistics import fmean
from typing import Generic, TypeVar

import numpy as np
from scipy.special import stdtrit

from peerpl.evaluation.statistics import standard_error

T = TypeVar("T")
_GOING_ON, _FEWEST = 1 / 3, 3
_LITTLE = 0.1


def going_on(rivals: int) -> int:
    """How many of them a halving leaves."""
    return min(rivals, max(_FEWEST, math.ceil(_GOING_ON * rivals)))


class Race(Generic[T]):
    """Entrants, of which the earlier wins a tie. The best of the `baselines` wins unless a rival beats it.

    Those with one `source` come from the same runs, so a halving counts them once.

    Attributes:
        scores: each entrant's so far. All have the same seed or episode at the same place.
        running: those that have every score, and are to get the next.
    """

    def __init__(
        self,
        scores: Mapping[T, Sequence[float]],
        baselines: Collection[T],
        source: Callable[[T], Hashable] = lambda one: one,
    ) -> None:
        self.scores = {one: list(own) for one, own in scores.items()}
        self.running, self._baselines, self._source = list(scores), baselines, source

    def add(self, scores: Mapping[T, Sequence[float]]) -> None:
        """One that is running and has none has failed. It is left out, not judged by its earlier scores."""
        for one in self.running:
            if one in scores:
                self.scores[one] += scores[one]
            else:
                del self.scores[one]
        self.running = [one for one in self.running if one in scores]

    def _standing(self, one: T) -> tuple[int, float]:
        """Each seed has its own starts, so only those that were tried equally often can be compared."""
        return len(self.scores[one]), fmean(self.scores[one])

    def leader(self, among: Iterable[T]) -> T:
        return max(among, key=self._standing)

    @property
    def has_baseline(self) -> bool:
        return any(one in self._baselines for one in self.running)

    @property
    def baseline(self) -> T:
        return self.leader(one for one in self.running if one in self._baselines)

    def _rival_sources(self, entrants: Iterable[T]) -> list[Hashable]:
        free = set(map(self._source, self._baselines))
        return [one for one in dict.fromkeys(map(self._source, entrants)) if one not in free]

    @property
    def can_halve(self) -> bool:
        rivals = len(self._rival_sources(self.running))
        return going_on(rivals) < rivals

    def halve(self, spared: Collection[T] = ()) -> None:
        """The baselines go on, as all are measured against them, and all that beat the sources that stop."""
        sources = self._rival_sources(ranked := sorted(self.running, key=self._standing, reverse=True))
        stopped = sources[going_on(len(sources)) :]
        best = takewhile(lambda one: self._source(one) not in stopped, ranked)
        kept = {*best, *spared, *self._baselines}
        self.running = [one for one in self.running if one in kept]

    def _margin(self, *, clearly: bool) -> float:
        table = [self.scores[one] for one in self.running]
        errors = stdtrit(max(1, (len(table) - 1) * (len(table[0]) - 1)), 0.975) if clearly else 1
        return float(errors * standard_error(table))

    def _lead(self, one: T, other: T) -> float:
        return float(np.mean(self.scores[one]) - np.mean(self.scores[other]))

    @property
    def is_close(self) -> bool:
        """Whether a rival leads, but not clearly. More scores would then tell skill from luck."""
        return self.winner(clearly=True) != self.leader([self.baseline, *self.running])

    def is_doubt_small(self, start: float) -> bool:
        """Whether a wrong choice could cost only a little of what the leader gains over `start`."""
        gain = fmean(self.scores[self.leader(self.running)]) - start
        return self._margin(clearly=True) < _LITTLE * gain

    def leads_clearly(self, one: T, other: T) -> bool:
        return len(self.scores[one]) > 1 and self._lead(one, other) > self._margin(clearly=True)

    def winner(self, *, clearly: bool = False) -> T:
        """The best of many equals leads by luck alone.

        So it must lead the baseline by a standard error, or `clearly`: by as many as make a 95% interval.
        """
        leader, baseline = self.leader(self.running), self.baseline
        return leader if self._lead(leader, baseline) > self._margin(clearly=clearly) else baseline
