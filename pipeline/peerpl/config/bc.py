"""Settings of cloning, whatever the method."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from peerpl.config.methods import CRITICS, HEADS, LOSSES, METHODS, PEER, WEIGHERS
from peerpl.config.presets import PolicySettings, thorough_defaults
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.objectives.schedules import Xi, XiSchedule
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

Share = Annotated[Number, Field(gt=0, le=1)]
# The members of one population share these.
_SHARED = ("head", "bins", "hidden", "activation", "standardise", "steps", "batch_size", "lr", "lr_schedule")
_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 3, 1500, 20_000
_BETA, _PAPERS_XI = 3.0, 0.5
_MOST_MEMBERS, _MOST_STACKED_WEIGHTS = 16, 2**22


def one_of(*tables: Mapping[str, object]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in (known := dict.fromkeys(key for table in tables for key in table)):
            raise ValueError(f"should be one of {', '.join(known)} (got '{name:.40}')")
        return name

    return AfterValidator(check)


def usual_xi(env: EnvSpec, weights: tuple[str, ...] = ()) -> float:
    """Where none is selected. The paper's value is known to help on Atari, and can harm elsewhere."""
    return _PAPERS_XI if env.atari or PEER in weights else 0.0


def _is_one_clone(values: Mapping[str, Any]) -> bool:
    """Whether a run without a xi selects none, as its clones cost too much to try several unasked."""
    is_costly = values.get("preset") == "human" or values.get("head") == "flow"
    return is_costly and not values.get("xi_final")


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
    standardise: bool = Field(True, description="Scale vector observations by the data's mean and spread.")
    validation: Annotated[Number, Field(ge=0, lt=1)] = Field(
        0.1, description="Share of the steps that is held out, as whole episodes."
    )
    seed: Seed = Field(0, description="Seeds the weights, the split and the batches.")

    @property
    def is_flow(self) -> bool:
        return self.head is not None and HEADS[self.head].targets == "velocities"

    def resolved(self, env: Observed) -> Self:
        """A flow head is large enough for its precision to matter, as a CNN is."""
        config = super().resolved(env)
        return config.replace(precision=self.precision) if self.is_flow else config

    def for_data(self, env: EnvSpec, file_steps: int) -> Self:
        """A copy with the network and its training filled in, for a file of this many steps."""
        is_continuous = isinstance(env.action_space, BoxSpace)
        usual: dict[str, Any] = {"activation": "silu" if is_continuous else "tanh"}
        is_human, config = self.preset == "human", self.with_encoder(env)
        usual["history"] = 2 if is_human and not env.has_images else 1
        usual["chunk"] = None if is_human and is_continuous else 1
        if is_human or self.is_flow or config.encoder not in (None, "nature-cnn"):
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


