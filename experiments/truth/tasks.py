"""Small tasks whose truth is known, since any policy can be played in them at length.

Each works on (lanes, ...) arrays. If it is `inert`, the action changes nothing, although the logger still
chooses it by what it sees. `good` is the best policy known, and `bad` one that the log's range still covers.
"""

import numpy as np
from scipy.special import expit, softmax


class Task:
    episodes, horizon, choices, bounds = 60, 1, 0, (-1, 1)
    has_propensities = is_series = False

    def __init__(self, inert=False):
        self.inert = inert

    def see(self, state):
        return state

    def random(self, seen, rng):
        return (
            rng.integers(self.choices, size=len(seen))
            if self.choices
            else rng.uniform(*self.bounds, len(seen))
        )

    def explore(self, actions, rng, share):
        return np.where(rng.random(len(actions)) < share, self.random(actions, rng), actions)


class Banners(Task):
    """Decisions with propensities: one of four banners, and a click that is rare."""

    episodes, choices, has_propensities = 12_000, 4, True

    def start(self, lanes, rng):
        return np.c_[rng.normal(size=(lanes, 3)), rng.integers(2, size=lanes)]

    def _odds(self, x):
        return np.c_[x[:, 0], -x[:, 0], 1.5 * x[:, 3] - 0.7, np.abs(x[:, 1]) - 0.8]

    def step(self, x, actions, rng):
        own = 0 if self.inert else self._odds(x)[np.arange(len(x)), actions]
        return x, 1.0 * (rng.random(len(x)) < expit(own + 0.6 * x[:, 2] - 2.5)), False

    def chances(self, x, preferred):
        return 0.075 + 0.7 * np.eye(4)[preferred]

    def usual(self, x):
        return np.where(x[:, 2] > 0.5, 3, 2 * (x[:, 0] < 0))

    def good(self, x):
        return self._odds(x).argmax(axis=1)

    def bad(self, x):
        return self._odds(x).argmin(axis=1)


class Triage(Task):
    """Decisions without propensities: the worse a ticket is, the likelier it is to be escalated."""

    episodes, choices = 4000, 3

    def start(self, lanes, rng):
        return np.c_[rng.gamma(2, 0.6, lanes), rng.normal(size=(lanes, 2))]

    def _worth(self, x):
        return np.c_[0 * x[:, 0], 0.8 * x[:, 1], 0.9 * x[:, 0] - 1.2 - 0.4 * x[:, 1]]

    def step(self, x, actions, rng):
        own = 0 if self.inert else self._worth(x)[np.arange(len(x)), actions]
        return x, own - x[:, 0] ** 1.5 + np.sin(2 * x[:, 2]) + rng.normal(size=len(x)), False

    def chances(self, x, preferred):
        return softmax(1.3 * np.eye(3)[preferred] + np.outer(np.minimum(x[:, 0], 2), [-0.4, 0, 0.4]), axis=1)

    def usual(self, x):
        return np.digitize(x[:, 0], [0.8, 1.6])

    def good(self, x):
        return self._worth(x).argmax(axis=1)

    def bad(self, x):
        return self._worth(x).argmin(axis=1)


class Shelf(Task):
    """Short episodes: order 0 to 3 crates a day, for a demand that drifts."""

    episodes, horizon, choices = 300, 12, 4

    def start(self, lanes, rng):
        return np.c_[rng.integers(5, size=lanes), rng.uniform(0.5, 2.5, lanes)]

    def step(self, x, actions, rng):
        actions = rng.integers(4, size=len(x)) if self.inert else actions
        stock = np.minimum(x[:, 0] + actions, 9)
        sold = np.minimum(stock, rng.poisson(x[:, 1]))
        demand = x[:, 1] + 0.2 * (1.5 - x[:, 1]) + rng.normal(0, 0.25, len(x))
        return np.c_[stock - sold, demand.clip(0.1)], 3 * sold - actions - 0.5 * (stock - sold), False

    def logger(self, x, rng, policy):
        return self.explore(policy(x), rng, 0.4)

    def usual(self, x):
        return np.where(x[:, 0] < 4, 3, 1)

    def good(self, x):
        return (x[:, 1] + 0.9 - x[:, 0]).round().clip(0, 3).astype(int)

    def bad(self, x):
        return np.where(x[:, 0] < 7, 3, 2)


