"""What a comparison judges policies by. A higher score is better."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from peerpl.config.compare import TrialConfig
from peerpl.demos.action_scales import bins_for
from peerpl.demos.splits import Split
from peerpl.demos.store import Store
from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.rollouts import Simulators
from peerpl.evaluation.scoring import returns_of
from peerpl.objectives.agreement import agreement_above_chance
from peerpl.offline.predicting import outputs_at, sample_of
from peerpl.policies.actor import Actor
from peerpl.policies.header import Mode

_BINS = 21  # in which continuous actions agree, whatever the head


class Setting(NamedTuple):
    """What a scorer has to go by. `env` is where episodes are played, if any can be."""

    store: Store
    split: Split
    env: EnvSpec | None
    threads: int


class Scorer:
    """Scores the members of a population, whose trials differ only in their seeds and their methods."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def score(
        self, actors: Sequence[Actor], trials: Sequence[TrialConfig], mode: Mode, *, reported: bool
    ) -> list[float]:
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
    ) -> list[float]:
        plays = [trial.reported if reported and trial.reported else trial.selection for trial in trials]
        seeds = [play.seed for play in plays]
        return list(map(fmean, returns_of(self._simulators[reported], actors, seeds, plays[0], mode)))

    def close(self) -> None:
        for simulators in self._simulators.values():
            simulators.close()


class Agreement(Scorer):
    """How much more often than by chance the greedy action is the held-out one.

    Each reported seed has its own part of the reporting steps, as it has its own starts in a simulator, so
    that intervals over seeds cover the luck of the episodes too.
    """

    def __init__(self, setting: Setting) -> None:
        self._store, store, split = setting.store, setting.store, setting.split
        self._coding = ActionCoding(store.env.action_space, bins_for(store, _BINS))
        self._selection, self._reporting = store.steps_of(split.held_out), store.steps_of(split.reporting)

    def score(
        self, actors: Sequence[Actor], trials: Sequence[TrialConfig], mode: Mode, *, reported: bool
    ) -> list[float]:
        steps = self._reporting if reported else self._selection
        return [
            self._agreement(actor, steps, *trial.part if reported else (0, 1))
            for actor, trial in zip(actors, trials, strict=True)
        ]

    def _agreement(self, actor: Actor, steps: Array, number: int, parts: int) -> float:
        steps, head = sample_of(self._store, steps, actor.head.width), actor.head
        chosen = head.as_actions(head.mode(outputs_at(actor.network, self._store, steps)))
        ours, theirs = (
            self._coding.labels(one).reshape(len(steps), -1) for one in (chosen, self._store.actions[steps])
        )
        part = slice(number * len(steps) // parts, (number + 1) * len(steps) // parts)
        return agreement_above_chance(ours, theirs, part)
