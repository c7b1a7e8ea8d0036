"""Settings of PeerRL."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator

from peerpl.config.ppo import PPOSettings
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.objectives.reward_noise import RewardNoise
from peerpl.objectives.schedules import Xi, XiSchedule
from peerpl.runtime.env_kwargs import EnvKwargs
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.records import (
    Count,
    Fraction,
    Integer,
    Layers,
    Observed,
    Positive,
    Resolved,
    Seed,
    normalise_keys,
    unset,
)
from peerpl.runtime.settings import Precision

METRICS_NAME, ACTOR_CRITIC = "metrics.json", "actor-critic"
Algorithm = Literal["q-learning", "phased-vi", "reinforce", "dqn", "dueling-dqn", "ppo", "actor-critic"]

_EXPLORING = {"temperature": 1.0, "epsilon": 0.05, "exploration_share": 0.5, "time_limit": "bootstrap"}
_DQN = {
    **_EXPLORING,
    "steps": 10_000,
    "gamma": 0.99,
    "lr": 1e-3,
    "hidden": (16, 16, 16),
    "batch_size": 32,
    "buffer_size": 50_000,
    "learning_starts": 10,
    "target_rate": 0.01,
    "exploration": "boltzmann",
    "peer_form": "two-step",
}
# The optional settings that each algorithm takes, with its defaults. None leaves the choice to it.
ALGORITHMS: dict[str, dict[str, Any]] = {
    "q-learning": {**_EXPLORING, "steps": 50_000, "gamma": 0.95, "lr": None, "exploration": "epsilon-greedy"},
    "phased-vi": {"steps": 2_000_000, "gamma": 0.95, "phases": 50},
    "reinforce": {"steps": 50_000, "gamma": 0.99, "lr": 3e-3, "hidden": None},
    "dqn": _DQN,
    "dueling-dqn": _DQN,
    "ppo": {"steps": None, "gamma": 0.99, "lr": None, "hidden": None, "batch_size": None, "ppo": None},
    ACTOR_CRITIC: {"steps": 30_000, "lr": 1e-3, "hidden": (128, 128), "batch_size": 256},
}
ALGORITHM_SETTINGS = {name for settings in ALGORITHMS.values() for name in settings}
_SHARED_WITH_PPO = ("gamma", "lr", "hidden", "batch_size", "seed", "precision")
# The members of one population may differ in these, and in nothing else.
_PER_MEMBER = {
    *XiSchedule.model_fields,
    *RewardNoise.model_fields.keys() - {"levels", "bins"},
    *("seed", "seeds", "reward", "inject", "estimate_noise", "vote_cell", "peer_form"),
}


class RLConfig(RewardNoise, XiSchedule, Precision):
    """Settings of `train_rl`. An optional setting that the algorithm does not use is an error."""

    env: str | None = Field(None, description="The environment. By default that of --init or --demos.")
    env_kwargs: EnvKwargs = Field({}, description="Arguments for the environment, as YAML or JSON.")
    algo: Resolved[Algorithm] = unset(
        "By default dqn, or ppo for images, or actor-critic with --init and for continuous actions."
    )
    reward: Literal["true", "noisy", "surrogate", "peer"] | None = Field(
        None,
        description="What the learner is paid. By default true without noise and surrogate with it, "
        "or peer if a setting of the peer term is given.",
    )
    xi: Resolved[Xi] = unset("Weight of the peer term; 0.2 by default.")
    steps: Resolved[Count] = unset(
        "Environment steps for each seed; for phased-vi, calls of the generative model."
    )
    seeds: Annotated[Integer, Field(ge=1, le=1000)] = Field(1, description="How many seeds to train.")
    seed: Seed = Field(0, description="The first of them.")
    inject: bool = Field(
        True, description="Apply the noise (the default), or only describe noise that the environment has."
    )
    estimate_noise: bool = Field(False, description="Surrogate: estimate the matrix by majority vote.")
    vote_cell: Positive = Field(0.25, description="Observations within cells of this width vote together.")
    preset: Literal["table-a2"] | None = Field(
        None, description="As the authors ran Table A2: time limits are terminal, and --noise is --e-plus."
    )
    gamma: Resolved[Fraction] = unset("Discount.")
    lr: Resolved[Positive] = unset("Learning rate. Without one, q-learning's decays.")
    hidden: Resolved[Layers] = unset("Hidden layers, as in 64,64.")
    batch_size: Resolved[Annotated[Integer, Field(ge=1, le=4096)]] = unset("dqn, ppo, actor-critic: batch.")
    peer_form: Literal["target", "one-step", "two-step", "control"] | None = Field(
        None, description="dqn: where the peer term enters. By default two-step."
    )
    buffer_size: Resolved[Count] = unset("dqn: transitions in the replay memory.")
    learning_starts: Resolved[Count] = unset("dqn: steps before the first update.")
    target_rate: Resolved[Annotated[Positive, Field(le=1)]] = unset("dqn: soft target rate.")
    exploration: Literal["boltzmann", "epsilon-greedy"] | None = Field(None, description="dqn, q-learning.")
    temperature: Resolved[Positive] = unset("Of Boltzmann exploration.")
    epsilon: Resolved[Annotated[Fraction, Field(lt=1)]] = unset("Where epsilon ends, from 1.")
    exploration_share: Resolved[Fraction] = unset("Share of the run over which epsilon falls.")
    time_limit: Literal["bootstrap", "terminal"] | None = Field(
        None, description="dqn, q-learning: what a step at the time limit is."
    )
    phases: Resolved[Count] = unset("phased-vi: iterations, which share the steps equally.")
    ppo: dict[str, JsonValue] | None = Field(
        None, description="ppo: other settings of train-expert, as {num_envs: 4}."
    )

    @field_validator("reward", mode="before")
    @classmethod
    def _yaml_reads_true_as_a_boolean(cls, value: object) -> object:
        return "true" if value is True else value

    def algo_for(self, env: EnvSpec, *, has_init: bool) -> str:
        if self.algo or env.has_images or (has_init and self.ppo):
            return self.algo or "ppo"
        return ACTOR_CRITIC if has_init or isinstance(env.action_space, BoxSpace) else "dqn"

    def for_task(self, env: EnvSpec, *, has_init: bool) -> Self:
        """A copy with the algorithm, the preset and the algorithm's defaults filled in."""
        algo = self.algo_for(env, has_init=has_init)
        defaults = dict(ALGORITHMS[algo])
        for name in sorted(ALGORITHM_SETTINGS - defaults.keys()):
            if getattr(self, name) is not None:
                raise PeerPLError(f"{name} is not a setting of {algo}")
        exploration = self.exploration or defaults.get("exploration")
        for name in ("epsilon", "exploration_share") if exploration == "boltzmann" else ("temperature",):
            if getattr(self, name) is not None:
                raise PeerPLError(f"{name} is not a setting of {exploration} exploration; see --exploration")
            defaults.pop(name, None)
        changes: dict[str, Any] = {"algo": algo, "reward": self.paid}
        defaults["xi"] = 0.2
        if algo == "ppo":
            defaults["steps"] = 1_400_000 if env.has_images else 50_000
        if "learning_starts" in defaults:
            defaults["learning_starts"] = min(defaults["learning_starts"], self.steps or defaults["steps"])
        if self.preset:
            if "dqn" not in algo:
                raise PeerPLError(f"the preset {self.preset} is for dqn and dueling-dqn, not {algo}")
            defaults["time_limit"] = "terminal"
            changes.update({} if self.noise is None else {"noise": None, "e_plus": self.noise})
        config = self.replace(**changes, **{k: v for k, v in defaults.items() if getattr(self, k) is None})
        if config.update_form in ("one-step", "two-step") and max(config.xi, config.xi_final or 0) >= 1:
            raise PeerPLError(f"the {config.peer_form} peer loss has no minimum for xi >= 1; lower xi")
        return config

    @property
    def paid(self) -> str:
        """`reward`, or its default. Only the true and the surrogate reward keep what ending is worth."""
        peer_settings = (self.xi, self.xi_final, self.peer_form, self.preset)
        if self.reward is None and (
            self.xi_schedule != "constant" or any(x is not None for x in peer_settings)
        ):
            return "peer"
        return self.reward or ("surrogate" if self.has_noise or self.estimate_noise else "true")

    @property
    def update_form(self) -> str:
        """How DQN steps its optimiser. A peer reward in the target needs no step of its own."""
        form = self.peer_form or "target"
        return form if self.paid == "peer" and form != "target" else "plain"

    def population(self) -> dict[str, Any] | None:
        """What runs must share to be trained as one population; None if the algorithm takes one at a time."""
        if self.algo not in (None, "dqn", "dueling-dqn", "q-learning"):
            return None
        shared = {name: value for name, value in self.with_secrets().items() if name not in _PER_MEMBER}
        form = self.replace(peer_form=self.peer_form or _DQN["peer_form"]).update_form
        return shared if self.algo == "q-learning" else {**shared, "form": form}

    def members(self) -> list[Self]:
        """A config for each seed."""
        return [self.replace(seed=self.seed + offset, seeds=1) for offset in range(self.seeds)]

    def files(self) -> dict[str, OutputKind]:
        """What a run writes: a checkpoint for each seed, and then its metrics."""
        seeds = range(self.seed, self.seed + self.seeds)
        checkpoints: dict[str, OutputKind] = {f"seed-{seed}.safetensors": "checkpoint" for seed in seeds}
        return {**checkpoints, METRICS_NAME: "train-rl metrics"}

    def ppo_settings(self, env: Observed) -> PPOSettings:
        extra = normalise_keys(self.ppo or {})
        if twice := [name for name in _SHARED_WITH_PPO if name in extra]:
            raise PeerPLError(f"give {twice[0]} as a setting of its own, not under ppo")
        settings = PPOSettings(**extra, **{name: getattr(self, name) for name in _SHARED_WITH_PPO})
        settings = settings.resolved(env)
        settings.check_length(self.steps)
        return settings
