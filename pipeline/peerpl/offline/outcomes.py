"""The rewards and returns by which steps and episodes are ranked."""

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.offline.endings import terminated_episodes

_MOST, _NEAR, _RISE = 0.75, 0.2, 0.2


def goal_reward(store: Store) -> float:
    """The highest reward, if rewards measure progress and episodes end on reaching it. Otherwise 0.

    Only a share, from 0 to 1, may be merely near it: a runner's rewards are highest just before a fall too.
    """
    rewards, ended = store.rewards, terminated_episodes(store)
    last, top = rewards[store.starts + store.lengths - 1], float(rewards.max())
    if not (ended.any() and rewards.min() >= 0 and rewards.sum() > 2 * last.sum()):
        return 0.0
    at_goal = last[ended] >= top * (1 - _NEAR if top <= 1 else 1)
    return top if at_goal.mean() >= _MOST and last[ended].mean() - rewards.mean() > _RISE * top else 0.0


def ranking_rewards(store: Store) -> Array:
    """A sum of progress favours the slow, so there each step is paid its shortfall from the goal."""
    return store.rewards - goal_reward(store)


def ranking_returns(store: Store) -> Array:
    """Of a file with rewards."""
    return np.add.reduceat(ranking_rewards(store), store.starts)
