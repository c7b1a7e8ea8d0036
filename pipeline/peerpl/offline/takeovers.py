"""How much each step counts as a label, in a file that marks where a supervisor took over.

Only labels are weighted. Critics and models learn from every step, as takeovers show what other actions do.
"""

from typing import NamedTuple

import numpy as np

from peerpl.config.clone import TakeoverUse
from peerpl.demos.store import Store
from peerpl.demos.takeovers import steps_until, takeovers_in
from peerpl.envs.spaces import Array
from peerpl.evaluation.statistics import paired_interval, reading_of
from peerpl.offline.outcomes import ranking_returns, successes_of, task_means, tasks_of

LEAD_UP = 15  # steps before a takeover that are taken for its cause, as in Sirius
# The policy's unproven steps only fill in where nothing better is known, so they must lose any vote.
_UNPROVEN = 0.02
_MOST_FAVOUR = 20.0  # or a lone takeover in a large file would be half of every batch
_AROUND = 5  # steps on either side of a takeover. Later ones show the policy's own recovery.


def _has_running_rewards(store: Store) -> bool:
    """Whether rewards differ before episodes end. Otherwise a return only tells the outcome."""
    running = np.delete(store.rewards, store.starts + store.lengths - 1)
    return np.unique(running[~np.isnan(running)]).size > 1


def _is_process(store: Store) -> bool:
    """Whether the file is of something that is kept running, rather than of attempts at an outcome."""
    has_outcomes = store.terminated.any() or any(store.successes)
    return store.blocks is not None or (not has_outcomes and _has_running_rewards(store))


def _gains(store: Store, steps: Array) -> list[float]:
    """For each takeover among `steps`, the policy's mean reward just after it less that just before it."""
    starts, ends, episodes = takeovers_in(store)
    edges, rewards = store.file.edges, np.full_like(store.rewards, np.nan)
    rewards[steps] = store.rewards[steps]
    is_inner = (starts - _AROUND >= edges[episodes]) & (ends + _AROUND <= edges[episodes + 1])
    before, after = (
        rewards[first[is_inner, None] + np.arange(_AROUND)].mean(axis=1) for first in (starts - _AROUND, ends)
    )
    return list((after - before)[~np.isnan(after - before)].tolist())


def usual_use(store: Store, steps: Array) -> TakeoverUse:
    """The default, judging by the training `steps`.

    In an attempt, somebody takes over to rescue it. A process is overridden for all sorts of reasons, and
    the overrides are then most of what is known of unusual states: a clone learns to heat a hot room. Without
    them it is at least the controller in service, so they must show that they help.
    """
    if store.interventions is None:
        return "ignore"
    if not _is_process(store) or store.interventions[steps].all():
        return "favour"
    return "favour" if reading_of(paired_interval(_gains(store, steps))) == "gain" else "leave-out"


class Corrections(NamedTuple):
    """For each step of the file, whether it is a supervisor's correction, and whether it led to one."""

    is_correction: Array
    is_cause: Array


def corrections_in(store: Store) -> Corrections:
    """Whatever the `usual_use`, since a user or `compare` may yet favour them."""
    marks = np.zeros(store.reader.steps, bool) if store.interventions is None else store.interventions
    return Corrections(marks, ~marks & (steps_until(store, np.flatnonzero(marks)) <= LEAD_UP))


def _credit(store: Store) -> Array:
    """For each episode, how far its result vouches for the policy's own steps: 1 unless it went badly."""
    successes, credit = successes_of(store), np.ones(len(store.lengths))
    if store.returns is not None and not store.blocks:
        returns = ranking_returns(store)
        means = task_means(returns, tasks_of(store))
        # Running rewards are also low after a hard start, which the clone still has to know.
        credit[(returns < means) & ~np.isclose(returns, means)] = _UNPROVEN * _has_running_rewards(store)
    return np.where(np.isnan(successes), credit, successes)


def takeover_weights(store: Store, use: TakeoverUse, chunk: int = 1) -> Array:
    """A weight for each step of the file, for a clone whose label is the `chunk` actions from that step on.

    `favour` gives corrections at least half of the weight, and the steps that led to them none. Episodes
    without marks are demonstrations. The policy's own steps count like those only where it went on to finish
    well unaided.
    """
    if (marks := store.interventions) is None or use == "ignore":
        return np.ones(store.reader.steps, np.float32)
    until = steps_until(store, np.flatnonzero(marks))
    if use == "leave-out":
        return np.asarray(until >= chunk, np.float32)
    weights = np.repeat(np.where(store.is_marked, _credit(store), 1), store.lengths)
    weights = np.minimum(weights, np.select([until < LEAD_UP + chunk, np.isfinite(until)], [0, _UNPROVEN], 1))
    weights[marks] = np.clip(weights.sum() / max(1, marks.sum()), 1, _MOST_FAVOUR)
    return np.asarray(weights, np.float32)
