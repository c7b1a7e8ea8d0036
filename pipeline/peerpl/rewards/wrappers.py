"""Gymnasium wrappers that bring noisy rewards and peer rewards to any agent."""

from collections.abc import Callable
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from peerpl.errors import PeerPLError
from peerpl.objectives.reward_noise import RewardNoise
from peerpl.objectives.rewards import peer_reward
from peerpl.objectives.sampling import sample
from peerpl.objectives.schedules import XiSchedule
from peerpl.rewards.levels import Levels
from peerpl.rewards.peer_pool import PeerPool
from peerpl.runtime.seeds import Stream, generator

Env = gymnasium.Env[Any, Any]
StepResult = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class _RewardWrapper(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Has a random stream of its own, which `reset(seed=...)` seeds, so the task's stream is untouched."""

    _stream: Stream

    def __init__(self, env: Env, **arguments: Any) -> None:
        RecordConstructorArgs.__init__(self, **arguments)
        gymnasium.Wrapper.__init__(self, env)
        self._rng = np.random.default_rng()
        self._observation: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._rng = generator(seed, self._stream)
        self._observation, info = self.env.reset(seed=seed, options=options)
        return self._observation, info

    def step(self, action: Any) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        changed = self._change(float(reward), action)
        self._observation = observation
        return observation, changed, terminated, truncated, {"true_reward": reward, **info}

    def _change(self, reward: float, action: Any) -> float:
        raise NotImplementedError


class NoisyReward(_RewardWrapper):
    """Confuses reward levels. The environment's own reward is in `info["true_reward"]`.

    Takes `levels`, and optionally `bins`, with one of `noise`, `e_minus` and `e_plus`, `noise_rates` or
    `noise_matrix`, all as in `RLConfig`.
    """

    _stream = Stream.REWARDS

    def __init__(self, env: Env, **settings: Any) -> None:
        super().__init__(env, **settings)
        noise = RewardNoise(**settings)
        if noise.levels is None:
            raise PeerPLError("NoisyReward needs the reward levels, as in levels=(-1, 1)")
        self._levels = Levels.of(noise.levels, noise.bins)
        self._confusion = noise.confusion(len(self._levels))

    def _change(self, reward: float, action: Any) -> float:
        (true,) = self._levels.indices(np.array([reward]))
        return float(self._levels.values[sample(self._confusion[true], self._rng.random(()))])


class PeerReward(_RewardWrapper):
    """Pays r - xi * r', where r' is drawn uniformly over the state-action pairs met so far.

    `xi` is a number, or a function of the number of steps that this wrapper has taken. That count and the
    pool of rewards outlast every `reset`.
    """

    _stream = Stream.PEERS

    def __init__(self, env: Env, xi: float | Callable[[int], float] = 0.2) -> None:
        super().__init__(env, xi=xi)
        self._xi = xi if callable(xi) else XiSchedule(xi=xi).xi
        self._steps = 0
        states, actions = env.observation_space, env.action_space
        self._spaces, pairs = None, None
        if isinstance(states, spaces.Discrete) and isinstance(actions, spaces.Discrete):
            self._spaces, pairs = (states, actions), int(states.n * actions.n)
        self._pool = PeerPool(1, pairs)

    def _change(self, reward: float, action: Any) -> float:
        peer = self._pool.draw(self._rng.random((1, 1))).item()
        pair = None
        if self._spaces:
            states, actions = self._spaces
            pair = np.array([[(self._observation - states.start) * actions.n + int(action) - actions.start]])
        self._pool.add(np.array([[reward]]), pair)
        xi = self._xi(self._steps) if callable(self._xi) else self._xi
        self._steps += 1
        return float(peer_reward(reward, peer, xi))
