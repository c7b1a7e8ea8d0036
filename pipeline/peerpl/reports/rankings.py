"""The ranking of demonstrators and episodes, as the audit and `curate` give it."""

from typing import Literal

from pydantic import ConfigDict, Field

from peerpl.runtime.records import Record


class RankedEpisode(Record):
    """An episode's place in the ranking.

    Attributes:
        episode: its number, from 0.
        episode_index: its number in a LeRobot dataset.
        deviation: how far it stands out in its worst check, in standard deviations.
        checks: its error in each, as a multiple of the usual episodes' error.
        reason: why it is weak: worse demonstrator, low return, never moves, jerky actions, unfinished,
            unusual actions, or actions out of step with the motion. Null if it is sound.
        weight: what `--weights demonstrator` gives its steps.
    """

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
    """A demonstrator's place in the ranking.

    Attributes:
        disagreement: the errors of the demonstrators' clones on one another's episodes. Lower is better.
        confidence: that the best demonstrator is better than this one.
        standing: unranked with fewer than 4 episodes, or past the first 64 demonstrators.
        weight: the mean over their episodes.
    """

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
    """What `curate` did. Episodes have their numbers in the source.

    Attributes:
        dropped: worst first.
        episode_indices: for a file from one LeRobot dataset, the `episode_index` of each dropped episode.
    """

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
