"""Whether a log's past says more than its present, so that a policy may gain from history."""

import numpy as np
from threadpoolctl import threadpool_limits

from peerpl.demos.sampler import window
from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.models.regression import Features, Ridge
from peerpl.models.tables import Encoding, actions_of, states_at

_FEWEST_STEPS, _MOST_STEPS, _MOST_INPUTS, _GROUPS = 200, 6000, 150, 4
_LEAST_GAIN = 0.05  # of the variance of the actions, or of one column's change


def past_tells_more(store: Store) -> bool:
    """Of the action, or of the next state: by the held-out error of a regression with and without it."""
    every = np.arange(len(store.rewards))
    steps = spread(every[(window(store, every, -1, 0)[:, 0] < every) & ~store.is_last(every)], _MOST_STEPS)
    if len(steps) < _FEWEST_STEPS or store.env.state_size > _MOST_INPUTS:
        return False
    encode, taken = Encoding(states_at(store, steps)), actions_of(store, store.actions[steps])
    before, now, after = (encode(states_at(store, steps + ahead).values) for ahead in (-1, 0, 1))
    done, groups = Encoding(taken)(taken.values), np.arange(len(steps)) * _GROUPS // len(steps)
    gains = []
    for known, targets in ((done[:, :0], done), (done, after - now)):
        targets = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-9)
        features = Features(now.shape[1], known.shape[1], now.shape[1], np.random.default_rng(0))
        with threadpool_limits(1):
            without, with_past = (
                Ridge(features(now, known, past), targets, groups, features.linear).errors
                for past in (0 * now, now - before)
            )
        gains.append((without - with_past) / len(steps))
    return bool(max(gains[0].mean(), gains[1].max()) > _LEAST_GAIN)
