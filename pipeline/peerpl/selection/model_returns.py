"""Scoring policies without a simulator, by playing them in learned models."""

from collections.abc import Callable, Sequence

import numpy as np

from peerpl.config.compare import TrialConfig
from peerpl.demos.store import Store
from peerpl.demos.tasks import means_by_task
from peerpl.envs.spaces import Array
from peerpl.offline.dynamics import MEMBERS, Dynamics
from peerpl.offline.outcomes import ranking_returns, ranking_rewards, tasks_of
from peerpl.offline.pairs import TrainingData
from peerpl.policies.actor import Actor, outputs_of
from peerpl.policies.header import Mode
from peerpl.policies.memory import act, blank_memory
from peerpl.policies.networks import Network
from peerpl.policies.stacked import Population
from peerpl.runtime.seeds import Stream, generator
from peerpl.selection.scorers import LEAST, Score, Scorer, Setting

_EPISODES, _LONGEST_HORIZON = 24, 1000
# Standard deviations of the log's returns. Models that put every policy further below them miss something.
_SHORTFALL = 0.25
_OVER = 0.01  # the chance that an episode still runs, below which it counts as ended


def worst_rate(store: Store) -> float:
    """The reward for each step of the file's worst episode, or of having ended, if that can be worse."""
    rate = float((ranking_returns(store) / store.lengths).min())
    return min(rate, 0) if store.is_terminal.any() else rate


def horizon_of(store: Store) -> int:
    """Without a limit, an episode that can end runs until it does, and any other as long as the log's do."""
    limit = store.blocks.size if store.blocks else store.env.step_limit
    usual = _LONGEST_HORIZON if store.is_terminal.any() else round(store.lengths.mean())
    return int(min(limit or usual, _LONGEST_HORIZON))


def returns_within(store: Store, horizon: int) -> Array:
    """The log's, over as many steps as a model plays. One that was cut short might have paid more costs."""
    ages = np.arange(len(store.rewards)) - np.repeat(store.starts, store.lengths)
    returns = np.add.reduceat(ranking_rewards(store) * (ages < horizon), store.starts)
    stretched = returns * horizon / np.minimum(store.lengths, horizon)
    return np.where(store.is_terminal, returns, np.minimum(returns, stretched))


def _acting(actors: Sequence[Actor], seeds: Sequence[int]) -> Callable[[Array, Array | None], Array]:
    """From (actors, episodes, ...) observations and masks to their actions, in each actor's own mode."""
    first = actors[0]
    networks = [one.network for one in actors if isinstance(one.network, Network)]
    if networks[0].architecture.is_stackable and not networks[0].architecture.has_memory:
        population = Population(networks)
        return lambda seen, masks: first.head.as_actions(
            first.head.mode(first.head.restricted(outputs_of(population, seen, first.network.device), masks))
        )
    memories = [blank_memory(actor, _EPISODES) for actor in actors]
    rngs = [
        generator(seed, Stream.ACTING) if actor.mode == "sampled" else None
        for actor, seed in zip(actors, seeds, strict=True)
    ]
    return lambda seen, masks: np.concatenate(
        list(map(act, actors, memories, seen, rngs, [None] * len(actors) if masks is None else masks))
    )


class ModelReturns(Scorer):
    """The mean return from the file's own starts. Where a model loses track, the rest pays the worst rate.

    Half of the models and half of the starts select, and the other halves are reported.
    """

    @staticmethod
    def fit(on: TrainingData) -> dict[str, Array]:
        returns = returns_within(on.store, horizon_of(on.store))
        return {**Dynamics(on).learn(), LEAST: np.array([returns.mean() - _SHORTFALL * returns.std()])}

    def __init__(self, setting: Setting) -> None:
        self._store = store = setting.data.store
        self._dynamics = Dynamics(setting.data)
        self._dynamics.restore(setting.fitted)
        self._horizon = horizon_of(store)
        self._worst = worst_rate(store)
        # In the order of their tasks, so that both halves have each one, even if the tasks took turns.
        self._starts = store.starts[np.argsort(tasks_of(store), kind="stable")]

    def score(
        self, actors: Sequence[Actor], trials: Sequence[TrialConfig], mode: Mode, *, reported: bool
    ) -> list[Score]:
        seeds = [
            (trial.reported if reported and trial.reported else trial.selection).seed for trial in trials
        ]
        rngs = {seed: generator(seed, Stream.EVALUATE if reported else Stream.SELECT) for seed in seeds}
        starts = self._starts[int(reported) % len(self._starts) :: 2]
        drawn = {seed: np.resize(rng.permutation(starts), _EPISODES) for seed, rng in rngs.items()}
        firsts, shape = np.concatenate([drawn[seed] for seed in seeds]), (len(actors), _EPISODES)
        seen, masks = self._store.observations(firsts), self._store.masks_at(firsts)
        members = np.arange(len(seen)) % (MEMBERS // 2) * 2 + reported
        acting, (returns, running) = _acting(actors, seeds), np.zeros((2, len(seen)))
        running += 1
        for left in range(self._horizon, 0, -1):
            drawn = {
                seed: rng.uniform(1e-9, 1, (_EPISODES, self._dynamics.draws)) for seed, rng in rngs.items()
            }
            actions = acting(
                seen.reshape(*shape, *seen.shape[1:]), None if masks is None else masks.reshape(*shape, -1)
            )
            seen, masks, rewards, endings, lost = self._dynamics.step(
                seen, actions, members, np.concatenate([drawn[seed] for seed in seeds])
            )
            returns += running * np.where(lost, left * self._worst, rewards)
            running *= (1 - endings) * ~lost
            running[running < _OVER] = 0
            if not running.any():
                break
        tasks = [
            [self._store.tasks[one] for one in own] for own in self._store.episodes_of(firsts.reshape(shape))
        ]
        return [
            Score(float(own.mean()), means_by_task(met, own.tolist()))
            for own, met in zip(returns.reshape(shape), tasks, strict=True)
        ]
