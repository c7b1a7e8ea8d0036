"""Settings of an evaluation."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from peerpl.config.play import Episodes, PlaySettings

Score = Literal["sum", "max", "success"]
SCORE_HELP = (
    "What an episode scores: its rewards' sum, the highest of them, or 1 if its info reports success."
)
InfoKeys = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda keys: [keys] if isinstance(keys, str) else keys),
    Field(max_length=50),
]
MEASURE_HELP = "Also report this number from the environment's info. Repeatable."


class EvaluateConfig(PlaySettings):
    """Settings of `evaluate`."""

    episodes: Episodes = Field(20, description="Episodes in each action mode.")
    mode: Literal["sampled", "greedy", "own"] | None = Field(
        None, description="Play in this action mode only. A policy's own is the one that it is served in."
    )
    score: Score = Field("sum", description=SCORE_HELP)
    measure: InfoKeys = Field((), description=MEASURE_HELP)
    for_selection: bool = Field(
        False, description="Play starts that no other evaluation meets, to choose among policies on them."
    )
