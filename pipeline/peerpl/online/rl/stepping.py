"""The part of a learner that takes one environment step at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from peerpl.config.rl import RLConfig
from peerpl.envs.lanes import make_lanes
from peerpl.envs.spaces import Array
from peerpl.objectives.exploration import Boltzmann, EpsilonGreedy
from peerpl.objectives.legal import restricted
from peerpl.objectives.sampling import sample
from peerpl.online.rl.learner import Learner
from peerpl.online.rl.problem import Problem
from peerpl.runtime.compute import Compute
from peerpl.runtime.seeds import Stream, generator

BLOCK_STEPS = 100


class Experience(NamedTuple):
    """A row for each member. `rewards` have been through the channel; `terminal` steps have no future."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminal: Array
    ended: Array
    masks: Array | None = None
    next_masks: Array | None = None


class SteppingLearner(Learner):
    """Has an environment for each member, and draws their random numbers a block of steps at a time."""

    def __init__(self, problem: Problem, members: Sequence[RLConfig], compute: Compute) -> None:
        super().__init__(problem, members, compute)
        self._lanes = make_lanes(problem.env, len(members))
        self._returns = np.zeros(len(members))
        self._lengths = np.zeros(len(members), np.int64)

    def start(self, saved: dict[str, Any] | None) -> None:
        super().start(saved)
        self._starts = [generator(member.seed, Stream.RESTART, self.steps) for member in self.members]
        self.observations = np.array([self._lanes.reset(lane, rng) for lane, rng in enumerate(self._starts)])

    def advance(self) -> None:
        count = min(BLOCK_STEPS, self.total_steps - self.steps)
        acting, learning = self.draws(Stream.ACTING, count, 2), self.learning_draws(count)
        # A member that diverges fills with NaN, which `diverged` reports and no other member sees.
        with np.errstate(invalid="ignore", over="ignore", divide="ignore"):
            for offset in range(count):
                self.learn(self._step(acting[:, offset]), learning[:, offset])

    def _step(self, draws: Array) -> Experience:
        observations, masks = self.observations, self._lanes.masks()
        values = restricted(self.action_values(observations), masks)
        actions = sample(self.exploration().probabilities(values), draws[:, 0])
        following, true, terminated, truncated = self._lanes.step(actions)
        next_masks = self._lanes.masks()
        paid = self.channel(true[:, None], draws[:, 1:], observations[:, None], actions[:, None])[:, 0]
        self.steps += 1
        self._returns += true
        self._lengths += 1
        ended = terminated | truncated | (self._lengths >= self._lanes.step_limit)
        self.observations = following.copy()
        for lane in np.flatnonzero(ended).tolist():
            self.episodes[lane].append((self.steps, float(self._returns[lane])))
            self._returns[lane] = self._lengths[lane] = 0
            self.observations[lane] = self._lanes.reset(lane, self._starts[lane])
        terminal = ended if self.config.time_limit == "terminal" else terminated
        return Experience(observations, actions, paid, following, terminal, ended, masks, next_masks)

    def exploration(self) -> Boltzmann | EpsilonGreedy:
        """How it explores now."""
        config = self.config
        if config.exploration == "boltzmann":
            return Boltzmann(temperature=config.temperature)
        falling = config.exploration_share * self.total_steps
        left = max(0.0, 1 - self.steps / falling) if falling else 0.0
        return EpsilonGreedy(epsilon=config.epsilon * (1 - left) + left)

    def action_values(self, observations: Array) -> Array:
        """(members, actions) values or logits, given an observation for each member."""
        raise NotImplementedError

    def learning_draws(self, count: int) -> Array:
        """(members, count, ...) uniform numbers, of which `learn` gets one step's at a time."""
        return self.draws(Stream.PEERS, count, 1)

    def learn(self, step: Experience, draws: Array) -> None:
        raise NotImplementedError

    def close(self) -> None:
        self._lanes.close()
