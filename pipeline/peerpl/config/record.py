"""Settings of a recording."""

from pydantic import Field

from peerpl.config.play import Episodes, PlaySettings
from peerpl.objectives.action_noise import ActionNoise


class RecordConfig(ActionNoise, PlaySettings):
    """Settings of `record`."""

    episodes: Episodes = Field(100, description="Episodes to record.")
    greedy: bool | None = Field(
        None, description="Take the most likely action, or sample one. By default, as the policy's mode says."
    )
