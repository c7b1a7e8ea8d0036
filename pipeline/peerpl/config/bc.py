"""Settings of `train-bc`: the method, its weights and its head."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from peerpl.config.clone import CloneSettings, one_of
from peerpl.config.methods import (
    BASELINE,
    CRITICS,
    HEADS,
    HUMAN,
    LOSSES,
    METHODS,
    PEER,
    USUAL_ACTOR_CRITIC,
    WEIGHERS,
)
from peerpl.config.presets import PolicySettings
from peerpl.envs.field_types import field_weights
from peerpl.envs.spaces import BoxSpace, is_mixed
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.objectives.schedules import Xi, XiSchedule
from peerpl.runtime.records import (
    Integer,
    Number,
)

Share = Annotated[Number, Field(gt=0, le=1)]
# The members of one population share these.
_SHARED = ("head", "bins", "hidden", "activation", "standardise", "steps", "batch_size", "lr", "lr_schedule")
_OF_CRITICS = ("value_scale", "target_rate", "lookahead")
_BETA, _PAPERS_XI = 3.0, 0.5
_REFIT_STEPS, _REFIT_LR = 2000, 1e-3
_MOST_MEMBERS, _MOST_STACKED_WEIGHTS = 16, 2**22


def usual_xi(env: EnvSpec, weights: tuple[str, ...] = ()) -> float:
    """Where none is selected. The paper's value is known to help on Atari, and can harm elsewhere."""
    return _PAPERS_XI if env.atari or PEER in weights else 0.0


def _is_one_clone(values: Mapping[str, Any]) -> bool:
    """Whether a run without a xi selects none, as its clones cost too much to try several unasked."""
    is_costly = values.get("preset") == HUMAN or values.get("head") == "flow"
    return is_costly and not values.get("xi_final")


