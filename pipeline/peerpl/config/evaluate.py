"""Settings of an evaluation."""

from typing import Literal

from pydantic import Field

from peerpl.config.play import Episodes, PlaySettings

Score = Literal["sum", "max", "success"]
SCORE_HELP = (
    "What an episode scores: its rewards' sum, the highest of them, or 1 if its info reports success."
)


class EvaluateConfig(PlaySettings):
    """Settings of `evaluate`."""

    episodes: Episodes = Field(20, description="Episodes in each action mode.")
    mode: Literal["sampled", "greedy", "own"] | None = Field(
        None, description="Play in this action mode only. A policy's own is the one that it is served in."
    )
    score: Score = Field("sum", description=SCORE_HELP)
    for_selection: bool = Field(
        False, description="Play starts that no other evaluation meets, to choose among policies on them."
    )
