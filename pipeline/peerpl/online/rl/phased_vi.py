"""Algorithm A2: phased value iteration, which samples a generative model of the MDP."""

from collections.abc import Sequence

import numpy as np

from peerpl.config.rl import RLConfig
from peerpl.errors import PeerPLError
from peerpl.objectives.exploration import EpsilonGreedy
from peerpl.objectives.legal import restricted
from peerpl.objectives.rewards import peer_reward
from peerpl.objectives.sampling import sample
from peerpl.offline.snapshot import State
from peerpl.online.rl.learner import Learner
from peerpl.online.rl.problem import Problem
from peerpl.policies.header import Architecture
from peerpl.policies.networks import Network
from peerpl.policies.q_policies import table_policy
from peerpl.runtime.compute import Compute
from peerpl.runtime.seeds import Stream, generator

_CALLS_AT_ONCE = 2**18


class PhasedValueIteration(Learner):
    """Each phase calls the model equally often for every state-action pair, and backs the values up once.

    Attributes:
        q: the (states, actions) values after the last phase.
    """

    def __init__(self, problem: Problem, members: Sequence[RLConfig], compute: Compute) -> None:
        super().__init__(problem, members, compute)
        if problem.mdp is None:
            masks = " with a method action_mask(state)" if problem.env.masked else ""
            raise PeerPLError(f"phased-vi needs a transition table P{masks}, and {problem.env.id} has none")
        self._mdp = problem.mdp
        self.q = np.zeros(self._mdp.chances.shape[:2])
        least = self.q.size * self.config.phases
        self._calls = self.total_steps // least
        if self._calls < 1:
            raise PeerPLError(f"phased-vi needs at least {least:,} steps: one for each pair in each phase")
        self.total_steps = self._calls * least

    def advance(self) -> None:
        mdp, rng = self._mdp, generator(self.config.seed, Stream.ACTING, self.steps)
        values, totals = restricted(self.q, mdp.masks).max(axis=1), np.zeros_like(self.q)
        most = max(1, _CALLS_AT_ONCE // self.q.size)
        for first in range(0, self._calls, most):
            shape = (min(most, self._calls - first), *self.q.shape)
            _, states, actions = np.indices(shape).reshape(3, -1)
            outcome = states, actions, sample(mdp.chances[states, actions], rng.random(len(states)))
            observations = states + getattr(self.problem.env.observation_space, "start", 0)
            draws = rng.random((1, len(states)))
            (rewards,) = self.channel(mdp.rewards[outcome][None], draws, observations[None], actions[None])
            # Every pair is here equally often, so a random one of these calls is uniform over pairs.
            peers = rewards if mdp.masks is None else rewards[mdp.masks[states, actions]]
            rewards = peer_reward(rewards, rng.choice(peers, len(rewards)), self.xi()[0])
            future = values[mdp.next_states[outcome]] * ~mdp.terminal[outcome]
            totals += (rewards + self.config.gamma * future).reshape(shape).sum(axis=0)
        self.q[:] = totals / self._calls
        self.steps += self._calls * self.q.size

    def state(self) -> State:
        return {"q": self.q}

    def policy(self, member: int) -> tuple[Architecture, Network]:
        return table_policy(self.problem.env, self.q, EpsilonGreedy(epsilon=0), self._mdp.masks)
