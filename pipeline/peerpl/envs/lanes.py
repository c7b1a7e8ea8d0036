"""One environment for each member of a population, stepped together. Each starts from its own stream."""

from typing import NamedTuple, Protocol

import gymnasium
import numpy as np
from numpy.random import Generator

from peerpl.envs.gym import GymSimulator, masks_of
from peerpl.envs.simulator import DEFAULT_STEP_CAP
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.runtime.seeds import draw_seed


class LaneStep(NamedTuple):
    observations: Array
    rewards: Array
    terminated: Array
    truncated: Array


class Lanes(Protocol):
    """`step_limit` is for the caller to enforce."""

    step_limit: int

    def reset(self, lane: int, rng: Generator) -> Array: ...

    def step(self, actions: Array) -> LaneStep: ...

    def masks(self) -> Array | None:
        """Each lane's legal actions now, if the environment is masked."""

    def close(self) -> None: ...


class GymLanes:
    def __init__(self, env: EnvSpec, count: int) -> None:
        self._env, self._simulators = env, [GymSimulator(env) for _ in range(count)]
        self._first_action = env.require_discrete().start
        self.step_limit = self._simulators[0].step_limit or DEFAULT_STEP_CAP

    def reset(self, lane: int, rng: Generator) -> Array:
        return self._simulators[lane].reset(draw_seed(rng))

    def step(self, actions: Array) -> LaneStep:
        for simulator, action in zip(self._simulators, (actions + self._first_action).tolist(), strict=True):
            simulator.send(action)
        steps = [simulator.receive() for simulator in self._simulators]
        return LaneStep(*(np.array(column) for column in zip(*steps, strict=True)))

    def masks(self) -> Array | None:
        return masks_of(self._simulators, self._env)

    def close(self) -> None:
        for simulator in self._simulators:
            simulator.close()


class CartPoleLanes:
    """The cart and pole of Barto, Sutton and Anderson (1983) on arrays, with Gymnasium's constants."""

    _GRAVITY, _MASS, _POLE_MASS, _HALF_LENGTH, _FORCE, _SECONDS = 9.8, 1.1, 0.1, 0.5, 10.0, 0.02
    _TRACK, _TILT = 2.4, np.radians(12)

    def __init__(self, count: int, step_limit: int) -> None:
        self.state = np.zeros((count, 4))
        self.step_limit = step_limit

    def reset(self, lane: int, rng: Generator) -> Array:
        self.state[lane] = rng.uniform(-0.05, 0.05, 4)
        start: Array = self.state[lane].astype(np.float32)
        return start

    def step(self, actions: Array) -> LaneStep:
        _, speed, angle, spin = self.state.T
        sin, cos, moment = np.sin(angle), np.cos(angle), self._POLE_MASS * self._HALF_LENGTH
        push = (self._FORCE * (2 * actions - 1) + moment * spin**2 * sin) / self._MASS
        inertia = self._HALF_LENGTH * (4 / 3 - self._POLE_MASS * cos**2 / self._MASS)
        spin_rate = (self._GRAVITY * sin - cos * push) / inertia
        speed_rate = push - moment * spin_rate * cos / self._MASS
        self.state += self._SECONDS * np.stack([speed, speed_rate, spin, spin_rate], axis=1)
        fallen = (np.abs(self.state[:, 0]) > self._TRACK) | (np.abs(self.state[:, 2]) > self._TILT)
        return LaneStep(self.state.astype(np.float32), np.ones(len(fallen)), fallen, np.zeros_like(fallen))

    def masks(self) -> None:
        return None

    def close(self) -> None:
        pass


def make_lanes(env: EnvSpec, count: int) -> Lanes:
    registered = gymnasium.registry[env.name]
    is_cartpole = registered.entry_point == "gymnasium.envs.classic_control.cartpole:CartPoleEnv"
    if is_cartpole and not (
        env.kwargs or env.wrappers or registered.kwargs or registered.additional_wrappers
    ):
        return CartPoleLanes(count, registered.max_episode_steps or DEFAULT_STEP_CAP)
    return GymLanes(env, count)
