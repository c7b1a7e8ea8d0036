"""Settings of an audit."""

from typing import Annotated, Self

from pydantic import Field

from peerpl.envs.spec import EnvSpec
from peerpl.runtime.records import BinCount, Count, Integer, Resolved, Seed, Settings, by_kind

_STEPS_PER_GRADIENT_STEP, _LEAST_STEPS = 12, 100  # about ten epochs


class AuditConfig(Settings):
    """Settings of `audit`."""

    folds: Resolved[Annotated[Integer, Field(ge=2, le=20)]] = by_kind(
        "Audit: parts of the data, each predicted by a clone of the others.", vector=5, image=3
    )
    steps: Resolved[Count] = by_kind(
        "Audit: gradient steps for each clone; fewer for a small file with cameras.", vector=1500, image=3000
    )
    bins: BinCount = Field(7, description="Audit: values for each dimension of a continuous action.")
    suspects: Annotated[Integer, Field(ge=0, le=10_000)] = Field(
        10, description="Audit: how many episodes and steps to list."
    )
    seed: Seed = Field(0, description="Audit: seeds the folds and the clones.")

    def for_data(self, env: EnvSpec, file_steps: int) -> Self:
        """A robot's frames are large and few, and a full run would only memorise them."""
        config = self.resolved(env)
        if self.steps is None and env.cameras:
            enough = max(_LEAST_STEPS, file_steps // _STEPS_PER_GRADIENT_STEP)
            return config.replace(steps=min(config.steps, enough))
        return config
