"""Settings of PeerBC, and of the methods that it is compared with."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from peerpl.envs.spec import EnvSpec
from peerpl.objectives.schedules import Xi, XiSchedule
from peerpl.runtime.records import BinCount, Count, Integer, Layers, Number, Positive, Seed, Settings, by_kind

XIS = (0.5, 0.75, 1.0)  # those that are tried beside 0
Share = Annotated[Number, Field(gt=0, le=1)]


def usual_xi(env: EnvSpec) -> float:
    """Where none is selected. The paper's value is known to help on Atari, and can harm elsewhere."""
    return 0.5 if env.atari else 0.0


class CloneSettings(Settings):
    """The network and its training, whatever the loss. The defaults for images are the paper's (D.2)."""

    steps: Count | None = by_kind("Gradient steps.", vector=2500, image=20_000)
    batch_size: Annotated[Integer, Field(ge=1, le=65_536)] = Field(128, description="Samples per step.")
    lr: Positive | None = by_kind("Adam's learning rate.", vector=1e-3, image=1e-4)
    hidden: Layers | None = by_kind(
        "Hidden layers, as in 64,64. For images they follow the Nature CNN.", vector=[64, 64], image=[]
    )
    bins: BinCount = Field(21, description="Continuous actions: values for each dimension, over its range.")
    standardise: bool = Field(True, description="Scale vector observations by the data's mean and spread.")
    validation: Annotated[Number, Field(ge=0, lt=1)] = Field(
        0.1, description="Share of the steps that is held out, as whole episodes."
    )
    seed: Seed = Field(0, description="Seeds the weights, the split and the batches.")


class BCConfig(CloneSettings, XiSchedule):
    """Settings of `train_bc`."""

    method: Literal["peer", "bc", "gce", "sqil"] = Field(
        "peer",
        description="PeerBC, plain BC, generalised cross-entropy, or SQIL, "
        "which uses the simulator and by default takes 25,000 steps (images: 250,000).",
    )
    xi: Xi | Literal["auto"] | None = Field(  # type: ignore[assignment]
        None,
        description="Weight of the peer term; 0 is plain BC. By default it is selected, except on images, "
        "where that takes auto: Atari has 0.5, and other images 0.",
    )
    q: Share | None = Field(None, description="The exponent of gce; 0.7 by default.")
    top: Share = Field(1.0, description="Learn only from this share of the episodes, the best by return.")

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_method(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("method", "peer") == "peer":
            return values
        usual = {"xi": 0.0, "q": 0.7 if values["method"] == "gce" else None}
        return {**values, **{name: value for name, value in usual.items() if values.get(name) is None}}

    @model_validator(mode="after")
    def _belongs_to_the_method(self) -> Self:
        if self.method != "peer" and (self.xi or self.xi_final):
            raise ValueError(f"xi belongs to the method peer, but the method is {self.method}")
        if self.method != "gce" and self.q is not None:
            raise ValueError(f"q belongs to the method gce, but the method is {self.method}")
        return self

    @property
    def selects_xi(self) -> bool:
        return self.xi in (None, "auto")

    @property
    def may_play(self) -> bool:
        return self.selects_xi or self.method == "sqil"

    def at_xi(self, xi: float) -> Self:
        """With the schedule, unless that would give plain BC a peer term."""
        return (
            self.replace(xi=xi)
            if xi
            else self.replace(xi=0, xi_schedule="constant", xi_final=None, xi_span=None)
        )

    def resolved(self, *, images: bool) -> Self:
        if self.method == "sqil" and self.steps is None:
            return self.replace(steps=250_000 if images else 25_000).resolved(images=images)
        return super().resolved(images=images)
