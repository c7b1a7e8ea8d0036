"""A shop, and the rule that restocks it. `python shop.py` writes the rule's log, shop.csv."""

import csv
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

ACTIONS, DAYS, MONTHS = ("wait", "order"), 28, 40
_forgetting = np.random.default_rng(0)


class Shop(gymnasium.Env):
    """An order brings 6 items. A sale earns 2, and an item left on the shelf costs 0.1 a day."""

    observation_space = spaces.Dict(stock=spaces.Discrete(31), weekend=spaces.Discrete(2))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.day = self.np_random.integers([10, 7])
        return self.observe(), {}

    def observe(self):
        return {"stock": self.stock, "weekend": int(self.day % 7 > 4)}

    def step(self, action):
        demand = self.np_random.poisson(6 if self.observe()["weekend"] else 2)
        sold = min(demand, stock := min(self.stock + 6 * action, 30))
        self.stock, self.day = stock - sold, self.day + 1
        return self.observe(), 2 * sold - 0.1 * self.stock, False, False, {"missed": demand - sold}


gymnasium.register("Shop-v0", Shop, max_episode_steps=DAYS)


def rule(observation):
    """Orders when stock is low, but forgets to on six days in ten."""
    return int(observation["stock"] < 6 and _forgetting.random() < 0.4)


def rows():
    yield "episode", "stock", "weekend", "action", "reward"
    shop = Shop()
    for month in range(MONTHS):
        seen, _ = shop.reset(seed=month)
        for _ in range(DAYS):
            after, reward, *_ = shop.step(action := rule(seen))
            yield month, seen["stock"], seen["weekend"], ACTIONS[action], round(reward, 1)
            seen = after


if __name__ == "__main__":
    with Path("shop.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows())
