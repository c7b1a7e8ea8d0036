"""What a comparison scores policies by. A higher score is better."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from peerpl.config.compare import TrialConfig
from peerpl.demos.action_scales import bins_for
from peerpl.demos.splits import Split
from peerpl.demos.tasks import by_task, means_by_task
from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.rollouts import Simulators
from peerpl.evaluation.scoring import Lengths, outcomes_of
from peerpl.objectives.agreement import agreement_above_chance
from peerpl.offline.demonstrators import better_demonstrators
from peerpl.offline.pairs import TrainingData
from peerpl.offline.predicting import actions_at, sample_of
from peerpl.offline.takeovers import takeover_weights, usual_use
from peerpl.policies.actor import Actor
from peerpl.policies.header import Mode
from peerpl.runtime.seeds import Stream, generator

LEAST = "least"  # among what a scorer has fitted: the score that some policy must reach for it to be trusted
_BINS = 21  # in which continuous actions agree, whatever the head


class Setting(NamedTuple):
    """What a scorer has to go by. `env` is where episodes are played, and `fitted` what its `fit` gave."""

    data: TrainingData
    split: Split
    env: EnvSpec | None
    threads: int
    fitted: dict[str, Array]


class Score(NamedTuple):
    """A mean, the same for each task that was met, and the `episodes` behind it if they were played."""

    mean: float
    by_task: dict[str, float] = {}
    episodes: list[float] = []
    lengths: Lengths = Lengths()


class Scorer:
    """Scores the members of a population, whose trials differ only in their seeds and their methods."""

    @staticmethod
    def fit(data: TrainingData) -> dict[str, Array]:
        """What it learns from the training steps, if its entry says that it does."""
        return {}

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def score(
        self, actors: Sequence[Actor], trials: Sequence[TrialConfig], mode: Mode, *, reported: bool
    ) -> list[Score]:
        """What is `reported` must share no episode with what is not, which selects."""
        raise NotImplementedError

    def close(self) -> None:
        pass


class Returns(Scorer):
    """The mean return of episodes played in lock step."""

    def __init__(self, setting: Setting) -> None:
        assert setting.env is not None
        self._simulators = {
            reported: Simulators(setting.env, setting.threads, for_selection=not reported)
            for reported in (False, True)
        }

    def score(
        self, actors: Sequence[Actor], trials: Sequence[TrialConfig], mode: Mode, *, reported: bool
    ) -> list[Score]:
        plays = [trial.reported if reported and trial.reported else trial.selection for trial in trials]
        seeds = [play.seed for play in plays]
        scores = []
        for played in outcomes_of(self._simulators[reported], actors, seeds, plays[0], mode):
            own, met = [one.total for one in played], [one.task for one in played]
            scores.append(Score(fmean(own), means_by_task(met, own), own, Lengths.of(played)))
        return scores

    def close(self) -> None:
        for simulators in self._simulators.values():
            simulators.close()


class Agreement(Scorer):
    """How much more often than by chance the action, in the mode that is served, is the held-out one.

    Each reported seed has its own part of the reporting steps, as it has its own starts in a simulator, so
    that intervals over seeds cover the luck of the episodes too. Where some demonstrators are clearly better,
    only their episodes count. Where the file marks takeovers, only the steps that plain BC takes as full
    labels count, so it earns nothing to repeat what a supervisor had to correct.
    """

    @staticmethod
    def fit(data: TrainingData) -> dict[str, Array]:
        store, better = data.store, better_demonstrators(data.store, data.steps, data.runtime)
        return {
            "counts": np.array([name in better for name in store.demonstrators]),
            "is_label": takeover_weights(store, data.takeovers or usual_use(store, data.steps)) >= 1,
        }

    def __init__(self, setting: Setting) -> None:
        self._store = store = setting.data.store
        self._coding = ActionCoding(store.env.action_space, bins_for(store, _BINS))
        counts, is_label = setting.fitted["counts"], setting.fitted["is_label"]

        def judged(part: Array) -> Array:
            steps = store.steps_of(part[counts[part]] if counts[part].any() else part)
            return steps[is_label[steps]] if is_label[steps].any() else steps

        self._selection, self._reporting = judged(setting.split.held_out), judged(setting.split.reporting)

    def score(
        self, actors: Sequence[Actor], trials: Sequence[TrialConfig], mode: Mode, *, reported: bool
    ) -> list[Score]:
        steps = self._reporting if reported else self._selection
        return [
            self._agreement(actor, steps, *trial.part if reported else (0, 1))
            for actor, trial in zip(actors, trials, strict=True)
        ]

    def _agreement(self, actor: Actor, steps: Array, number: int, parts: int) -> Score:
        """Over its part of the steps, and over all of each task's, which may be few."""
        steps = sample_of(self._store, steps, actor.head.width)
        rng = generator(0, Stream.ACTING) if actor.mode == "sampled" else None  # the same draws for all
        chosen = actions_at(actor, self._store, steps, rng)
        ours, theirs = (
            self._coding.labels(one).reshape(len(steps), -1) for one in (chosen, self._store.actions[steps])
        )
        first = number * len(steps) // parts
        part = slice(first, max(first + 1, (number + 1) * len(steps) // parts))
        tasks = by_task(map(self._store.tasks.__getitem__, self._store.episodes_of(steps).tolist()))
        return Score(
            agreement_above_chance(ours, theirs, part),
            {task: agreement_above_chance(ours[own], theirs[own]) for task, own in tasks.items()},
        )
