"""`--weights demonstrator`: learning mostly from the better demonstrators, and the sound episodes."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from peerpl.config.bc import BCConfig
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.offline.outcomes import ranking_returns, tasks_of, within_tasks
from peerpl.offline.pairs import TrainingData
from peerpl.offline.ranking.episodes import CHECKS, Checked, check_episodes
from peerpl.offline.ranking.idling import Idle, idle_steps
from peerpl.offline.ranking.judges import Judges
from peerpl.offline.ranking.matching import LEAST_DEPARTURE, departures
from peerpl.offline.ranking.people import People, rank_people
from peerpl.offline.ranking.returns import badly_played, beyond_the_start, vindicated
from peerpl.offline.takeovers import corrections_in
from peerpl.runtime.compute import computing
from peerpl.runtime.settings import Runtime

WEAK_WEIGHT = 0.02  # not 0, so that weak episodes still teach where no other goes
REASONS = ("worse demonstrator", "low return", "never moves", *CHECKS)


class Ranking(NamedTuple):
    """
    Attributes:
        episodes: the ascending numbers of those that were ranked. The other arrays follow them.
        returns: with every task's mean made the same.
        faults: (REASONS, episodes), whether each holds.
        checked: how far their actions stand out, if there are enough episodes to tell.
        people: the demonstrators, if the file names enough.
        idle: by their numbers, the episodes with idle steps, which count in no judgement.
        is_corrected: whether each has a supervisor's corrections. It is then never weak, nor are they cut.
    """

    episodes: Array
    returns: Array | None
    faults: Array
    checked: Checked | None
    people: People | None
    idle: dict[int, Idle]
    is_corrected: Array

    @property
    def is_weak(self) -> Array:
        return np.asarray(self.faults.any(0))

    @property
    def reasons(self) -> list[str | None]:
        """The first that holds for each. One fault often fails several checks."""
        return [REASONS[own.argmax()] if own.any() else None for own in self.faults.T]

    @property
    def deviations(self) -> Array:
        """The largest for each, or NaN."""
        return (
            np.fmax.reduce(self.checked.deviations) if self.checked else np.full(len(self.episodes), np.nan)
        )

    @property
    def weights(self) -> Array:
        return np.where(self.is_weak, WEAK_WEIGHT, 1.0)

    @property
    def order(self) -> Array:
        """Best first: the corrected, the sound, the weak; then by return and by how little they stand out."""
        returns = np.zeros(len(self.episodes)) if self.returns is None else self.returns
        return np.lexsort([self.deviations, -returns, self.faults[0], self.is_weak, ~self.is_corrected])


def _rank(store: Store, steps: Array, runtime: Runtime) -> Ranking:
    episodes = np.unique(store.episodes_of(steps))
    returns = (
        None
        if store.returns is None
        else within_tasks(ranking_returns(store)[episodes], tasks_of(store)[episodes])
    )
    names = [store.demonstrators[episode] for episode in episodes]
    faults = np.zeros((len(REASONS), len(episodes)), bool)
    is_correction, is_cause = corrections_in(store)
    # One thread, so that every machine and command finds the same. The networks are tiny.
    with computing(runtime.replace(device="cpu", threads=1), store.env):
        idle = idle_steps(store, steps)
        still = [store.starts[episode] + own.steps(store.lengths[episode]) for episode, own in idle.items()]
        is_ignored = np.isin(steps, np.concatenate([steps[:0], *still])) | is_cause[steps]
        judges = Judges(store, episodes, steps[~is_ignored | is_correction[steps]], quiet=runtime.quiet)
        views = (
            [] if returns is None or not any(names) else [returns, beyond_the_start(store, episodes, returns)]
        )
        if people := rank_people(judges, names, views):
            worse = {name for name, is_worse in zip(people.names, people.is_worse, strict=True) if is_worse}
            faults[0] = [name in worse for name in names]
        if returns is not None:
            faults[1] = badly_played(judges, returns, ~faults[0])
        frozen = np.isin(episodes, [episode for episode, own in idle.items() if own.throughout])
        if 0 < frozen.mean() < 0.5:  # or else standing still is the job
            # A person records a robot to move it. A controller may rightly rest all through a calm day.
            faults[2] = frozen & (store.env.teleoperated or departures(judges, ~frozen) > LEAST_DEPARTURE)
        trusted = np.asarray(~faults.any(0))
        if checked := check_episodes(store, judges, episodes, trusted):
            faults[3:] = checked.fails
        if returns is not None:
            suspects = faults[1:].any(0) & ~faults[0]
            faults[:, vindicated(judges, returns, suspects, np.asarray(~faults.any(0)))] = False
    # A rescue is unusual and scores badly, and is just what the policy has yet to learn.
    is_corrected = np.logical_or.reduceat(is_correction, store.starts)[episodes]
    for episode in idle.keys() & episodes[is_corrected].tolist():
        if is_correction[store.starts[episode] + idle[episode].cut(store.lengths[episode])].any():
            del idle[episode]
    return Ranking(episodes, returns, faults & ~is_corrected, checked, people, idle, is_corrected)


_KNOWN: WeakKeyDictionary[Store, tuple[Array, Ranking]] = WeakKeyDictionary()


def ranking_of(store: Store, steps: Array, runtime: Runtime) -> Ranking:
    """Of the episodes of these ascending steps, from nothing but them. No setting or seed changes it."""
    if store not in _KNOWN or not np.array_equal(_KNOWN[store][0], steps):
        _KNOWN[store] = steps, _rank(store, steps, runtime)
    return _KNOWN[store][1]


def better_demonstrators(store: Store, steps: Array, runtime: Runtime) -> list[str]:
    """Those that are not clearly worse than the best, if any are. Otherwise none."""
    if len(set(store.demonstrators) - {None}) < 2:
        return []
    people = ranking_of(store, steps, runtime).people
    if people is None or not people.is_worse.any():
        return []
    return [name for name, is_worse in zip(people.names, people.is_worse, strict=True) if not is_worse]


class BetterDemonstrators:
    """The steps of weak episodes, which `curate` would drop, are seldom drawn."""

    def __init__(self, data: TrainingData) -> None:
        ranking = ranking_of(data.store, data.steps, data.runtime)
        places = ranking.episodes.searchsorted(data.store.episodes_of(data.steps))
        self._weights = ranking.weights.astype(np.float32)[places]

    def weights(self, config: BCConfig) -> Array:
        return self._weights
