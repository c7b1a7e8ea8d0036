"""Settings of a clone's network and its training, which every method and a comparison share."""

import math
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from peerpl.config.methods import HEADS, LOSSES, Values
from peerpl.config.presets import PolicySettings, thorough_defaults
from peerpl.envs.spaces import BoxSpace, is_mixed
from peerpl.envs.spec import EnvSpec
from peerpl.runtime.records import (
    BinCount,
    Count,
    Integer,
    Layers,
    Number,
    Observed,
    Positive,
    Resolved,
    Seed,
    by_kind,
    unset,
)

_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 3, 1500, 20_000
TakeoverUse = Literal["favour", "leave-out", "ignore"]


def one_of(*tables: Iterable[str]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in (known := dict.fromkeys(key for table in tables for key in table)):
            raise ValueError(f"should be one of {', '.join(known)} (got '{name:.40}')")
        return name

    return AfterValidator(check)


class CloneSettings(PolicySettings):
    """The network and its training, whatever the method. The defaults for images are the paper's (D.2)."""

    steps: Resolved[Count] = by_kind(
        "Gradient steps.", vector="3 epochs, within 1,500 to 20,000", image=20_000
    )
    batch_size: Annotated[Integer, Field(ge=1, le=65_536)] = Field(128, description="Samples per step.")
    lr: Resolved[Positive] = by_kind("Adam's learning rate.", vector="0.003 to 0.01, by the data", image=1e-4)
    lr_schedule: Resolved[Literal["cosine", "constant"]] = by_kind(
        "Whether it falls to zero over the run.", vector="cosine", image="constant"
    )
    hidden: Resolved[Layers] = by_kind(
        "Hidden layers, as in 64,64. For images they follow the Nature CNN.", vector="by the data", image=[]
    )
    activation: Resolved[Literal["tanh", "relu", "silu"]] = unset(
        "Of the hidden layers. By default silu for continuous actions, and tanh otherwise."
    )
    head: Resolved[Annotated[str, one_of(HEADS)]] = unset(
        "bins chooses among labels, point gives one continuous action, and flow draws one of the ways that "
        "were shown. By default point (flow with the preset), wherever the actions and the loss allow it.",
    )
    loss: Resolved[Annotated[str, one_of(LOSSES)]] = unset("For a point head, l1 (the default) or squared.")
    bins: BinCount | None = Field(
        None,
        description="Continuous actions: the most values for each dimension (21). Implies --head bins.",
    )
    takeovers: TakeoverUse | None = Field(
        None,
        description="Where the file marks takeovers: favour them as corrections, leave them out of the "
        "labels, or ignore the marks. By default favour, or leave-out in a process that they do not help.",
    )
    standardise: bool = Field(True, description="Scale vector observations by the data's mean and spread.")
    validation: Annotated[Number, Field(ge=0, lt=1)] = Field(
        0.1, description="Share of the steps that is held out, as whole episodes."
    )
    seed: Seed = Field(0, description="Seeds the weights, the split and the batches.")

    @property
    def is_flow(self) -> bool:
        return self.head is not None and HEADS[self.head].targets == "velocities"

    def plain_heads(self, env: EnvSpec) -> list[Values]:
        """BC's own grid. The peer term needs bins, and must not be credited with what they earn alone."""
        is_fixed = self.head or self.loss or self.bins or self.is_human or is_mixed(env.action_space)
        return [{}, {"head": "bins"}] if isinstance(env.action_space, BoxSpace) and not is_fixed else [{}]

    def resolved(self, env: Observed) -> Self:
        """A flow head is large enough for its precision to matter, as a CNN is."""
        config = super().resolved(env)
        return config.replace(precision=self.precision) if self.is_flow else config

    def for_data(self, env: EnvSpec, file_steps: int) -> Self:
        """A copy with the network and its training filled in, for a file of this many steps."""
        is_continuous = isinstance(env.action_space, BoxSpace)
        usual: dict[str, Any] = {"activation": "silu" if is_continuous else "tanh"}
        config = self.with_encoder(env)
        usual["history"] = 2 if self.is_human and not env.has_images else 1
        usual["chunk"] = None if self.is_human and is_continuous else 1
        if self.is_human or self.is_flow or config.encoder not in (None, "nature-cnn"):
            usual |= thorough_defaults(config, file_steps // self.batch_size, is_flow=self.is_flow)
        elif not env.has_images:
            numbers = math.prod(env.observation_space.shape) + math.prod(env.action_space.shape)
            width = 64 if numbers <= 16 else 128 if numbers <= 64 else 256
            usual["hidden"] = (width, width)
            usual["steps"] = min(max(_EPOCHS * file_steps // self.batch_size, _LEAST_STEPS), _MOST_STEPS)
            # Fitting a value takes larger steps than fitting a choice, and wide layers take smaller ones.
            usual["lr"] = (
                (1e-2 if is_continuous else 3e-3) * 64 / max((64, *(self.hidden or usual["hidden"])))
            )
        missing = {name: value for name, value in usual.items() if getattr(self, name) is None}
        return config.replace(**missing).resolved(env)
