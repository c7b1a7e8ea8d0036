"""The vector environments that stable-baselines3 trains in."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from peerpl.envs.actions import ActionCoding, Bins
from peerpl.envs.atari import AtariGames
from peerpl.envs.gym import GymSimulator, masks_of
from peerpl.envs.sb3_spaces import packed, sb3_labels, sb3_observations
from peerpl.envs.spaces import Array
from peerpl.envs.spec import AtariSettings, EnvSpec

Info = dict[str, Any]
VecStep = tuple[Array, Array, Array, list[Info]]


class TrainingEnvs(VecEnv):
    """Appends the true return of each whole episode to `returns`, whatever the learner is told."""

    def __init__(self, spec: EnvSpec, coding: ActionCoding, count: int) -> None:
        super().__init__(count, sb3_observations(spec), sb3_labels(coding))
        self.returns: list[float] = []
        self._running = np.zeros(count)

    def reset(self) -> Array:
        self._running[:] = 0
        observations = self._reset(list(self._seeds))
        self._reset_seeds()
        return observations

    def _reset(self, seeds: list[int | None]) -> Array:
        raise NotImplementedError

    def _account(self, rewards: Array, terminated: Array, truncated: Array, final: Any) -> list[Info]:
        self._running += rewards
        infos: list[Info] = [{} for _ in range(self.num_envs)]
        for index in np.flatnonzero(terminated | truncated):
            self.returns.append(float(self._running[index]))
            self._running[index] = 0
            infos[index] = {
                "terminal_observation": final[index],
                "TimeLimit.truncated": not terminated[index],
            }
        return infos

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        if attr_name != "render_mode":
            raise AttributeError(attr_name)
        return [None] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(attr_name)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        raise AttributeError(method_name)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs


class GymEnvs(TrainingEnvs):
    """Gymnasium environments, stepped in turn."""

    def __init__(self, spec: EnvSpec, coding: ActionCoding, count: int) -> None:
        super().__init__(spec, coding, count)
        self._spec, self._coding = spec, coding
        self._simulators = [GymSimulator(spec) for _ in range(count)]

    def _reset(self, seeds: list[int | None]) -> Array:
        starts = [simulator.reset(seed) for simulator, seed in zip(self._simulators, seeds, strict=True)]
        return self._packed(np.array(starts))

    def _packed(self, observations: Array) -> Array:
        return packed(observations, masks_of(self._simulators, self._spec))

    def step_async(self, actions: Array) -> None:
        for simulator, action in zip(self._simulators, self._coding.actions(actions).tolist(), strict=True):
            simulator.send(action)

    def step_wait(self) -> VecStep:
        steps = [simulator.receive() for simulator in self._simulators]
        final, rewards, terminated, truncated = (np.array(column) for column in zip(*steps, strict=True))
        observations, final, ended = final.copy(), self._packed(final), terminated | truncated
        for index in np.flatnonzero(ended):
            observations[index] = self._simulators[index].reset(None)
        return (
            self._packed(observations),
            rewards.astype(np.float32),
            ended,
            self._account(rewards, terminated, truncated, final),
        )

    def close(self) -> None:
        for simulator in self._simulators:
            simulator.close()


class AtariEnvs(TrainingEnvs):
    """Atari as it is trained on: rewards clipped to their sign, and a lost life ends the value estimate."""

    def __init__(self, spec: EnvSpec, settings: AtariSettings, count: int, threads: int) -> None:
        super().__init__(spec, ActionCoding(spec.action_space), count)
        self._games = AtariGames(settings, count=count, threads=threads)

    def _reset(self, seeds: list[int | None]) -> Array:
        return self._games.reset([-1 if seed is None else seed % 2**31 for seed in seeds])

    def step_async(self, actions: Array) -> None:
        self._games.send(actions)

    def step_wait(self) -> VecStep:
        step = self._games.receive()
        infos = self._account(step.rewards, step.terminated, step.truncated, step.final_observations)
        done = step.terminated | step.truncated | step.life_lost
        return step.observations, np.sign(step.rewards).astype(np.float32), done, infos

    def close(self) -> None:
        del self._games


def make_training_envs(spec: EnvSpec, count: int, threads: int, bins: Bins | None = None) -> TrainingEnvs:
    """Environments that take labels for actions."""
    if spec.atari:
        return AtariEnvs(spec, spec.atari, count, threads)
    return GymEnvs(spec, ActionCoding(spec.action_space, bins), count)