class Cruise(Task):
    """Long episodes: hold a speed against drag and hills."""

    episodes, horizon = 50, 200

    def start(self, lanes, rng):
        return rng.normal(size=(lanes, 2)) * [1, 0.4]

    def step(self, x, actions, rng):
        push = -0.2 * x[:, 0] if self.inert else actions
        speed = (
            x[:, 0] + 0.2 * (push - x[:, 1] - 0.1 * x[:, 0] * np.abs(x[:, 0])) + rng.normal(0, 0.05, len(x))
        )
        return (
            np.c_[speed, 0.95 * x[:, 1] + rng.normal(0, 0.12, len(x))],
            -np.abs(speed) - 0.1 * push**2,
            False,
        )

    def logger(self, x, rng, policy):
        return (policy(x) + rng.normal(0, 0.45, len(x))).clip(-1, 1)

    def usual(self, x):
        return (-0.3 * x[:, 0]).clip(-1, 1)

    def good(self, x):
        return (x[:, 1] - 1.2 * x[:, 0]).clip(-1, 1)

    def bad(self, x):
        return (0.6 - 0.3 * x[:, 0]).clip(-1, 1)


class ColdStore(Task):
    """A series with overrides: cool a store by the hour. Its goods' own temperature is not logged."""

    episodes, horizon, bounds, is_series = 1, 9000, (0, 1), True

    def start(self, lanes, rng):
        self._left, self._held = np.zeros((2, lanes))
        return np.tile([0.0, 15, 3, 3, 0], (lanes, 1))

    def see(self, x):
        return np.c_[x[:, 0], 1 + 2 * ((x[:, 0] >= 8) & (x[:, 0] < 20)), x[:, 1], x[:, 2]]

    def step(self, x, actions, rng):
        hour, outside, air, goods, weather = x.T
        power = (0.35 + 0.2 * (air - 3)).clip(0, 1) if self.inert else actions
        air = air + 0.06 * (outside - air) + 0.3 * (goods - air) - 2 * power + rng.normal(0, 0.1, len(x))
        weather, hour = 0.97 * weather + rng.normal(0, 0.5, len(x)), (hour + 1) % 24
        outside = 15 + weather + 3 * np.sin((hour - 9) * np.pi / 12)
        cost = power * self.see(x)[:, 1] + 1.5 * np.maximum(air - 4, 0)
        return np.c_[hour, outside, air, goods + 0.1 * (air - goods), weather], -cost, False

    def logger(self, x, rng, policy):
        starts = (rng.random(len(x)) < 0.05) & (self._left <= 0)
        self._held = np.where(starts, rng.uniform(0, 1, len(x)), self._held)
        self._left = np.where(starts, rng.integers(2, 7, len(x)), self._left - 1)
        return np.where(self._left > 0, self._held, policy(x))

    def usual(self, x):
        return (0.35 + 0.25 * (x[:, 3] - 3.6)).clip(0, 1)

    def good(self, x):
        return (0.03 * x[:, 2] - 0.1 + 0.35 * (x[:, 3] - np.where(x[:, 1] > 1, 3.7, 2.2))).clip(0, 1)

    def bad(self, x):
        return (0.3 + 0.25 * (x[:, 3] - 5)).clip(0, 1)


class Dock(Task):
    """Sparse success: bring a boat to rest at the quay within 40 steps, and do not ram it."""

    episodes, horizon, choices = 200, 40, 3

    def start(self, lanes, rng):
        return np.c_[rng.uniform(-2, -1, lanes), rng.normal(0, 0.03, lanes)]

    def step(self, x, actions, rng):
        actions = self.logger(x, rng, self.usual) if self.inert else actions
        speed = 0.95 * x[:, 1] + 0.03 * (actions - 1) + rng.normal(0, 0.005, len(x))
        arrives = (place := x[:, 0] + speed) > 0
        return np.c_[place, speed], 1.0 * (arrives & (speed < 0.1)), arrives

    def logger(self, x, rng, policy):
        return self.explore(policy(x), rng, 0.5)

    def usual(self, x):
        return 2 * (x[:, 1] < 0.12)

    def good(self, x):
        return 2 * (x[:, 1] < 0.04 - 0.1 * x[:, 0])

    def bad(self, x):
        return 2 * (x[:, 1] < 0.16)


class Dose(Task):
    """Decisions with a number for an action: how much of a chemical suits the water."""

    episodes, bounds = 5000, (0, 3)

    def start(self, lanes, rng):
        return np.c_[rng.lognormal(0, 0.4, lanes), rng.uniform(-1, 1, lanes)]

    def step(self, x, actions, rng):
        off = 0 if self.inert else actions - self.good(x)
        return x, 2 * np.exp(-2 * off**2) - x[:, 0] + rng.normal(0, 0.7, len(x)), False

    def logger(self, x, rng, policy):
        return (policy(x) + rng.normal(0, 0.5, len(x))).clip(*self.bounds)

    def usual(self, x):
        return (0.6 + 0.8 * x[:, 0]).clip(*self.bounds)

    def good(self, x):
        return (1.1 * x[:, 0] + 0.5 * x[:, 1]).clip(*self.bounds)

    def bad(self, x):
        return (1.1 + 0.8 * x[:, 0] - 0.2 * x[:, 1]).clip(*self.bounds)


