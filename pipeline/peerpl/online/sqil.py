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
from stable_baselines3 import DQN
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork

from peerpl.compat import mend_sqil_buffer
from peerpl.config.bc import BCConfig
from peerpl.config.evaluate import EvaluateConfig
from peerpl.demos.store import Store
from peerpl.demos.transitions import sample_transitions
from peerpl.envs.registry import common_environment
from peerpl.envs.sb3_spaces import packed, sb3_labels, sb3_observations, unpacked
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.envs.vector import TrainingEnvs, make_training_envs
from peerpl.errors import DivergedError, PeerPLError
from peerpl.evaluation.rollouts import Simulators
from peerpl.evaluation.scoring import returns_of
from peerpl.objectives.exploration import EpsilonGreedy
from peerpl.objectives.peer_loss import legal_logits
from peerpl.objectives.sampling import sample
from peerpl.offline.adam import LeanAdam
from peerpl.offline.architectures import architecture_of, header_of
from peerpl.offline.members import Member, with_takeovers
from peerpl.offline.snapshot import Snapshot, State, training_state
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import Checkpoint
from peerpl.policies.header import Architecture, Curve, Header
from peerpl.policies.networks import Network, set_weights, weights_of
from peerpl.runtime.compute import OwnRandomness, computing
from peerpl.runtime.progress import Progress
from peerpl.runtime.seeds import Stream, draw_seed, generator
from peerpl.runtime.settings import Runtime

MAX_MEMORY_BYTES = 4 * 2**30  # for each of the two replay memories
ENVS = 4  # each takes one step for every gradient step
_EPSILON = 0.05
_CURVE_POINTS = 50
_RECENT_EPISODES = 20
_MOST_CHECKPOINTS, _LEAST_CHECKPOINT_STEPS, _SELECTION_EPISODES = 20, 1000, 10
_MEMORY, _MOST_SAVED_BYTES = ("observations", "next_observations", "actions", "dones"), 2**26


class _Values(QNetwork):
    """Our network's actor, read as action values."""

    def __init__(self, network: Network) -> None:
        BasePolicy.__init__(
            self, sb3_observations(network.env), sb3_labels(network.architecture.coding(network.env))
        )
        self.network = network

    def forward(self, obs: Any) -> torch.Tensor:
        seen, masks = unpacked(obs, self.network.env)
        return legal_logits(self.network.forward(seen), masks)


class _MaskedDQN(DQN):
    """SB3's own explores among all the actions."""

    def predict(self, observation: Any, *_: Any, **__: Any) -> tuple[Array, None]:
        with torch.no_grad():
            values = self.q_net(torch.as_tensor(observation, device=self.device)).cpu().numpy()
        chances = EpsilonGreedy(epsilon=self.exploration_rate if self.num_timesteps else 1).probabilities(
            values
        )
        return sample(chances, torch.rand(len(chances), dtype=torch.float64).numpy()), None


class _Policy(DQNPolicy):
    def __init__(self, *arguments: Any, env: EnvSpec, architecture: Architecture, bfloat16: bool) -> None:
        self._env, self._architecture, self._bfloat16 = env, architecture, bfloat16
        adam: dict[str, Any] = {"optimizer_class": LeanAdam, "optimizer_kwargs": {"eps": 1e-8}}
        super().__init__(*arguments, **adam)

    def make_q_net(self) -> QNetwork:
        network = Network(self._env, self._architecture)
        network.encoder.in_bfloat16 = self._bfloat16
        return _Values(network)


def _transitions(store: Store, steps: Array, most: int, env: EnvSpec) -> Transitions:
    """Only a termination stops the value."""
    shown = sample_transitions(store, steps, most)
    infos = np.full(len(shown.labels), {})
    before = packed(shown.observations, shown.masks if env.masked else None)
    after = packed(shown.next_observations, shown.next_masks if env.masked else None)
    return Transitions(before, shown.labels, infos, after, shown.terminated)


