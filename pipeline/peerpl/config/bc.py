"""Settings of PeerBC."""

from typing import Annotated

from pydantic import Field

from peerpl.config.base import Count, Integer, Layers, Number, Positive, Seed, by_kind
from peerpl.objectives.schedules import XiSchedule


class BCConfig(XiSchedule):
    """Settings of `train_bc`. The defaults for images are the paper's (D.2)."""

    steps: Count | None = by_kind("Gradient steps.", vector=2500, image=20_000)
    batch_size: Annotated[Integer, Field(ge=1, le=65_536)] = Field(128, description="Samples per step.")
    lr: Positive | None = by_kind("Adam's learning rate.", vector=1e-3, image=1e-4)
    hidden: Layers | None = by_kind(
        "Hidden layers, as in 64,64. For images they follow the Nature CNN.", vector=[64, 64], image=[]
    )
    validation: Annotated[Number, Field(ge=0, lt=1)] = Field(
        0.1, description="Share of the episodes held out for the validation curves."
    )
    seed: Seed = Field(0, description="Seeds the weights, the split and the batches.")
