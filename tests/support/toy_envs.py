"""A user's own environments, as `--import toy_envs` finds them."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium import spaces


class Match(gymnasium.Env):
    """Pays 1 for the action that is the observation minus 6. Neither space starts at 0."""

    observation_space = spaces.Discrete(3, start=5)
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw(), {}

    def _draw(self):
        self.shown = int(self.np_random.integers(5, 8))
        return self.shown

    def step(self, action):
        assert action in (-1, 0, 1)
        reward = float(action == self.shown - 6)
        return self._draw(), reward, False, False, {}


class Lamp(gymnasium.Env):
    """Channel-last images, always in one array. Pays 1 for the number of the lit channel."""

    observation_space = spaces.Box(0, 255, (40, 44, 3), np.uint8)
    action_space = spaces.Discrete(3)

    def __init__(self):
        self.image = np.zeros((40, 44, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw(), {}

    def _draw(self):
        self.lit = int(self.np_random.integers(3))
        self.image[:] = 255 * (np.arange(3) == self.lit)
        return self.image

    def step(self, action):
        reward = float(action == self.lit)
        return self._draw(), reward, False, False, {}


class Faulty(gymnasium.Env):
    """Goes wrong in the way that `fault` names."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, fault=None):
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        if self.fault == "raise":
            raise ZeroDivisionError("a bug in step")
        if self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "print":
            print("stepping")
        observation = {"nan": [np.nan, 0], "shape": [0, 0, 0]}.get(self.fault, [0, 0])
        return np.array(observation, np.float32), np.nan if self.fault == "reward" else 1.0, False, False, {}


class Reach(gymnasium.Env):
    """Nested dictionaries in, two continuous actions out. It costs the distance from the goal."""

    observation_space = spaces.Dict(
        goal=spaces.Box(-1, 1, (2,)), arm=spaces.Dict(heat=spaces.Box(900, 1100, (1,), np.float64))
    )
    action_space = spaces.Box(np.float32([-1, 0]), np.float32([1, 4]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw(), {}

    def _draw(self):
        self.goal = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return {"goal": self.goal, "arm": {"heat": self.np_random.uniform(900, 1100, 1)}}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = -float(np.abs(action - (self.goal * [1, 2] + [0, 2])).sum())
        return self._draw(), reward, False, False, {}


class Dials(gymnasium.Env):
    """Two choices of different sizes. Each pays 1 if it is what the observation shows."""

    observation_space = spaces.Box(-1, 2, (2,))
    action_space = spaces.MultiDiscrete([2, 4], start=[0, -1])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._draw(), {}

    def _draw(self):
        self.shown = self.np_random.integers([0, -1], [2, 3])
        return self.shown.astype(np.float32)

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float((action == self.shown).sum())
        return self._draw(), reward, False, False, {}


class Switches(Faulty):
    action_space = spaces.MultiBinary(3)

    def step(self, action):
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), 0.0, False, False, {}


class Guarded(Match):
    """Needs an argument, and that a secret."""

    def __init__(self, api_token, size=1):
        assert api_token == "hunter2"


gymnasium.register("Guarded-v0", Guarded, max_episode_steps=20)
gymnasium.register("Switches-v0", Switches, max_episode_steps=10)
gymnasium.register("Reach-v0", Reach, max_episode_steps=10)
gymnasium.register("Dials-v0", Dials, max_episode_steps=10)
gymnasium.register("Match-v0", Match, max_episode_steps=20)
gymnasium.register("Endless-v0", Match)
gymnasium.register("Lamp-v0", Lamp, max_episode_steps=10)
gymnasium.register("Faulty-v0", Faulty, max_episode_steps=5)
