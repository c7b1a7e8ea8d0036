"""Tasks that raise on an illegal action. Which actions are legal is random, so no observation shows it."""

import gymnasium
import numpy as np
from gymnasium import spaces

DOORS = 4


def first_open(state, action_masks):
    """The best door is the first open one, counting from the state."""
    state = int(state["state"] if isinstance(state, dict) else state)
    return next(door for door in np.roll(range(DOORS), -state) if action_masks is None or action_masks[door])


class Doors(gymnasium.Env):
    """`told` is how it gives its mask: by method, info or key, or late, which is in info after a step."""

    def __init__(self, told="info"):
        self.told, self.action_space = told, spaces.Discrete(DOORS)
        self.observation_space = spaces.Discrete(DOORS)
        if told == "key":
            parts = {"state": self.observation_space, "action_mask": spaces.MultiBinary(DOORS)}
            self.observation_space = spaces.Dict(parts)
        if told == "method":
            self.action_masks = lambda: self.open

    def _next(self, all_open=False):
        self.state = int(self.np_random.integers(DOORS))
        self.open[:] = all_open | (self.np_random.random(DOORS) < 0.25)  # in place, as some environments do
        self.open[self.np_random.integers(DOORS)] = True
        if self.told == "key":
            return {"state": self.state, "action_mask": self.open.astype(np.int8)}, {}
        return self.state, {} if all_open or self.told == "method" else {"action_mask": self.open}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.open = np.zeros(DOORS, bool)
        return self._next(all_open=self.told == "late")

    def step(self, action):
        if not self.open[action]:
            raise ValueError(f"door {action} is shut")
        reward = float(action == first_open(self.state, self.open))
        observation, info = self._next()
        return observation, reward, False, False, info


class Levers(gymnasium.Env):
    """Two choices at once, with Gymnasium's tuple of masks."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3], start=[0, 1])

    def _next(self):
        self.free = tuple(np.arange(size) != self.np_random.integers(size) for size in (2, 3))
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), {"action_mask": self.free}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._next()

    def step(self, action):
        if not (self.free[0][action[0]] and self.free[1][action[1] - 1]):
            raise ValueError(f"{action} is stuck")
        observation, info = self._next()
        return observation, float(action[1]), False, False, info


class Valves(Levers):
    """Two bits, each with a flag for 0 and one for 1."""

    action_space = spaces.MultiBinary(2)

    def _next(self):
        self.free = np.concatenate([np.arange(2) != self.np_random.integers(3) for _ in range(2)])
        return self.np_random.uniform(-1, 1, 2).astype(np.float32), {"action_mask": self.free}

    def step(self, action):
        if not self.free[np.add([0, 2], action).astype(int)].all():
            raise ValueError(f"{action} is stuck")
        observation, info = self._next()
        return observation, float(action[1]), False, False, info


def taxi_driver(state, action_masks):
    """Picks up and drops off wherever it may, and otherwise takes the first legal move from its state."""
    return next(a for a in (4, 5, *np.roll(range(4), state // 20)) if action_masks[a])


class StrictTaxi(gymnasium.Wrapper):
    def step(self, action):
        if not self.unwrapped.action_mask(self.unwrapped.s)[action]:
            raise ValueError(f"{action} is illegal")
        return super().step(action)


TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
gymnasium.register("Doors-v0", Doors, max_episode_steps=10)
gymnasium.register("Levers-v0", Levers, max_episode_steps=10)
gymnasium.register("Valves-v0", Valves, max_episode_steps=10)
gymnasium.register("StrictTaxi-v0", lambda: StrictTaxi(gymnasium.make(TAXI).unwrapped), max_episode_steps=10)
