"""The ranking of demonstrators and episodes, as the audit and `curate` give it."""

from typing import Literal

from pydantic import ConfigDict, Field

from peerpl.runtime.records import Record


class RankedEpisode(Record):
    """docs/audit.md describes each key, as it does those of a demonstrator."""

    model_config = ConfigDict(serialize_by_alias=True)

    episode: int
    name: str | None
    episode_index: int | None
    demonstrator: str | None
    steps: int
    total_reward: float | None = Field(serialization_alias="return")
    deviation: float | None
    checks: dict[str, float]
    reason: str | None
    weight: float


class RankedDemonstrator(Record):
    name: str
    episodes: int
    steps: int
    mean_return: float | None
    disagreement: float | None
    confidence: float | None
    standing: Literal["best", "not clearly worse", "clearly worse", "unranked"]
    weak_episodes: int
    weight: float


class Rankings(Record):
    """Both lists have the best first."""

    ranked_by: Literal["return", "agreement"] | None
    demonstrators: list[RankedDemonstrator]
    episodes: list[RankedEpisode]

    @property
    def tells_episodes_apart(self) -> bool:
        return len({(one.total_reward, one.deviation, one.reason) for one in self.episodes}) > 1


class TrimmedEpisode(Record):
    episode: int
    name: str | None
    episode_index: int | None
    idle_start: int
    idle_end: int


class Curation(Record):
    """What `curate` did. Episodes have their numbers in the source."""

    kind: Literal["curation"] = "curation"
    source_sha256: str
    episodes: int
    steps: int
    kept_episodes: int
    kept_steps: int
    dropped: list[RankedEpisode]
    trimmed: list[TrimmedEpisode]
    episode_indices: list[int] | None
    ranked_by: Literal["return", "agreement"] | None
    demonstrators: list[RankedDemonstrator]
    notes: list[str]
