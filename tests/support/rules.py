"""A user's own controllers, as `rules:NAME` finds them."""

import numpy as np


def match(observation):
    assert type(observation) is int
    return observation - 6


def always_one(_):
    return 1


def reach(observation):
    assert observation["arm"]["heat"].dtype == np.float64
    return observation["goal"] * [1, 2] + [0, 2]


class Counter:
    def reset(self):
        self.steps = 0

    def __call__(self, _):
        self.steps += 1
        return self.steps % 3 - 1


counter = Counter()
