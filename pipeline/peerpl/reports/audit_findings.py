"""What an audit found, as `inspect --audit --json` gives it."""

from typing import Literal

from pydantic import ConfigDict, Field, JsonValue

from peerpl.config.audit import AuditConfig
from peerpl.config.clone import TakeoverUse
from peerpl.demos.summary import DemosSummary
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.differences import Values
from peerpl.reports.rankings import Rankings
from peerpl.runtime.records import Record


class Spread(Record):
    mean: float
    std: float
    min: float
    lower_quartile: float
    median: float
    upper_quartile: float
    max: float


class Dimension(Record):
    """One dimension of the action. The lists have an entry for each label.

    Attributes:
        doubt: why there is no rate. chance: too few steps show what was intended, which more data or fewer
            `--bins` may mend. memorised: the clones are overconfident (more data, or fewer `--steps`).
            unsettled: more training would change the result. pattern: the mistakes cluster, so the clones
            have missed something. The last two call for more `--steps`.
        shares, intended_shares: how often each label is logged, and how often its action is intended.
        skew: why one label dominates, if one does. The peer term corrects biased noise.
        rates: how often each intended action is mislabelled.
        anchors: how many steps are taken to intend it.
        confusion: row i says how often each label is logged when action i is intended.
    """

    name: str | None
    actions: list[int | float]
    action_names: list[str] | None
    doubt: str | None
    shares: list[float]
    intended_shares: list[float] | None
    skew: Literal["biased noise", "real"] | None
    noise_rate: float | None
    rates: list[float | None]
    anchors: list[int]
    confusion: list[list[float] | None] | None
    overruled_at_xi_1: float


class SuspectEpisode(Record):
    model_config = ConfigDict(serialize_by_alias=True)

    episode: int
    name: str | None
    steps: int
    disagreement: float
    total_reward: float | None = Field(serialization_alias="return")


class SuspectStep(Record):
    episode: int
    name: str | None
    step: int
    action: JsonValue
    likely_action: JsonValue
    action_name: str | None
    likely_action_name: str | None
    probability: float


class Round(Record):
    """A series has no `unaided_share` of episodes, and no `mean_return`."""

    name: str
    episodes: int
    steps: int
    takeovers: int
    per_1000_steps: float
    supervised_share: float
    unaided_share: float | None
    mean_return: float | None


class Place(Values):
    """Those at which many takeovers begin. The steps are the policy's own."""

    share_of_steps: float
    share_of_takeovers: float


class TakeoverFindings(Record):
    count: int
    steps: int
    cloned_with: TakeoverUse
    rounds: list[Round]
    places: list[Place]


class AuditFindings(Rankings):
    """The ranking, best first, and the estimate of the noise.

    Attributes:
        predicted_steps, accuracy: how many steps the clones predicted, and how well.
        noise_rate, confusion: the share of wrong labels, and for up to 64 discrete actions their matrix. Null
            without evidence.
        suspect_episodes, suspect_steps: the worst first, counted from 0.
        disagreement: the share of the labels that differ from the likely action.
    """

    returns: Spread | None
    lengths: Spread
    predicted_steps: int
    accuracy: float
    noise_rate: float | None
    confusion: list[list[float] | None] | None
    dimensions: list[Dimension]
    suspect_episodes: list[SuspectEpisode]
    suspect_steps: list[SuspectStep]
    disagreement: float
    takeovers: TakeoverFindings | None
    warnings: list[str]
    assumptions: list[str]
    config: AuditConfig


class Audited(DemosSummary):
    """What `inspect` says of a demonstration file, with the findings. Its other entries have no type here."""

    model_config = ConfigDict(extra="allow")

    env: str | None
    env_spec: EnvSpec
    min_return: float | None
    max_return: float | None
    audit: AuditFindings
