"""An environment for each kind of space that another library's models treat in a way of their own."""

import copy

import gymnasium
import numpy as np
from gymnasium import spaces

GRID = spaces.Box(0, 255, (7, 7, 3), np.uint8)
VECTOR = spaces.Box(-1, 1, (3,))
OBSERVATIONS = {
    "Vector": VECTOR,
    "Grid": GRID,
    "Choices": spaces.MultiDiscrete([3, 4, 2]),
    "Board": spaces.MultiDiscrete([2] * 1024),
    "Mixed": spaces.Dict(
        [
            ("gear", spaces.Discrete(4)),
            ("it's (x, y)", VECTOR),
            ("dials", spaces.MultiDiscrete([3, 2])),
            ("lights", spaces.MultiBinary(2)),
        ]
    ),
    "Dotted": spaces.Dict({"arm.angle": VECTOR, "gear": spaces.Discrete(3)}),
    "Reserved": spaces.Dict({"type": spaces.Discrete(3), "where": VECTOR}),
    "Maze": spaces.Dict({"direction": spaces.Discrete(4), "image": GRID}),
    "Scalar": spaces.Dict({"speed": spaces.Box(-1, 1, ()), "where": VECTOR}),
    "Clock": spaces.Dict(
        {"gear": spaces.Discrete(3), "time": spaces.Box(1.7e9, 1.7e9 + 100, (1,), np.float64)}
    ),
}


class Sampled(gymnasium.Env):
    """Shows samples of its space, and pays the action's number. It ignores any other argument."""

    action_space = spaces.Discrete(3)

    def __init__(self, name, **_):
        self.observation_space = copy.deepcopy(OBSERVATIONS[name])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action), False, False, {}


for name in OBSERVATIONS:
    gymnasium.register(f"{name}-v0", Sampled, max_episode_steps=20, kwargs={"name": name})
