"""A gain over the log or a baseline, how it is known, and what to do about it."""

import math
from typing import Literal

from peerpl.evaluation.scores import Advice
from peerpl.evaluation.statistics import Interval, reading_of
from peerpl.runtime.records import Record

Estimator = Literal["rollouts", "doubly-robust", "model", "agreement"]
RANGE = "range"  # the one check whose failure is itself evidence against a policy
_POWER = 2.8  # standard errors at which a trial shows a true gain 4 times in 5, at 95% confidence
_LEAST_EFFECT, _UNKNOWN_EFFECT = 0.01, 0.1  # that a trial is sized for, in standard deviations of a return
_SHORTEST_TRIAL = 30


class Check(Record):
    """`detail` says what was found. If it failed, `remedy` says what to log to find out."""

    name: str
    passed: bool
    detail: str
    remedy: str | None = None

    def of(self, owner: str, words: str) -> "Check":
        """The same, of another policy than the one that is judged."""
        detail = self.detail.replace("the policy", words)
        return self.model_copy(update={"name": f"{owner}'s {self.name}", "detail": detail})


class Trial(Record):
    """So many `episodes` of each policy would most likely show a true `gain` of that size."""

    episodes: int
    gain: float


class Measured(Record):
    """One of `--measure`, summed over a unit of the gain. That has `steps`, unless episodes end early."""

    log: float | None = None
    policy: float | None = None
    baseline: float | None = None
    change: float | None = None
    ci95: Interval | None = None
    steps: float | None = None
    checks: list[Check]

    @classmethod
    def of(cls, checks: list[Check], change: float, half: float) -> "Measured":
        if not all(check.passed for check in checks):
            return cls(checks=checks)
        return cls(change=float(change), ci95=(float(change - half), float(change + half)), checks=checks)


class Estimate(Record):
    """A gain over the log or a baseline, and how it is known.

    Attributes:
        gain, ci95: in the log's own units, for one `unit`. Null unless every check passed.
        is_measured: false for an estimate, which holds only if the log has all that the decider saw.
        is_of_method: whether the figure is of runs of the same method that learnt from parts of the log.
        baseline: the name of the policy that the gain is over, if that is not the log's.
        episodes: how many judged it.
        log_mean: the log's mean return.
        measures: for each `--measure`.
    """

    gain: float | None = None
    ci95: Interval | None = None
    reading: Literal["gain", "unclear", "loss", "unknown"] = "unknown"
    estimator: Estimator
    checks: list[Check]
    is_measured: bool = False
    is_of_method: bool = False
    baseline: str | None = None
    episodes: int = 0
    unit: str = "episode"
    log_mean: float | None = None
    trial: Trial | None = None
    measures: dict[str, Measured] = {}

    @classmethod
    def of(cls, estimator: Estimator, checks: list[Check], gain: float = 0, half: float = 0) -> "Estimate":
        """`half` is the half width of the interval. There is no figure unless every check passed."""
        if not all(check.passed for check in checks):
            return cls(estimator=estimator, checks=checks)
        ends = (float(gain - half), float(gain + half))
        return cls(gain=float(gain), ci95=ends, reading=reading_of(ends), estimator=estimator, checks=checks)

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def advice(self) -> Advice:
        if self.reading == "loss" or any(check.name == RANGE for check in self.failed):
            return "keep"
        return "switch" if self.reading == "gain" and self.is_measured else "trial"


def unknown(estimator: Estimator, name: str, detail: str, remedy: str | None = None) -> Estimate:
    return Estimate.of(estimator, [Check(name=name, passed=False, detail=detail, remedy=remedy)])


def trial_for(gain: float | None, spread: float) -> Trial | None:
    """`spread` is the standard deviation of the log's returns."""
    if not spread > 0:
        return None
    effect = _UNKNOWN_EFFECT if gain is None else max(abs(gain) / spread, _LEAST_EFFECT)
    episodes = max(math.ceil(2 * (_POWER / effect) ** 2), _SHORTEST_TRIAL)
    return Trial(episodes=int(float(f"{episodes:.2g}")), gain=effect * spread)
