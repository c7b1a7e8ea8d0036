"""Settings of a promotion."""

from typing import Literal

from pydantic import Field

from peerpl.config.evaluate import EvaluateConfig
from peerpl.config.play import Episodes
from peerpl.runtime.records import Resolved, unset


class PromoteConfig(EvaluateConfig):
    """Settings of `promote`."""

    episodes: Resolved[Episodes] = unset("Episodes that each policy plays: 400, or 100 on images.")
    mode: Literal["sampled", "greedy", "own"] = Field(
        "own", description="The action mode of both. A policy's own is the one that it is served in."
    )
    accept_estimate: bool = Field(
        False, description="With --demos, a clear gain that is only estimated will do."
    )

    def play(self) -> EvaluateConfig:
        return EvaluateConfig(**{name: getattr(self, name) for name in EvaluateConfig.model_fields})