class BCConfig(CloneSettings, XiSchedule):
    """Settings of `train_bc`."""

    method: Annotated[str, one_of(METHODS)] = Field(
        PEER,
        description="peer (PeerBC), bc, gce (generalised cross-entropy), or sqil, "
        "which uses the simulator and by default takes 25,000 steps (images: 250,000).",
    )
    xi: Xi | Literal["auto"] | None = Field(  # type: ignore[assignment]
        None,
        description="Weight of the peer term; 0 is plain BC. By default it is selected, except on images, "
        "where that takes auto: Atari has 0.5, and other images 0.",
    )
    q: Share | None = Field(None, description="The exponent of gce; 0.7 by default.")
    top: Share = Field(1.0, description="Learn only from this share of the episodes, the best by return.")
    weights: tuple[Annotated[str, one_of(WEIGHERS)], ...] = Field(
        (),
        description="What decides how often each step is drawn, in order: advantage (from the rewards), peer "
        "(the peer term as a weight, for any head), demonstrator, or top, which --top implies.",
    )
    beta: Annotated[Number, Field(gt=0, le=100)] | None = Field(
        None, description="How strongly --weights advantage prefers the better steps; 3 by default."
    )
    gamma: Annotated[Number, Field(ge=0, lt=1)] | None = Field(
        None, description="The discount of the advantage's critic; 0.99 by default."
    )
    expectile: Annotated[Number, Field(ge=0.5, lt=1)] | None = Field(
        None,
        description="How much better than the file that critic expects to act, from 0.5; 0.7 by default.",
    )

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_method(cls, values: Any) -> Any:
        method = METHODS.get(str(values.get("method"))) if isinstance(values, dict) else None
        usual = dict(method.settings) if method else {}
        if isinstance(values, dict) and "advantage" in str(values.get("weights")):
            usual |= {"beta": _BETA, **CRITICS[0]}
        if isinstance(values, dict) and _is_one_clone(values):
            usual["xi"] = _PAPERS_XI if PEER in str(values.get("weights")) else 0.0
        return (
            {**values, **{name: one for name, one in usual.items() if values.get(name) is None}}
            if usual
            else values
        )

    @model_validator(mode="after")
    def _belongs_to_the_method(self) -> Self:
        fixed = METHODS[self.method].settings
        if self.method != PEER and (self.xi or self.xi_final):
            raise ValueError(f"xi belongs to the method {PEER}, but the method is {self.method}")
        if (self.q is None) == ("q" in fixed) or (self.loss == "gce" and self.q is None):
            raise ValueError(f"q and its loss belong to the method gce, but the method is {self.method}")
        if other := [name for name in ("head", "loss") if fixed.get(name) not in (None, getattr(self, name))]:
            raise ValueError(f"{self.method} has its own {other[0]}, so it takes no --{other[0]}")
        return self

    @model_validator(mode="after")
    def _belongs_to_the_weights(self) -> Self:
        if len(set(self.weights)) < len(self.weights):
            raise ValueError("weights names a weigher twice")
        for name in () if "advantage" in self.weights else ("beta", *CRITICS[0]):
            if getattr(self, name) is not None:
                raise ValueError(f"{name} belongs to --weights advantage")
        if PEER in self.weights and (self.method != PEER or self.xi_schedule != "constant"):
            raise ValueError(f"--weights {PEER} takes the method {PEER}, and one xi for the whole run")
        return self

    @property
    def selects_xi(self) -> bool:
        return self.xi in (None, "auto")

    @property
    def may_play(self) -> bool:
        return self.selects_xi or "simulator" in METHODS[self.method].needs

    def for_file(self, env: EnvSpec) -> Self:
        """With the preset, where the file is in a format for teleoperation and nothing says otherwise."""
        is_due = env.teleoperated and self.preset is None and "simulator" not in METHODS[self.method].needs
        return self.replace(preset="human") if is_due else self

    def at_xi(self, xi: float) -> Self:
        """With the schedule, unless that would give plain BC a peer term."""
        if xi:
            return self.replace(xi=xi)
        return self.replace(xi=0, xi_schedule="constant", xi_final=None, xi_span=None)

    def xi_at_step(self, step: int) -> float:
        """In the loss. xi applies once, so that is 0 where it is in the weights."""
        return 0.0 if PEER in self.weights else self.xi_at(step / max(1, self.steps - 1))

    def marks(self, count: int) -> list[int]:
        """The steps of up to `count` evenly spaced checkpoints."""
        return sorted({-(-self.steps * number // count) for number in range(1, count + 1)})

    def for_data(self, env: EnvSpec, file_steps: int) -> Self:
        """Also with the head and its loss, once there is a xi."""
        usual = {
            name: image if env.has_images else vector
            for name, (vector, image) in METHODS[self.method].defaults.items()
        }
        config = self.replace(**{name: value for name, value in usual.items() if getattr(self, name) is None})
        config = config if self.selects_xi else config._with_head(env)
        config = super(BCConfig, config).for_data(env, file_steps)
        is_plain = config.history == config.chunk == 1 and config.encoder in (None, "nature-cnn")
        if "simulator" in METHODS[self.method].needs and not is_plain:
            raise PeerPLError(f"{self.method} takes no history, chunks, cameras or pretrained encoder")
        return config

    def _with_head(self, env: EnvSpec) -> Self:
        is_continuous = isinstance(env.action_space, BoxSpace)
        has_peer = bool(self.xi or self.xi_final) and PEER not in self.weights
        if (
            has_peer
            and is_continuous
            and self.preset == "human"
            and not (self.head or self.bins or self.loss)
        ):
            return self.replace(weights=(*self.weights, PEER))._with_head(
                env
            )  # bins would undo the flow head
        needs_labels = has_peer or self.bins or not is_continuous
        usual = "labels" if needs_labels else "velocities" if self.preset == "human" else "values"
        wanted = LOSSES[self.loss].targets if self.loss else usual
        head = self.head or next(name for name, one in HEADS.items() if one.targets == wanted)
        loss, targets = self.loss or HEADS[head].loss, HEADS[head].targets
        if LOSSES[loss].targets != targets:
            raise PeerPLError(f"the head {head} does not take the loss {loss}")
        if targets != "labels" and needs_labels:
            if not is_continuous:
                raise PeerPLError(
                    f"the head {head} and its losses are for continuous actions, not {env.action_space}"
                )
            cause, other = ("xi above 0", f", or --weights {PEER}") if has_peer else ("--bins", "")
            raise PeerPLError(
                f"{cause} needs labels to choose among, which the head {head} lacks; use --head bins{other}"
            )
        if targets == "velocities" and self.hidden == ():
            raise PeerPLError(f"the head {head} needs hidden layers")
        if has_peer and loss != HEADS["bins"].loss:
            raise PeerPLError(f"the loss {loss} has no peer term; give --xi 0")
        return self.replace(
            head=head, loss=loss, bins=(self.bins or 21) if is_continuous and targets == "labels" else None
        )

    def population(self, env: EnvSpec) -> tuple[dict[str, Any], int] | None:
        """What resolved runs must share to train as one, and how many may. None if each needs its own."""
        if env.has_images or self.is_flow or self.may_play:
            return None
        inputs = getattr(env.observation_space, "n", None) or math.prod(env.observation_space.shape)
        weights = sum(
            a * b for a, b in zip((self.history * inputs, *self.hidden), (*self.hidden, 1), strict=True)
        )
        return self.model_dump(mode="json", include={*_SHARED, *PolicySettings.model_fields}), min(
            _MOST_MEMBERS, _MOST_STACKED_WEIGHTS // weights or 1
        )
