"""The scorer of separate decisions."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from peerpl.config.compare import TrialConfig
from peerpl.demos.splits import spread
from peerpl.demos.tasks import means_by_task
from peerpl.models.tables import actions_of, states_at
from peerpl.offline.learners.reward_model import reward_model
from peerpl.offline.predicting import actions_at
from peerpl.policies.actor import Actor
from peerpl.policies.header import Mode
from peerpl.runtime.seeds import Stream, generator
from peerpl.selection.scorers import Score, Scorer

_MOST_DECISIONS = 4000


class ExpectedReward(Scorer):
    """The mean reward of separate decisions, by a model. Half of the states select, and half are reported."""

    def score(
        self, actors: Sequence[Actor], trials: Sequence[TrialConfig], mode: Mode, *, reported: bool
    ) -> list[Score]:
        store, every = self.setting.data.store, np.arange(self.setting.data.store.reader.steps)
        steps, found = spread(every[int(reported) :: 2], _MOST_DECISIONS), []
        states, tasks = states_at(store, steps).values, [store.tasks[step] for step in steps.tolist()]
        with threadpool_limits(1):
            model = reward_model(store, self.setting.data.steps)
            for actor in actors:
                rng = generator(0, Stream.ACTING) if actor.mode == "sampled" else None
                rewards = model(states, actions_of(store, actions_at(actor, store, steps, rng)).values)
                found.append(Score(float(rewards.mean()), means_by_task(tasks, rewards.tolist())))
        return found
