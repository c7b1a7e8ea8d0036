"""SQIL (Reddy et al., 2020), as imitation has it: DQN, paid 1 for demonstrated steps and 0 for its own."""

import math
from collections.abc import Mapping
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
from peerpl.config.bc import BCConfig
from peerpl.demos.corpus import Corpus
from peerpl.demos.transitions import sample_transitions
from peerpl.envs.registry import common_environment
from peerpl.envs.spec import EnvSpec
from peerpl.envs.vector import make_training_envs
from peerpl.errors import DivergedError, PeerPLError
from peerpl.objectives.exploration import EpsilonGreedy
from peerpl.offline.adam import LeanAdam
from peerpl.offline.cloning import architecture_of
from peerpl.policies.checkpoint import save_checkpoint
from peerpl.policies.header import Architecture, Curve, Header, Training
from peerpl.policies.networks import Network, build_network
from peerpl.runtime.compute import OwnRandomness, computing
from peerpl.runtime.progress import Progress
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime

MAX_MEMORY_BYTES = 4 * 2**30  # for each of the two replay memories
ENVS = 4  # each takes one step for every gradient step
_EPSILON = 0.05
_CURVE_POINTS = 50
_RECENT_EPISODES = 20


class _Values(QNetwork):
    """Our network's actor, read as action values."""

    def __init__(self, network: Network) -> None:
        BasePolicy.__init__(self, network.observation_space, network.action_space)
        self.network = network

    def forward(self, obs: Any) -> torch.Tensor:
        return self.network.logits(obs)


class _Policy(DQNPolicy):
    def __init__(self, *arguments: Any, env: EnvSpec, architecture: Architecture) -> None:
        self._env, self._architecture = env, architecture
        adam: dict[str, Any] = {"optimizer_class": LeanAdam, "optimizer_kwargs": {"eps": 1e-8}}
        super().__init__(*arguments, **adam)

    def make_q_net(self) -> QNetwork:
        return _Values(build_network(self._env, self._architecture, initialise=False))


def _transitions(corpus: Corpus, top: float, most: int) -> Transitions:
    """Only a termination stops the value."""
    episodes = corpus.best_of(np.arange(len(corpus.reader)), top)
    shown = sample_transitions(corpus.reader, episodes, most, images=True)
    infos = np.full(len(shown.labels), {})
    return Transitions(shown.observations, shown.labels, infos, shown.next_observations, shown.terminated)


def train_sqil(
    corpus: Corpus,
    out: Path,
    config: BCConfig,
    runtime: Runtime,
    *,
    env: EnvSpec | None = None,
    keep: Mapping[int, Path] | None = None,
) -> None:
    """As `clone`. It plays in `env`, by default the file's own, and never sees the true reward."""
    source, env = str(corpus.reader.path), env or corpus.env
    if env.id is None:
        raise PeerPLError(f"SQIL uses the simulator, and {source} names none; import it again with --env")
    env = common_environment(env.id, env.kwargs, [corpus.env], source)
    env.require_discrete()
    config = config.resolved(images=env.has_images)
    steps, most = given(config.steps), MAX_MEMORY_BYTES // (2 * env.observation_bytes + 32)
    changes = {"activation": "relu", "exploration": EpsilonGreedy(epsilon=_EPSILON)}
    architecture = architecture_of(corpus, config).model_copy(update=changes)
    curve: Curve = []

    with (
        computing(runtime, images=env.has_images) as compute,
        OwnRandomness(compute.device),
        closing(make_training_envs(env, ENVS, compute.threads)) as envs,
        Progress("sqil", steps, "steps", quiet=runtime.quiet) as progress,
    ):
        sqil = SQIL(
            venv=envs,
            demonstrations=_transitions(corpus, config.top, most),
            policy=_Policy,
            custom_logger=HierarchicalLogger(Logger(None, []), []),
            rl_kwargs={
                "policy_kwargs": {"env": env, "architecture": architecture},
                "learning_rate": given(config.lr),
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

        def save(path: Path, step: int) -> None:
            training = Training(
                stage="train-bc", config=config.model_dump(mode="json"), steps=step, demos=corpus.summary
            )
            header = Header(env=env, architecture=architecture, mode="greedy", training=training, curve=curve)
            save_checkpoint(path, header, cast(Network, model.q_net.network))  # type: ignore[attr-defined]

        def after_step(step: int) -> None:
            if not math.isfinite(loss := float(model.logger.name_to_value["train/loss"])):
                raise DivergedError.at(step, "the loss is NaN or infinite")
            if step == steps or step % max(1, steps // _CURVE_POINTS) == 0:
                recent = envs.returns[-_RECENT_EPISODES:]
                curve.append({"step": step, "loss": loss, "return": fmean(recent) if recent else None})
                progress.update(step, {"return": curve[-1]["return"]})
            if keep and step in keep:
                save(keep[step], step)

        def before_step(*_: object) -> bool:
            if done := model.num_timesteps // ENVS - 1:
                after_step(done)
            return True

        sqil.train(total_timesteps=ENVS * steps, callback=before_step, log_interval=None)
        after_step(steps)
        save(out, steps)
