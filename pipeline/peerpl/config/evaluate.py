"""Settings of an evaluation."""

from pydantic import Field

from peerpl.config.play import Episodes, PlaySettings


class EvaluateConfig(PlaySettings):
    """Settings of `evaluate`."""

    episodes: Episodes = Field(20, description="Episodes in each action mode.")
    for_selection: bool = Field(
        False, description="Play starts that no other evaluation meets, to choose among policies on them."
    )