class Press(Task):
    """Episodes that end in a breakdown: run a press gently or hard, or stop to service it."""

    episodes, horizon, choices = 150, 80, 3

    def start(self, lanes, rng):
        return np.c_[rng.uniform(0, 0.3, lanes), rng.uniform(0.5, 1.5, lanes)]

    def step(self, x, actions, rng):
        actions = self.logger(x, rng, self.usual) if self.inert else actions
        wear = np.where(
            actions == 2, 0.5 * x[:, 0], x[:, 0] + (0.02 + 0.06 * actions) * rng.gamma(4, 0.25, len(x))
        )
        price = (1 + 0.8 * (x[:, 1] - 1) + rng.normal(0, 0.15, len(x))).clip(0.1)
        breaks = rng.random(len(x)) < expit(9 * (x[:, 0] - 1))
        return np.c_[wear, price], np.where(actions == 2, -0.5, (1 + actions) * x[:, 1]), breaks

    def logger(self, x, rng, policy):
        return self.explore(policy(x), rng, 0.25)

    def usual(self, x):
        return np.where(x[:, 0] > 0.8, 2, 1)

    def good(self, x):
        return np.where(x[:, 0] > 0.15 + 0.2 * x[:, 1], 2, 1)

    def bad(self, x):
        return np.ones(len(x), int)


class Fares(Task):
    """Decisions with propensities: one of five fares, for bookings of any size and a seasonal demand."""

    episodes, choices, has_propensities = 8000, 5, True

    def start(self, lanes, rng):
        return np.c_[rng.integers(60, size=lanes), rng.uniform(0, 12, lanes), rng.integers(2, size=lanes)]

    def _sales(self, x):
        willing = (
            2 + 2.5 * np.exp(-x[:, 0] / 12) + np.sin(x[:, 1] * np.pi / 6) + 1.5 * x[:, 2] * (x[:, 0] < 30)
        )
        return expit(1.5 * (willing[:, None] - np.arange(1, 6)))

    def step(self, x, actions, rng):
        actions = np.full(len(x), 2) if self.inert else actions
        is_sold = rng.random(len(x)) < self._sales(x)[np.arange(len(x)), actions]
        return x, is_sold * (1.0 + actions) * rng.geometric(0.6, len(x)), False

    def chances(self, x, preferred):
        return softmax(-0.9 * np.abs(np.arange(5) - preferred[:, None]), axis=1)

    def usual(self, x):
        return np.where(x[:, 0] < 20, 3, 2)

    def good(self, x):
        return (self._sales(x) * np.arange(1, 6)).argmax(axis=1)

    def bad(self, x):
        return np.where(x[:, 0] < 20, 0, 4)


class Pond(Task):
    """Short episodes with a number for an action: how much of a stock of fish to take each season."""

    episodes, horizon, bounds = 250, 20, (0, 0.6)

    def start(self, lanes, rng):
        return np.c_[rng.uniform(0.2, 0.9, lanes), rng.normal(0, 0.5, lanes)]

    def step(self, x, actions, rng):
        share = self.logger(x, rng, self.usual) if self.inert else actions
        left = x[:, 0] * (1 - share)
        stock = (left + 0.6 * left * (1 - left)) * rng.lognormal(0, 0.05, len(x))
        return (
            np.c_[stock, 0.6 * x[:, 1] + rng.normal(0, 0.4, len(x))],
            x[:, 0] * share * np.exp(x[:, 1]),
            False,
        )

    def logger(self, x, rng, policy):
        return (policy(x) + rng.normal(0, 0.13, len(x))).clip(*self.bounds)

    def usual(self, x):
        return np.full(len(x), 0.33)

    def good(self, x):
        return (0.2 + 0.5 * (x[:, 0] - 0.5) + 0.25 * x[:, 1]).clip(*self.bounds)

    def bad(self, x):
        return (0.45 - 0.1 * x[:, 1]).clip(*self.bounds)


TUNED_ON = {"banners": Banners, "triage": Triage, "shelf": Shelf, "cruise": Cruise}
TUNED_ON |= {"cold_store": ColdStore, "dock": Dock, "dose": Dose, "press": Press}
UNSEEN = {"fares": Fares, "pond": Pond}  # which played no part in making the learners or the estimators
