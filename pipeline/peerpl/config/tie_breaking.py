"""Settings of the tie-breaking experiment."""

from typing import Annotated

from pydantic import Field

from peerpl.objectives.schedules import Xi
from peerpl.runtime.records import Integer, Seed, Settings


class TieBreakingConfig(Settings):
    """Settings of `tie_breaking`. Table A1 omits its sample size; two a state reproduce it."""

    samples: Annotated[Integer, Field(ge=1, le=100_000)] = Field(2, description="Rewards seen in each state.")
    xi: Xi = Field(0.1, description="Weight of the peer term.")
    trials: Annotated[Integer, Field(ge=1, le=10**8)] = Field(200_000, description="Repeats of each row.")
    seed: Seed = Field(0, description="Seeds the rewards.")
