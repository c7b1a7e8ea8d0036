"""The result of an evaluation."""

from typing import Literal

from peerpl.evaluation.differences import Differences
from peerpl.evaluation.statistics import Interval, Reading
from peerpl.policies.header import Mode, Training
from peerpl.runtime.env_kwargs import Arguments, Discreet
from peerpl.runtime.records import Record, given

MODES: tuple[Mode, ...] = ("sampled", "greedy")
Advice = Literal["switch", "trial", "keep"]
_ADVICE: dict[Reading, Advice] = {"gain": "switch", "unclear": "trial", "loss": "keep"}


class Measure(Record):
    """A number from info, for each episode: its sum over the steps, and its last value, or else 0."""

    sum: list[float]
    last: list[float]


class TaskScore(Record):
    episodes: int
    mean: float
    ci95: Interval | None


class ModeScores(Record):
    """Scores in one action mode.

    Attributes:
        mean: the mean of `returns`.
        ci95: the low and high end of its 95% interval; None with fewer than two independent episodes.
        returns: the true, unclipped return of each whole episode, or what else the setting `score` names.
        lengths: the steps of each.
        capped: how many a step limit cut off.
        distinct: how many differ in what they saw.
        entropy: the policy's mean entropy over the steps, in nats; None for a flow head.
        top_probability: the mean probability of its most likely action; None unless it chooses among labels.
        measures: by the keys that the setting `measure` names.
        by_task: for each task that the episodes' first observations showed.
    """

    mean: float
    ci95: tuple[float, float] | None
    returns: list[float]
    lengths: list[int]
    capped: int
    distinct: int
    entropy: float | None
    top_probability: float | None
    measures: dict[str, Measure] = {}
    by_task: dict[str, TaskScore] = {}


class Side(ModeScores):
    """One of two policies that met the same starts. `name` is its file's, without the folder."""

    name: str
    sha256: str
    mode: Mode | None  # a controller has none


class Against(Record):
    """A policy against a baseline, episode by episode.

    Attributes:
        gain: the mean of the policy's score minus the baseline's.
        ci95: its 95% interval; None with too few episodes.
        reading: gain or loss if the interval lies to one side of 0.
        same_starts: false if the environment gave the two different first observations from one seed.
        seeds: what each episode's `reset` was given.
        replays: the numbers of the episodes that only repeat another, and so narrow no interval.
    """

    gain: float
    ci95: Interval | None
    reading: Reading
    same_starts: bool
    policy: Side
    baseline: Side
    seeds: list[int]
    replays: list[int] = []
    differences: Differences

    @property
    def advice(self) -> Advice:
        return _ADVICE[self.reading]


class Scores(Record):
    """What `evaluate` returns, and writes as JSON. `mode` is the one that the policy acts in by default.

    `sampled` or `greedy` is None if only the other was asked for.
    """

    kind: Literal["scores"] = "scores"
    env: str
    env_kwargs: Arguments = {}
    mode: Mode = "sampled"
    sampled: ModeScores | None
    greedy: ModeScores | None
    against: Against | None = None
    config: Discreet
    policy_sha256: str
    training: Training

    def served(self) -> ModeScores:
        """In the policy's own mode, or else in the one that was played."""
        return given(getattr(self, self.mode) or self.sampled or self.greedy)

    def headline(self) -> dict[str, float | str | None]:
        """Few enough figures for one line of `dvc metrics show`. The ends are the gain's, if there is one."""
        own, against = self.served(), self.against
        low, high = (against or own).ci95 or (None, None)
        figures = {"baseline": against.baseline.mean, "gain": against.gain} if against else {}
        prefix, reading = ("gain", {"reading": against.reading}) if against else ("score", {})
        return {"score": own.mean, **figures, f"{prefix}_low": low, f"{prefix}_high": high, **reading}

    def records(self) -> list[dict[str, float]]:
        """The scores from the worst to the best, for `dvc plots`."""
        columns = {"score": self.served(), **({"baseline": self.against.baseline} if self.against else {})}
        rows = zip(*(sorted(one.returns) for one in columns.values()), strict=True)
        return [{"rank": rank, **dict(zip(columns, row, strict=True))} for rank, row in enumerate(rows, 1)]
