"""SQIL (Reddy et al., 2020), as imitation has it: DQN, paid 1 for demonstrated steps and 0 for its own."""

import copy
import math
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np
import torch
from imitation.algorithms.sqil import SQIL
from imitation.data.types import Transitions
from imitation.util.logger import HierarchicalLogger
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork

from peerpl.compat import mend_sqil_buffer
from peerpl.demos.store import Store
from peerpl.demos.transitions import sample_transitions
from peerpl.envs.registry import common_environment
from peerpl.envs.sb3_spaces import sb3_labels, sb3_observations
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.envs.vector import make_training_envs
from peerpl.errors import DivergedError, PeerPLError
from peerpl.objectives.exploration import EpsilonGreedy
from peerpl.offline.adam import LeanAdam
from peerpl.offline.cloning import Member, architecture_of, header_of
from peerpl.policies.checkpoint import Checkpoint
from peerpl.policies.header import Architecture, Curve
from peerpl.policies.networks import Network
from peerpl.runtime.compute import OwnRandomness, computing
from peerpl.runtime.progress import Progress
from peerpl.runtime.settings import Runtime

MAX_MEMORY_BYTES = 4 * 2**30  # for each of the two replay memories
ENVS = 4  # each takes one step for every gradient step
_EPSILON = 0.05
_CURVE_POINTS = 50
_RECENT_EPISODES = 20


class _Values(QNetwork):
    """Our network's actor, read as action values."""

    def __init__(self, network: Network) -> None:
        BasePolicy.__init__(
            self, sb3_observations(network.env), sb3_labels(network.architecture.coding(network.env))
        )
        self.network = network

    def forward(self, obs: Any) -> torch.Tensor:
        return self.network.forward(obs)


class _Policy(DQNPolicy):
    def __init__(self, *arguments: Any, env: EnvSpec, architecture: Architecture, bfloat16: bool) -> None:
        self._env, self._architecture, self._bfloat16 = env, architecture, bfloat16
        adam: dict[str, Any] = {"optimizer_class": LeanAdam, "optimizer_kwargs": {"eps": 1e-8}}
        super().__init__(*arguments, **adam)

    def make_q_net(self) -> QNetwork:
        network = Network(self._env, self._architecture)
        network.encoder.in_bfloat16 = self._bfloat16
        return _Values(network)


def _transitions(store: Store, steps: Array, most: int) -> Transitions:
    """Only a termination stops the value."""
    shown = sample_transitions(store, steps, most)
    infos = np.full(len(shown.labels), {})
    return Transitions(shown.observations, shown.labels, infos, shown.next_observations, shown.terminated)


def train_sqil(
    store: Store,
    members: Sequence[Member],
    runtime: Runtime,
    folder: Path | None,
    *,
    checkpoints: int = 1,
    env: EnvSpec | None = None,
) -> list[list[Checkpoint]]:
    """As `clone`, for one member. It plays in `env`, by default the file's, and never sees the reward."""
    ((config, draws, _),), source = members, str(store.reader.path)
    if env is None and store.env.id is None:
        raise PeerPLError(f"SQIL uses the simulator, and {source} names none; import it again with --env")
    env = common_environment(env.id if env else None, env.kwargs if env else {}, [store.env], source)
    env.require_discrete()
    steps, most = config.steps, MAX_MEMORY_BYTES // (2 * env.observation_bytes + 32)
    changes = {"activation": "relu", "exploration": EpsilonGreedy(epsilon=_EPSILON)}
    architecture, marks = architecture_of(store, config).model_copy(update=changes), config.marks(checkpoints)
    curve: Curve = []
    kept: list[Checkpoint] = []
    with (
        computing(runtime, env) as compute,
        OwnRandomness(compute.device),
        closing(make_training_envs(env, ENVS, compute.threads)) as envs,
        Progress("sqil", steps, "steps", quiet=runtime.quiet) as progress,
    ):
        sqil = SQIL(
            venv=envs,
            demonstrations=_transitions(store, draws.steps, most),
            policy=_Policy,
            custom_logger=HierarchicalLogger(Logger(None, []), []),
            rl_kwargs={
                "policy_kwargs": {
                    "env": env,
                    "architecture": architecture,
                    "bfloat16": config.precision == "bf16",
                },
                "learning_rate": config.lr,
                "batch_size": max(2, config.batch_size),
                "buffer_size": min(most, ENVS * steps),
                "learning_starts": 0,
                "train_freq": 1,
                "target_update_interval": 1000,
                "exploration_final_eps": _EPSILON,
                "seed": config.seed,
                "device": compute.device,
            },
        )
        model = sqil.rl_algo
        model.set_logger(Logger(None, []))
        mend_sqil_buffer(model.replay_buffer)

        def after_step(step: int) -> None:
            if not math.isfinite(loss := float(model.logger.name_to_value["train/loss"])):
                raise DivergedError.at(step, "the loss is NaN or infinite")
            if step == steps or step % max(1, steps // _CURVE_POINTS) == 0:
                recent = envs.returns[-_RECENT_EPISODES:]
                curve.append({"step": step, "loss": loss, "return": fmean(recent) if recent else None})
                progress.update(step, {"return": curve[-1]["return"]})
            if step in marks:
                network = copy.deepcopy(cast(Network, model.q_net.network))  # type: ignore[attr-defined]
                network.encoder.in_bfloat16 = False
                kept.append(Checkpoint(header_of(store, network, config, step, curve), network))

        def before_step(*_: object) -> bool:
            if done := model.num_timesteps // ENVS - 1:
                after_step(done)
            return True

        sqil.train(total_timesteps=ENVS * steps, callback=before_step, log_interval=None)
        after_step(steps)
    return [kept]
