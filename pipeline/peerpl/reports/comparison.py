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
    """A candidate's scores on the reported seeds, in its own `mode` and then in each."""

    name: str
    family: str
    settings: dict[str, JsonValue]
    mode: Mode
    by_task: dict[str, float] = {}
    sampled: Summary | None = None
    greedy: Summary | None = None
    against_greedy_bc: Contrast
    control: str | None = None  # the family that is the same but for the peer term


class OfflineChoice(EntrantSummary):
    regret: float
    regret_ci95: Interval | None

    @classmethod
    def of(cls, summary: EntrantSummary, lost: Contrast) -> "OfflineChoice":
        return cls.model_validate(dict(summary, regret=lost.gain, regret_ci95=lost.ci95))


class Best(Record):
    """The run that is handed over."""

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    seed: int
    step: int
    mode: Mode
    reported_return: float | None = Field(validation_alias="return", serialization_alias="return")
    returns: list[float] = []  # of the episodes behind that


class Demonstrated(Record):
    name: str
    sha256: str
    episodes: int
    steps: int
    mean_return: float | None
    by_task: dict[str, LoggedTask] = {}


class Comparison(Record):
    """`selection` names the scorer, whose figures these are. docs/formats.md describes the rest."""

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
