"""Algorithm A1: Q-learning with peer rewards."""

from collections.abc import Sequence

import numpy as np

from peerpl.config.rl import RLConfig
from peerpl.envs.spaces import Array, DiscreteSpace, fault_in
from peerpl.objectives.legal import restricted
from peerpl.objectives.rewards import peer_reward
from peerpl.offline.snapshot import State
from peerpl.online.rl.problem import Problem
from peerpl.online.rl.stepping import Experience, SteppingLearner
from peerpl.policies.header import Architecture
from peerpl.policies.networks import Network
from peerpl.policies.q_policies import table_policy
from peerpl.rewards.peer_pool import PeerPool
from peerpl.runtime.compute import Compute
from peerpl.runtime.records import given

# A rate of 1 / visits^0.6 has an infinite sum and a finite sum of squares, as Theorem A1 requires.
_RATE_EXPONENT = 0.6


class QLearning(SteppingLearner):
    is_population = True

    def __init__(self, problem: Problem, members: Sequence[RLConfig], compute: Compute) -> None:
        super().__init__(problem, members, compute)
        states = problem.env.observation_space
        assert isinstance(states, DiscreteSpace)
        self._first_state, self._rows = states.start, np.arange(len(members))
        self._q = np.zeros((len(members), states.n, problem.env.require_discrete().n))
        self._visits = np.zeros_like(self._q)
        self._pool = PeerPool(len(members), problem.env.pairs)

    def take_demonstrations(self) -> None:
        demos, rewards = given(self.problem.transitions), self.demonstrated_rewards()
        pairs = given(self.problem.env.pair_numbers(demos.observations, demos.actions))
        self._pool.add(rewards, np.broadcast_to(pairs, rewards.shape))

    def action_values(self, observations: Array) -> Array:
        return np.asarray(self._q[self._rows, observations - self._first_state])

    def learn(self, step: Experience, draws: Array) -> None:
        rewards = peer_reward(step.rewards, self._pool.draw(draws)[:, 0], self.xi())
        self._pool.add(
            step.rewards[:, None],
            self.problem.env.pair_numbers(step.observations[:, None], step.actions[:, None]),
        )
        pair = self._rows, step.observations - self._first_state, step.actions
        future = restricted(self.action_values(step.next_observations), step.next_masks).max(axis=1)
        future *= ~step.terminal
        self._visits[pair] += 1
        rate = self.config.lr or self._visits[pair] ** -_RATE_EXPONENT
        self._q[pair] += rate * (rewards + self.config.gamma * future - self._q[pair])

    def state(self) -> State:
        return {"q": self._q, "visits": self._visits, **self._pool.state()}

    def diverged(self) -> list[int]:
        return [row for row, table in enumerate(self._q) if fault_in(table)]

    def policy(self, member: int) -> tuple[Architecture, Network]:
        tried = self._visits[member] > 0
        masks = tried | ~tried.any(axis=1, keepdims=True) if self.problem.env.masked else None
        return table_policy(self.problem.env, self._q[member], self.exploration(), masks)