class _Best:
    """The network that has played best so far, and of equals the latest. SQIL can collapse late in a run."""

    def __init__(self, network: Network, simulators: Simulators, config: BCConfig) -> None:
        self.network, self.step, self.score = copy.deepcopy(network), 0, -math.inf
        self._trial, self._simulators = copy.deepcopy(network), simulators
        self.network.encoder.in_bfloat16 = self._trial.encoder.in_bfloat16 = False
        self.marks = config.marks(min(_MOST_CHECKPOINTS, max(1, config.steps // _LEAST_CHECKPOINT_STEPS)))
        # Starts of its own, so that it is not flattered where a comparison selects among methods.
        self._seed = draw_seed(generator(config.seed, Stream.SELECT))
        self._play = EvaluateConfig(episodes=_SELECTION_EPISODES, for_selection=True).resolved(network.env)

    def consider(self, network: Network, header: Header) -> None:
        score = 0.0
        if len(self.marks) > 1:
            set_weights(self._trial, weights_of(network))
            actor = Actor.of(Checkpoint(header, self._trial))
            score = fmean(returns_of(self._simulators, [actor], [self._seed], self._play, "greedy")[0])
        if score >= self.score:
            set_weights(self.network, weights_of(network))
            self.step, self.score = header.training.steps, score


def _state(model: DQN, best: _Best) -> State:
    """A replay memory that is too large to save every few seconds starts empty again."""
    state = training_state(model.q_net, cast(LeanAdam, model.policy.optimizer))
    for prefix, network in (("target", model.q_net_target), ("best", best.network)):
        state.update({f"{prefix}:{name}": weight for name, weight in network.named_parameters()})
    memory = {name: getattr(model.replay_buffer, name) for name in _MEMORY}
    return state | memory if sum(one.nbytes for one in memory.values()) <= _MOST_SAVED_BYTES else state


def _restart_at(model: DQN, step: int, seed: int, *, with_memory: bool) -> None:
    """With new episodes: simulators cannot be saved."""
    model.num_timesteps = ENVS * step
    model.set_random_seed(draw_seed(generator(seed, Stream.RESTART, step)))
    if with_memory and (memory := model.replay_buffer):
        memory.pos, memory.full = step % memory.buffer_size, step >= memory.buffer_size


def _new_sqil(store: Store, member: Member, env: EnvSpec, envs: TrainingEnvs, device: torch.device) -> SQIL:
    config, most = member.config, MAX_MEMORY_BYTES // (2 * env.observation_bytes + 32)
    changes = {"activation": "relu", "exploration": EpsilonGreedy(epsilon=_EPSILON)}
    sqil = SQIL(
        venv=envs,
        demonstrations=_transitions(store, member.draws.steps, most, env),
        rl_algo_class=_MaskedDQN if env.masked else DQN,
        policy=_Policy,
        custom_logger=HierarchicalLogger(Logger(None, []), []),
        rl_kwargs={
            "policy_kwargs": {
                "env": env,
                "architecture": architecture_of(store, config).model_copy(update=changes),
                "bfloat16": config.precision == "bf16",
            },
            "learning_rate": config.lr,
            "batch_size": max(2, config.batch_size),
            "buffer_size": min(most, ENVS * config.steps),
            "learning_starts": 0,
            "train_freq": 1,
            "target_update_interval": 1000,
            "exploration_final_eps": _EPSILON,
            "seed": config.seed,
            "device": device,
        },
    )
    sqil.rl_algo.set_logger(Logger(None, []))
    mend_sqil_buffer(sqil.rl_algo.replay_buffer)
    return sqil


def train_sqil(
    store: Store,
    members: Sequence[Member],
    runtime: Runtime,
    folder: Path | None,
    *,
    checkpoints: int = 1,
    env: EnvSpec | None = None,
) -> list[list[Checkpoint]]:
    """As `clone`, for one member, except that it gives only its best checkpoint, however many are asked for.

    It plays in `env`, by default the file's. The true reward serves only to choose that checkpoint.
    """
    member, source = with_takeovers(store, members[0]), str(store.reader.path)
    if env is None and store.env.id is None:
        raise PeerPLError(f"SQIL uses the simulator, and {source} names none; import it again with --env")
    env = common_environment(env.id if env else None, env.kwargs if env else {}, [store.env], source)
    env.require_discrete()
    config, steps = member.config, member.config.steps
    curve: Curve = []
    with (
        computing(runtime, env) as compute,
        OwnRandomness(compute.device),
        closing(make_training_envs(env, ENVS, compute.threads)) as envs,
        closing(Simulators(env, compute.threads, for_selection=True)) as simulators,
    ):
        sqil, first = _new_sqil(store, member, env, envs, compute.device), 0
        model = cast(DQN, sqil.rl_algo)
        network = cast(_Values, model.q_net).network
        state = _state(model, best := _Best(network, simulators, config))
        snapshot = folder and Snapshot(folder, state, runtime.save_every)
        if saved := snapshot and snapshot.restore():
            first, curve, envs.returns = saved["step"], saved["curve"], saved["returns"]
            best.step, best.score = saved["best"]
            _restart_at(model, first, config.seed, with_memory=_MEMORY[0] in state)

        def after_step(step: int) -> None:
            if not math.isfinite(loss := float(model.logger.name_to_value["train/loss"])):
                raise DivergedError.at(step, "the loss is NaN or infinite")
            recent = envs.returns = envs.returns[-_RECENT_EPISODES:]
            if step == steps or step % max(1, steps // _CURVE_POINTS) == 0:
                curve.append({"step": step, "loss": loss, "return": fmean(recent) if recent else None})
                progress.update(step, {"return": curve[-1]["return"]})
            if step in best.marks:
                best.consider(network, header_of(store, network, config, step, []))
            if snapshot and step < steps and snapshot.due():
                snapshot.save(
                    {"step": step, "curve": curve, "returns": recent, "best": [best.step, best.score]}
                )

        def before_step(*_: object) -> bool:
            if (done := model.num_timesteps // ENVS - 1) > first:
                after_step(done)
            return True

        with Progress("sqil", steps, "steps", done=first, quiet=runtime.quiet) as progress:
            sqil.train(
                total_timesteps=ENVS * (steps - first),
                callback=before_step,
                log_interval=None,
                reset_num_timesteps=False,
            )
            after_step(steps)
    header = header_of(store, best.network, config, best.step, []).model_copy(update={"curve": curve})
    return [[Checkpoint(header, best.network)]]
