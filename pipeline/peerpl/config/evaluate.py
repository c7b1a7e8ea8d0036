"""Settings of an evaluation."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from peerpl.config.play import Episodes, PlaySettings
from peerpl.runtime.records import Observed, Resolved, unset

Score = Literal["sum", "max", "success"]
SCORE_HELP = (
    "What an episode scores: its rewards' sum, the highest of them, or 1 if its info reports success."
)
InfoKeys = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda keys: [keys] if isinstance(keys, str) else keys),
    Field(max_length=50),
]
MEASURE_HELP = (
    "Also report this number from the environment's info; or, where nothing is played, a column of the log "
    "or an expression such as 'power * price'. Repeatable."
)


def deciding_episodes(env: Observed) -> int:
    """An interval knows only of the bad days that occurred, and 20 episodes often miss one in 20."""
    return 100 if env.has_images else 400


class EvaluateConfig(PlaySettings):
    """Settings of `evaluate`."""

    episodes: Resolved[Episodes] = unset(
        "Episodes in each action mode: 20, or with --against 400 (100 on images)."
    )
    mode: Literal["sampled", "greedy", "own"] | None = Field(
        None, description="Play in this action mode only. A policy's own is the one that it is served in."
    )
    score: Score = Field("sum", description=SCORE_HELP)
    measure: InfoKeys = Field((), description=MEASURE_HELP)
    for_selection: bool = Field(
        False, description="Play starts that no other evaluation meets, to choose among policies on them."
    )

    def resolved(self, env: Observed) -> Self:
        return super().resolved(env).replace(episodes=self.episodes or 20)
