"""A task's log, and a policy's true gain over the logger."""

import numpy as np

_STEPS_FOR_TRUTH, _SERIES = 400_000, 2000


def logging(task, policy, explores=True):
    """From observations to the logger's actions, and their chances if those are known."""

    def act(seen, rng):
        if not explores:
            return policy(seen), np.ones(len(seen))
        if not hasattr(task, "chances"):
            return task.logger(seen, rng, policy), None
        chances = task.chances(seen, policy(seen))
        actions = (chances.cumsum(axis=1)[:, :-1] < rng.random((len(seen), 1))).sum(axis=1)
        return actions, chances[np.arange(len(seen)), actions]

    return act


def play(task, act, lanes, horizon, rng):
    """Columns with a row for each step that was taken, by episode."""
    state, is_running, steps = task.start(lanes, rng), np.ones(lanes, bool), []
    for step in range(horizon):
        actions, chances = act(seen := task.see(state), rng)
        state, rewards, ends = task.step(state, actions, rng)
        row = {f"obs_{at}": column for at, column in enumerate(seen.T)}
        row |= {"action": actions, "reward": rewards, "episode": np.arange(lanes)}
        row |= {"terminated": ends | np.full(lanes, horizon == 1)}
        row |= {"truncated": ~row["terminated"] & (step + 1 == horizon > 1)}
        row |= {"propensity": chances} if task.has_propensities and chances is not None else {}
        steps.append({name: column[is_running] for name, column in row.items()})
        is_running = is_running & ~row["terminated"]
    order = np.argsort(np.concatenate([one["episode"] for one in steps]), kind="stable")
    return {name: np.concatenate([one[name] for one in steps])[order] for name in steps[0]}


def log_of(task, act, seed):
    log = play(task, act, task.episodes, task.horizon, np.random.default_rng(seed))
    if task.is_series:
        log = {name: own for name, own in log.items() if name not in ("episode", "terminated", "truncated")}
        log["timestamp"] = 3600.0 * np.arange(task.horizon)
    return log


def playing(policy):
    """A checkpoint, for one call of `play`."""
    state = None

    def act(seen, _):
        nonlocal state
        actions, state = policy.predict(seen, state)
        return actions.ravel(), None

    return act


def value(task, act):
    """For an episode, or for each step of a series."""
    horizon = _SERIES if task.is_series else task.horizon
    rewards = play(task, act, lanes := _STEPS_FOR_TRUTH // horizon, horizon, np.random.default_rng(0))[
        "reward"
    ]
    return rewards.mean() if task.is_series else rewards.sum() / lanes
