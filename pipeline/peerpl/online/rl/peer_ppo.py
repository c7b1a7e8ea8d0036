"""PPO on noisy, surrogate or peer rewards: `train-expert`'s PPO, with its environments wrapped."""

from collections.abc import Callable, Sequence
from typing import Any

from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from peerpl.config.rl import RLConfig
from peerpl.envs.sb3_spaces import unpacked
from peerpl.envs.spaces import Array
from peerpl.objectives.rewards import peer_reward
from peerpl.offline.snapshot import State, training_state
from peerpl.online.ppo import PPORun
from peerpl.online.rl.learner import Learner
from peerpl.online.rl.problem import Problem
from peerpl.policies.header import Architecture, architecture_for
from peerpl.policies.networks import Network
from peerpl.rewards.peer_pool import PeerPool
from peerpl.runtime.compute import Compute
from peerpl.runtime.records import given
from peerpl.runtime.seeds import Stream

Payer = Callable[[Array, Array, Array], Array]


class PaidEnvs(VecEnvWrapper):
    """Replaces the rewards of a vector environment by `pay(observations, actions, rewards)`."""

    def __init__(self, venv: VecEnv, pay: Payer) -> None:
        super().__init__(venv)
        self._pay = pay

    def reset(self) -> Any:
        self._observations: Any = self.venv.reset()
        return self._observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        observations, rewards, done, infos = self.venv.step_wait()
        paid = self._pay(self._observations, self._actions, rewards).astype(rewards.dtype)
        self._observations = observations
        return observations, paid, done, infos


class PeerPPO(Learner):
    def __init__(self, problem: Problem, members: Sequence[RLConfig], compute: Compute) -> None:
        super().__init__(problem, members, compute)
        env, init = problem.env, problem.init
        settings = self.config.ppo_settings(env)
        architecture = init.architecture if init else architecture_for(env, settings.hidden)
        self._pool = PeerPool(1, env.pairs)
        self._run = PPORun(env, architecture, settings, compute, lambda envs: PaidEnvs(envs, self._pay))
        if init:
            init.copy_to(self._run.network)
        self.total_steps = self._run.rounded_up(self.total_steps)

    def start(self, saved: dict[str, Any] | None) -> None:
        super().start(saved)
        if saved:
            self._run.restart_at(self.steps)

    def take_demonstrations(self) -> None:
        demos = given(self.problem.transitions)
        pairs = self.problem.env.pair_numbers(demos.observations[None], demos.actions[None])
        self._pool.add(self.demonstrated_rewards(), pairs)

    def _pay(self, rows: Array, actions: Array, rewards: Array) -> Array:
        observations, _ = unpacked(rows, self.problem.env)
        draws = self.draws(Stream.REWARDS, 2, len(rewards))
        paid = self.channel(rewards[None], draws[:, 0], observations[None], actions[None])
        if self.config.reward == "peer":
            peers = self._pool.draw(draws[:, 1])
            self._pool.add(paid, self.problem.env.pair_numbers(observations[None], actions[None]))
            paid = peer_reward(paid, peers, self.xi()[0])
        self.steps += len(rewards)
        finished = self._run.envs.returns
        self.episodes[0] += [(self.steps, true_return) for true_return in finished]
        finished.clear()
        paid_now: Array = paid[0]
        return paid_now

    def advance(self) -> None:
        self._run.collect()
        self._run.update()

    def state(self) -> State:
        return {**training_state(self._run.network, self._run.optimizer), **self._pool.state()}

    def policy(self, member: int) -> tuple[Architecture, Network]:
        return self._run.network.architecture, self._run.network

    def close(self) -> None:
        self._run.close()
