"""The rewards and returns by which steps and episodes are ranked."""

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.objectives.robust_scale import observation_fences

_MOST, _NEAR, _RISE = 0.75, 0.2, 0.2
_FEW, _RARE = 2, 2e-4


def _without_glitches(store: Store) -> Array:
    """A wild reward is clipped if there are very few such. At an episode's last step it is the outcome."""
    is_inner = ~store.is_last(np.arange(len(store.rewards)))
    if not is_inner.any():
        return store.rewards
    fences = observation_fences(store.rewards[is_inner, None])
    is_wild = is_inner & fences.wild(store.rewards)
    if is_wild.sum() > max(_FEW, _RARE * len(is_wild)):
        return store.rewards
    clipped = store.rewards.clip(fences.centre - fences.radius, fences.centre + fences.radius)
    return np.where(is_wild, clipped, store.rewards)


def goal_reward(store: Store, rewards: Array) -> float:
    """The highest reward, if rewards measure progress and episodes end on reaching it. Otherwise 0.

    Only a share, from 0 to 1, may be merely near it: a runner's rewards are highest just before a fall too.
    """
    ended = store.is_terminal
    last, top = rewards[store.starts + store.lengths - 1], float(rewards.max())
    if not (ended.any() and rewards.min() >= 0 and rewards.sum() > 2 * last.sum()):
        return 0.0
    at_goal = last[ended] >= top * (1 - _NEAR if top <= 1 else 1)
    return top if at_goal.mean() >= _MOST and last[ended].mean() - rewards.mean() > _RISE * top else 0.0


def ranking_rewards(store: Store) -> Array:
    """A sum of progress favours the slow, so there each step is paid its shortfall from the goal."""
    rewards = _without_glitches(store)
    return rewards - goal_reward(store, rewards)


def ranking_returns(store: Store) -> Array:
    """Of a file with rewards."""
    return np.add.reduceat(ranking_rewards(store), store.starts)
