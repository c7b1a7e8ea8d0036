"""The rewards and returns by which steps and episodes are ranked."""

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.objectives.robust_scale import observation_fences

# A reward far from all others is a glitch, and is clipped, only in so few steps or so small a share of them.
# More are part of the task.
_FEW, _RARE = 2, 2e-4


def tasks_of(store: Store) -> Array:
    """A number for each episode's task, from 0. Those that name none share one."""
    numbers: dict[str | None, int] = {}
    return np.array([numbers.setdefault(task, len(numbers)) for task in store.tasks])


def successes_of(store: Store) -> Array:
    """For each episode 1 or 0, or NaN if the log does not say."""
    return np.array(store.successes, float)


def task_means(values: Array, tasks: Array) -> Array:
    """For each value, the mean of those with the same task."""
    return np.asarray(np.bincount(tasks, values)[tasks] / np.bincount(tasks)[tasks])


def within_tasks(returns: Array, tasks: Array) -> Array:
    """Shifted so that every task has the same mean, and a hard task counts against nobody."""
    return returns - task_means(returns, tasks) + returns.mean() if np.ptp(tasks) else returns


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


def _shortfalls(store: Store, rewards: Array) -> Array:
    """Each reward less its task's highest. A failure also pays for the steps that it left unplayed."""
    tasks, successes = tasks_of(store)[store.episodes_of(np.arange(len(rewards)))], successes_of(store)
    tops = np.full(tasks.max() + 1, -np.inf)
    np.maximum.at(tops, tasks, rewards)
    shortfalls, last = rewards - tops[tasks], store.starts + store.lengths - 1
    if (successes == 1).any():  # or else the quickest way to fail would beat a slow success
        unplayed = max(store.env.step_limit or 0, store.lengths.max()) - store.lengths
        shortfalls[last] += (successes == 0) * unplayed * (rewards.min() - tops[tasks[last]])
    return np.asarray(shortfalls)


def ranking_rewards(store: Store) -> Array:
    """As logged, unless they were declared to pay for progress: a sum of that would favour the slow."""
    rewards = _without_glitches(store)
    return _shortfalls(store, rewards) if store.env.progress else rewards


def ranking_returns(store: Store) -> Array:
    """Of a file with rewards."""
    return np.add.reduceat(ranking_rewards(store), store.starts)