class BCConfig(CloneSettings, XiSchedule):
    """Settings of `train_bc`."""

    method: Annotated[str, one_of(METHODS)] = Field(
        PEER,
        description="peer (PeerBC), bc, gce (generalised cross-entropy), reward-model, actor-critic, "
        "model, or sqil, "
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

    alpha: Annotated[Number, Field(ge=0, le=100)] | None = Field(
        None, description="The pull towards the log's actions, for actor-critic (0.3) and model (0.03)."
    )
    pull_beta: Annotated[Number, Field(ge=0, le=100)] | None = Field(
        None,
        description="How much harder actor-critic is pulled towards the logged actions that its critic rates "
        "above its own; 0 by default.",
    )
    value_scale: Annotated[Number, Field(ge=0.01, le=10_000)] | None = Field(
        None,
        description="Actor-critic scales the rewards so that values are about this large; 3 by default. "
        "Larger values stand out more from the critics' noise, which makes them less pessimistic.",
    )
    target_rate: Share | None = Field(
        None,
        description="How quickly actor-critic's target networks follow; 0.02 by default. Slower is steadier, "
        "and looks less far ahead in as many steps.",
    )
    lookahead: Annotated[Integer, Field(ge=1, le=100)] | None = Field(
        None,
        description="The steps of logged reward that actor-critic adds up before its critics' estimate takes "
        "over; 3 by default. More learn sooner, and with more noise.",
    )

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_method(cls, values: Any) -> Any:
        method = METHODS.get(str(values.get("method"))) if isinstance(values, dict) else None
        usual = dict(method.settings) if method else {}
        if isinstance(values, dict) and "advantage" in str(values.get("weights")):
            usual |= {"beta": _BETA, **CRITICS[0]}
        if isinstance(values, dict) and (_is_one_clone(values) or (method and method.has_pull)):
            usual["xi"] = _PAPERS_XI if PEER in str(values.get("weights")) else 0.0
        return (
            {**values, **{name: one for name, one in usual.items() if values.get(name) is None}}
            if usual
            else values
        )

    @model_validator(mode="after")
    def _belongs_to_the_method(self) -> Self:
        fixed = METHODS[self.method].settings
        is_weight = PEER in self.weights and METHODS[self.method].has_pull and not self.selects_xi
        if self.method != PEER and not is_weight and (self.xi or self.xi_final):
            raise ValueError(f"xi belongs to the method {PEER}, but the method is {self.method}")
        if (self.q is None) == ("q" in fixed) or (self.loss == "gce" and self.q is None):
            raise ValueError(f"q and its loss belong to the method gce, but the method is {self.method}")
        for name in ("alpha", *USUAL_ACTOR_CRITIC):
            if getattr(self, name) is not None and name not in fixed:
                raise ValueError(f"the method {self.method} takes no {name}")
        own = ("head", "loss", "history", "chunk")
        if other := [name for name in own if fixed.get(name) not in (None, getattr(self, name))]:
            raise ValueError(f"{self.method} has its own {other[0]}, so it takes no --{other[0]}")
        return self

    @model_validator(mode="after")
    def _belongs_to_the_weights(self) -> Self:
        if len(set(self.weights)) < len(self.weights):
            raise ValueError("weights names a weigher twice")
        for name in () if "advantage" in self.weights else ("beta", *CRITICS[0]):
            if getattr(self, name) is not None:
                raise ValueError(f"{name} belongs to --weights advantage")
        takes_ratio = self.method == PEER or METHODS[self.method].has_pull
        if PEER in self.weights and not (takes_ratio and self.xi_schedule == "constant"):
            raise ValueError(
                f"--weights {PEER} takes the method {PEER} or one with --alpha, and one xi for the whole run"
            )
        return self

    @property
    def selects_xi(self) -> bool:
        return self.xi in (None, "auto")

    @property
    def uses_simulator(self) -> bool:
        return "simulator" in METHODS[self.method].needs

    @property
    def may_play(self) -> bool:
        return self.selects_xi or self.uses_simulator

    def for_file(self, env: EnvSpec) -> Self:
        """With the preset, where the file is in a format for teleoperation and nothing says otherwise."""
        is_due = env.teleoperated and self.preset is None and not self.uses_simulator
        return self.replace(preset=HUMAN) if is_due else self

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
        usual = METHODS[self.method].defaults(env)
        if METHODS[self.method].has_own_head and self.head not in (None, usual["head"]):
            raise PeerPLError(
                f"{self.method} trains a {usual['head']} head for these actions, not {self.head}"
            )
        config = self.replace(**{name: value for name, value in usual.items() if getattr(self, name) is None})
        config = config if self.selects_xi else config._with_head(env)
        config = super(BCConfig, config).for_data(env, file_steps)
        is_plain = config.history == config.chunk == 1 and config.encoder in (None, "nature-cnn")
        if self.uses_simulator and not is_plain:
            raise PeerPLError(f"{self.method} takes no history, chunks, cameras or pretrained encoder")
        return config

    def _with_head(self, env: EnvSpec) -> Self:
        is_continuous = isinstance(env.action_space, BoxSpace)
        has_peer = bool(self.xi or self.xi_final) and PEER not in self.weights
        names_a_head = self.head or self.bins or self.loss
        is_joint = is_mixed(env.action_space) or (is_continuous and self.is_human)
        if has_peer and is_joint and not names_a_head:
            # In the loss it would need bins, which choose each dimension without regard to the others.
            return self.replace(weights=(*self.weights, PEER))._with_head(env)
        needs_labels = has_peer or self.bins or not is_continuous
        usual = "labels" if needs_labels else "velocities" if self.is_human else "values"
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

    def plain(self) -> "BCConfig":
        """Plain BC of the same network, for a resolved run."""
        shared = {name: getattr(self, name) for name in CloneSettings.model_fields}
        loss = HEADS[self.head].loss if self.q else self.loss
        return BCConfig(**shared | {"method": BASELINE, "loss": loss})

    def on_trunk(self) -> Self:
        """The short run that takes the layers after the encoder from `plain` BC to this method."""
        return self.replace(
            steps=min(self.steps, _REFIT_STEPS), lr=_REFIT_LR, lr_schedule="cosine", image_shift=0.0
        )

    def population(self, env: EnvSpec, *, on_trunk: bool = False) -> tuple[dict[str, Any], int] | None:
        """What resolved runs must share to train as one, and how many may. None if each needs its own."""
        method = METHODS[self.method]
        if (env.has_images and not on_trunk) or self.is_flow or self.may_play or not method.stacks:
            return None
        if on_trunk:  # each member holds a copy of the encoder
            return self.plain().model_dump(mode="json"), 4 if self.pretrained else _MOST_MEMBERS
        inputs = getattr(env.observation_space, "n", None) or math.prod(env.observation_space.shape)
        weights = field_weights(env.fields) + sum(
            a * b for a, b in zip((self.history * inputs, *self.hidden), (*self.hidden, 1), strict=True)
        )
        shared = self.model_dump(mode="json", include={*_SHARED, *_OF_CRITICS, *PolicySettings.model_fields})
        return shared | {"learner": method.learner}, min(_MOST_MEMBERS, _MOST_STACKED_WEIGHTS // weights or 1)
