"""What `compare` found, as its metrics.json holds it."""

from pydantic import ConfigDict, Field, JsonValue

from peerpl.config.compare import CompareConfig
from peerpl.demos.tasks import LoggedTask
from peerpl.evaluation.differences import Differences
from peerpl.evaluation.over_seeds import Contrast, Summary
from peerpl.evaluation.scores import Advice, Against, Measure
from peerpl.evaluation.statistics import Interval
from peerpl.evidence.conduct_records import Conduct
from peerpl.evidence.verdict import Estimate
from peerpl.policies.header import Mode
from peerpl.runtime.records import Record


class EntrantSummary(Summary):
    """A candidate's scores on the reported seeds, in its own `mode` and then in each.

    Attributes:
        by_task: averaged over the seeds that met that task.
        control: the family that is the same but for the peer term.
    """

    name: str
    family: str
    settings: dict[str, JsonValue]
    mode: Mode
    by_task: dict[str, float] = {}
    sampled: Summary | None = None
    greedy: Summary | None = None
    against_greedy_bc: Contrast
    control: str | None = None


class OfflineChoice(EntrantSummary):
    """`regret` is the return that is lost by playing this in place of the selected candidate."""

    regret: float
    regret_ci95: Interval | None

    @classmethod
    def of(cls, summary: EntrantSummary, lost: Contrast) -> "OfflineChoice":
        return cls.model_validate(dict(summary, regret=lost.gain, regret_ci95=lost.ci95))


class Best(Record):
    """The run that is handed over, with its reported return and those of the episodes behind that.

    It `is_stopped` if episodes chose its step, so that it is none of the runs behind its method's figures.
    """

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    seed: int
    step: int
    is_stopped: bool = False
    mode: Mode
    reported_return: float | None = Field(validation_alias="return", serialization_alias="return")
    returns: list[float] = []


class Demonstrated(Record):
    name: str
    sha256: str
    episodes: int
    steps: int
    mean_return: float | None
    by_task: dict[str, LoggedTask] = {}


class Comparison(Record):
    """What `compare` found.

    Attributes:
        verdict: in words.
        advice: whether to switch to the policy that is handed over.
        against_log: its gain over whatever made the log.
        against: its gain over `--baseline`.
        conduct: what it does. Null with images, or with more than 200 numbers in an observation.
        differences, measures: without a baseline, how it differs from the log, and its measures as it played.
        selection: the scorer whose figures these are: rollouts, model, reward-model or agreement.
        selected, greedy_bc: the winner, and the control.
        overruled: without rollouts, a winner that the reported seeds put behind BC.
        by_record: whether the learned models were not trusted to choose.
        peer_term, weights: what each earned: the gain of its best setting over the best without it.
        finalists: the best setting of each method that is reported.
        shortlist: without rollouts, the candidates that are worth a trial.
        offline_choice: with `--whole-table` or `--methods`, the clone that would be chosen without rollouts.
        candidates, seeds_tried: each candidate's selection scores, and on how many seeds it was tried.
        ranked: whether the episodes' returns differ.
        block_steps: for a series, the steps in a block, over which a return is estimated.
        few_starts: whether the game is Atari without sticky actions, where greedy episodes repeat.
        left_out, failed: why any usual method was not tried, and the errors of failed trials.
    """

    verdict: str = ""
    env: str | None
    demonstrations: Demonstrated
    advice: Advice
    against_log: Estimate
    against: Against | Estimate | None = None
    conduct: Conduct | None = None
    differences: Differences | None = None
    measures: dict[str, Measure] = {}
    selection: str
    selected: EntrantSummary
    overruled: str | None
    by_record: bool = False
    best: Best
    greedy_bc: EntrantSummary
    peer_term: dict[str, Contrast]
    weights: dict[str, Contrast]
    finalists: dict[str, EntrantSummary]
    shortlist: list[str]
    offline_choice: OfflineChoice | None
    candidates: dict[str, dict[str, float]]
    seeds_tried: dict[str, int]
    ranked: bool
    block_steps: int | None = None
    few_starts: bool
    left_out: list[str]
    failed: dict[str, str]
    config: CompareConfig
