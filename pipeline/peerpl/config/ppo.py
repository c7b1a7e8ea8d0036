"""Settings of PPO and of the weak expert that it trains."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from peerpl.errors import PeerPLError
from peerpl.runtime.env_kwargs import EnvKwargs
from peerpl.runtime.records import (
    BinCount,
    Count,
    Fraction,
    Integer,
    Layers,
    Number,
    Observed,
    Positive,
    Resolved,
    Seed,
    Weight,
    by_kind,
)
from peerpl.runtime.settings import Precision


class PPOSettings(Precision):
    """The defaults are stable-baselines3's for vectors and the paper's for images."""

    schedule_steps: Resolved[Annotated[Integer, Field(ge=0)]] = by_kind(
        "The step at which lr and the clip range have fallen to zero; 0 keeps both constant.",
        vector=0,
        image=10_000_000,
    )
    num_envs: Annotated[Integer, Field(ge=1, le=1024)] = Field(8, description="Parallel environments.")
    rollout_steps: Resolved[Count] = by_kind("Steps per environment in an iteration.", vector=256, image=128)
    batch_size: Resolved[Annotated[Integer, Field(ge=2)]] = by_kind("Minibatch size.", vector=64, image=256)
    epochs: Resolved[Count] = by_kind("Passes over each rollout.", vector=10, image=4)
    lr: Resolved[Positive] = by_kind("Adam's learning rate.", vector=3e-4, image=2.5e-4)
    clip_range: Resolved[Positive] = by_kind("PPO's clip range.", vector=0.2, image=0.1)
    entropy_weight: Resolved[Weight] = by_kind("Weight of the entropy bonus.", vector=0.0, image=0.01)
    value_weight: Weight = Field(0.5, description="Weight of the value loss.")
    gamma: Fraction = Field(0.99, description="Discount.")
    gae_lambda: Fraction = Field(0.95, description="Lambda of the advantage estimate.")
    hidden: Resolved[Layers] = by_kind(
        "Hidden layers, as in 64,64. For images they follow the Nature CNN.", vector=[64, 64], image=[]
    )
    seed: Seed = Field(0, description="Seeds the weights, the environments and the actions.")

    def check_length(self, steps: int | None) -> None:
        if steps and self.schedule_steps and steps > self.schedule_steps:
            raise PeerPLError(
                f"steps ({steps:,}) exceeds schedule_steps ({self.schedule_steps:,}), "
                "where the learning rate reaches zero"
            )


class ExpertConfig(PPOSettings):
    """Settings of `train_expert`."""

    env: str = Field(description="A Gymnasium id, or an Atari game such as Pong or ALE/Pong-v5.")
    env_kwargs: EnvKwargs = Field({}, description="Arguments for the environment, as YAML or JSON.")
    steps: Resolved[Count] = by_kind(
        "Stop after this many environment steps, rounded up to whole iterations. "
        "With a target return the default is the schedule's length, or 1,000,000 without one.",
        vector=8192,
        image=1_400_000,
    )
    target_return: Number | None = Field(
        None, description="Stop once the last 20 training episodes average this return."
    )
    keep_every: Count | None = Field(
        None, description="Keep a checkpoint every this many steps, in a folder named after the output."
    )
    bins: BinCount = Field(21, description="Continuous actions: values for each dimension, over its bounds.")

    @model_validator(mode="after")
    def _stops_within_the_schedule(self) -> Self:
        self.check_length(self.steps)
        return self

    def resolved(self, env: Observed) -> Self:
        if self.steps is None:
            schedule = self.value("schedule_steps", env)
            usual = self.value("steps", env)
            longest = schedule or 1_000_000
            steps = longest if self.target_return is not None else min(usual, schedule or usual)
            return self.replace(steps=steps).resolved(env)
        return super().resolved(env)
