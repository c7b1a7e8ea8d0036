"""Settings of policy co-training."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator

from peerpl.config.bc import BCConfig, usual_xi
from peerpl.config.ppo import PPOSettings
from peerpl.envs.spec import EnvSpec
from peerpl.envs.views import ViewMask, coordinates_of, default_masks, hidden_entries
from peerpl.errors import PeerPLError
from peerpl.objectives.schedules import XiSchedule
from peerpl.runtime.env_kwargs import EnvKwargs
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.records import (
    Count,
    Integer,
    Layers,
    Observed,
    Positive,
    Resolved,
    Weight,
    by_kind,
    normalise_keys,
    unset,
)

AGENTS = ("a", "b")
Iteration = Annotated[Integer, Field(ge=0)]
Hidden = Literal["odd", "even"] | Annotated[tuple[Integer | str, ...], Field(max_length=100_000)]
_HIDES = "fields by name, coordinates as 0,2, or odd or even pixel columns"


class CotrainConfig(XiSchedule, PPOSettings):
    """Settings of `cotrain`. PPO's defaults are those of D.2."""

    env: str | None = Field(None, description="The environment. By default that of --init or --demos.")
    env_kwargs: EnvKwargs = Field({}, description="Arguments for the environment, as YAML or JSON.")
    method: Literal["single", "copier", "peer"] = Field(
        "peer", description="single has no exchange, copier is the exchange at xi = 0, and peer is PeerCT."
    )
    steps: Resolved[Count] = by_kind(
        "Environment steps of each agent, rounded up to whole iterations.", vector=76_800, image=2_662_400
    )
    mask_a: Resolved[Hidden] = unset(f"What agent a cannot see: {_HIDES}. By default 0, or odd.")
    mask_b: Resolved[Hidden] = unset("What agent b cannot see. By default 1, or even.")
    exchange_start: Resolved[Iteration] = unset(
        "Iterations before the exchange begins. By default 35 in 75; for images 1000 in 2600.",
    )
    peer_start: Resolved[Iteration] = unset(
        "Iterations before the peer term joins it. By default it starts with the exchange."
    )
    pretrain: dict[str, JsonValue] = Field(
        {}, description="With --demos: settings of train-bc, as {steps: 500}."
    )
    schedule_steps: Resolved[Annotated[Integer, Field(ge=0)]] = unset(
        "The step at which lr and the clip range reach zero; the run's end by default, 0 never.",
    )
    rollout_steps: Resolved[Count] = Field(128, description="Steps per environment in an iteration.")
    batch_size: Resolved[Annotated[Integer, Field(ge=2)]] = Field(256, description="Minibatch size.")
    epochs: Resolved[Count] = Field(4, description="Passes over each rollout.")
    lr: Resolved[Positive] = Field(2.5e-4, description="Adam's learning rate.")
    clip_range: Resolved[Positive] = Field(0.1, description="PPO's clip range.")
    entropy_weight: Resolved[Weight] = Field(0.01, description="Weight of the entropy bonus.")
    hidden: Resolved[Layers] = by_kind(
        "Hidden layers, or those of --init. For images they follow the Nature CNN.",
        vector=[128, 128],
        image=[],
    )

    @field_validator("mask_a", "mask_b", mode="before")
    @classmethod
    def _spelling(cls, value: Any) -> Any:
        if value == "none":
            return ()
        if type(value) is int:
            return (value,)
        if value in (["odd"], ["even"]):
            return value[0]
        if value in (None, "odd", "even"):
            return value
        if isinstance(value, str):
            return tuple(
                int(one) if one.isdecimal() and len(one) < 10 else one
                for one in map(str.strip, value.split(","))
            )
        if not isinstance(value, list | tuple) or not all(
            type(one) is int or isinstance(one, str) for one in value
        ):
            raise ValueError(f"should be {_HIDES} (got {value!r:.40})")
        return value

    @property
    def iterations(self) -> int:
        return -(-self.steps // (self.num_envs * self.rollout_steps))

    def resolved(self, env: Observed) -> Self:
        config = super().resolved(env)
        config.check_length(config.steps)
        usual = round(config.iterations * (1000 / 2600 if env.has_images else 35 / 75))
        exchange = usual if self.exchange_start is None else self.exchange_start
        peer = exchange if self.peer_start is None else self.peer_start
        starts = {
            "single": {},
            "copier": {"exchange": exchange},
            "peer": {"exchange": exchange, "peer": peer},
        }
        for name, start in starts[self.method].items():
            if start >= config.iterations:
                raise PeerPLError(
                    f"{name}_start is {start}, but the run has only {config.iterations} iterations"
                )
        whole = config.iterations * self.num_envs * config.rollout_steps
        schedule = whole if self.schedule_steps is None else self.schedule_steps
        return config.replace(exchange_start=exchange, peer_start=peer, schedule_steps=schedule)

    def masks(self, env: EnvSpec) -> dict[str, ViewMask]:
        """Each agent's, with coordinates in place of names."""
        masks: dict[str, ViewMask] = {}
        for agent, own, usual in zip(AGENTS, (self.mask_a, self.mask_b), default_masks(env), strict=True):
            mask = usual if own is None else own
            try:
                masks[agent] = mask if isinstance(mask, str) else coordinates_of(mask, env)
                hidden_entries(masks[agent], env)
            except PeerPLError as error:
                raise PeerPLError(f"mask_{agent}: {error}") from None
        return masks

    def for_task(self, env: EnvSpec, *, has_demos: bool) -> Self:
        """A copy with the environment, the masks and every default filled in, and checked against `env`."""
        if self.pretrain and not has_demos:
            raise PeerPLError("pretrain needs --demos")
        env.require_discrete()
        masks = {f"mask_{agent}": mask for agent, mask in self.masks(env).items()}
        config = self.replace(env=env.id, env_kwargs=env.kwargs, **masks).resolved(env)
        config.pretraining(config.seed, env)  # fails now if it would fail later
        return config

    def exchange_xi(self, iteration: int) -> float | None:
        """The peer term's weight in an iteration, counting from 0; None if it has no exchange."""
        if self.method == "single" or iteration < self.exchange_start:
            return None
        first = max(self.peer_start, self.exchange_start)
        if self.method == "copier" or iteration < first:
            return 0.0
        return self.xi_at((iteration - first) / max(1, self.iterations - 1 - first))

    def pretraining(self, seed: int, env: EnvSpec) -> BCConfig:
        extra = normalise_keys(self.pretrain)
        if twice := [name for name in ("hidden", "seed") if name in extra]:
            raise PeerPLError(f"give {twice[0]} as a setting of its own, not under pretrain")
        lesson = BCConfig(**{"precision": self.precision, **extra}, hidden=self.hidden, seed=seed)
        if lesson.uses_simulator:
            raise PeerPLError(f"pretrain clones offline, so its method cannot be {lesson.method}")
        if lesson.xi == "auto":
            raise PeerPLError("pretrain selects nothing, so give its xi as a number")
        return lesson.at_xi(usual_xi(env)) if lesson.xi is None else lesson

    def files(self) -> dict[str, OutputKind]:
        checkpoints: dict[str, OutputKind] = {f"{agent}.safetensors": "checkpoint" for agent in AGENTS}
        return {**checkpoints, "metrics.json": "cotrain metrics"}
