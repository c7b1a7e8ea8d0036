"""`model`: a clone that then practises in learned models of the log, which never judge it.

Each round plays every start twice, once with a slow drift added to the actions and once with its opposite.
The two meet the same model and the same luck, so their difference shows which way each action should move.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits
from torch import Tensor

from peerpl.demos.sampler import Batch
from peerpl.envs.spaces import Array
from peerpl.models.model import Model
from peerpl.models.usual_range import UsualRange
from peerpl.objectives.regression import squared_error
from peerpl.offline.learners.cloning import Cloning
from peerpl.offline.learners.learner import Lesson
from peerpl.offline.trainer import Parts, cosine
from peerpl.policies.heads import PointHead
from peerpl.runtime.records import given
from peerpl.runtime.seeds import Stream, generator

_STEPS_PER_ROUND, _MOST_MODELLED = 50, 40_000
# The members of one model share its features, and so errors that a policy would find. Several take turns.
_MODELS = 3
_STARTS, _HORIZON, _GAMMA = 72, 96, 0.96
_DRIFT, _DRIFT_MEMORY, _BIAS = 0.2, 0.75, 0.2  # in standard deviations of the log's actions
_MOVE, _UPDATES, _BATCH, _LR = 0.3, 24, 256, 2e-3
_STRAYING, _STEEPEST = 0.3, 5
_KNOCKED, _KNOCK = 0.3, 3.0


class _Practice(NamedTuple):
    """(steps, 2, starts, ...) what was seen, the policy's outputs, and each step's reward and weight."""

    seen: Tensor
    outputs: Tensor
    rewards: Array
    running: Array


def slopes_of(rewards: Array, drift: Array) -> Array:
    """From (steps, 2, starts) rewards under a drift and its opposite, the pull on each step's action."""
    ahead = lfilter([1], [1, -_GAMMA], (rewards[:, 0] - rewards[:, 1])[::-1], axis=0)[::-1]
    slopes = ahead[..., None] * drift
    # One runaway must not drown out all the other starts.
    usual = np.quantile(np.abs(slopes[slopes != 0]), 0.7) if slopes.any() else 1
    return np.asarray((slopes / usual).clip(-_STEEPEST, _STEEPEST))


class ThroughModels(Cloning):
    """It clones for most of its steps. The last fiftieth of them are rounds of practice."""

    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        rounds = max(1, self.config.steps // _STEPS_PER_ROUND)
        self._first_round = self.config.steps - rounds
        self._clone, self._copy_clone = self.follower("clone", self.population, 1)
        self._improve = self.optimiser("practice", self.population, cosine(_LR, rounds))

    @cached_property
    def _models(self) -> list[Model]:
        rng = generator(self.config.seed, Stream.EVIDENCE, 2)
        return [self._new_model(rng) for _ in range(_MODELS)]

    def _new_model(self, rng: np.random.Generator) -> Model:
        store = self.store
        episodes = rng.permutation(np.unique(store.episodes_of(self.members[0].steps_in(store))))
        count = 1 + np.cumsum(store.lengths[episodes]).searchsorted(_MOST_MODELLED)
        return Model(store, np.sort(episodes[:count]), rng)

    @cached_property
    def _range(self) -> UsualRange:
        return UsualRange(self._models[0])

    @torch.no_grad()
    def _practise(self, model: Model, drift: Array, rng: np.random.Generator) -> _Practice:
        head = self.population.head
        assert isinstance(head, PointHead)
        lanes, states, means = model.starts(_STARTS, len(drift), 2, rng)
        # A bias of each start's own keeps the policy off the limits, which no model knows exactly.
        offsets = np.stack([drift, -drift], axis=1) + rng.normal(0, _BIAS, drift.shape[1:])
        spreads, running, steps = self._range.spreads, np.ones(len(states)), []
        cost = _STRAYING * model.paid[:, 0].std()
        # Some starts are knocked far off, since a clone that has never been there may not come back.
        knocks = rng.normal(0, _KNOCK, (_STARTS, len(spreads))) * (rng.random((_STARTS, 1)) < _KNOCKED)
        states = states + np.tile(knocks * spreads, (2, 1))
        for age, offset in enumerate(torch.from_numpy(offsets).flatten(1, 2)):
            seen = torch.from_numpy(model.observed(states, lanes, age))
            outputs = self.population(seen[None].to(self.device))[0].cpu()
            actions = head.unscaled((outputs + offset).to(self.device)).cpu().numpy()
            states, rewards, endings, means, _ = model.step(lanes, age, states, means, actions, rng)
            steps.append((seen, outputs, running * (rewards - cost * self._range.excess(states)), running))
            running = running * (1 - endings) * (age + 1 < lanes.horizons)
        every, meant, rewards, running = (
            np.stack(own).reshape(len(drift), 2, _STARTS, *own[0].shape[1:])
            for own in zip(*steps, strict=True)
        )
        return _Practice(torch.from_numpy(every), torch.from_numpy(meant), rewards, running)

    def update(self, batch: Batch, step: int) -> Parts:
        if (number := step - self._first_round) < 0:
            return super().update(batch, step)
        if number == 0:
            self._copy_clone()
        rng = generator(self.config.seed, Stream.ACTING, step)
        head, horizon = self.population.head, min(_HORIZON, self.store.lengths.max())
        shocks = rng.normal(0, _DRIFT, (horizon, _STARTS, head.width))
        drift = lfilter([np.sqrt(1 - _DRIFT_MEMORY**2)], [1, -_DRIFT_MEMORY], shocks, axis=0)
        with threadpool_limits(1):  # so that no weight depends on the number of cores
            seen, outputs, rewards, running = self._practise(self._models[number % _MODELS], drift, rng)
        moves = torch.from_numpy(_MOVE * slopes_of(rewards, drift)[:, None]).float()
        is_met = torch.from_numpy(running > 0.1)
        seen, outputs, targets = (one[is_met].to(self.device) for one in (seen, outputs, outputs + moves))
        targets -= given(self.config.alpha) * (outputs - self._clone(seen[None])[0])
        targets = targets.clamp(*head.get_buffer("scaled_limits"))  # past them, no drift would be felt
        for rows in torch.from_numpy(rng.integers(len(seen), size=(_UPDATES, 1, _BATCH))):
            with self._hiding.at(step, _BATCH):
                losses = squared_error(self.population(seen[rows]), targets[rows])
            self._improve(losses, number)
        return [{"loss": losses}]
