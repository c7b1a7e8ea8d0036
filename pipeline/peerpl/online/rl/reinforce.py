"""Algorithm A3: the policy gradient with a peer term."""

from collections.abc import Sequence

import numpy as np
import torch

from peerpl.config.rl import RLConfig
from peerpl.envs.spaces import Array
from peerpl.objectives.exploration import Boltzmann
from peerpl.objectives.rl_losses import discounted_returns, policy_gradient_loss
from peerpl.offline.adam import LeanAdam
from peerpl.offline.snapshot import State, training_state
from peerpl.online.rl.problem import Problem
from peerpl.online.rl.stepping import Experience, SteppingLearner
from peerpl.policies.header import Architecture, architecture_for
from peerpl.policies.networks import Network, new_network
from peerpl.runtime.compute import Compute
from peerpl.runtime.seeds import Stream


def peer_indices(draws: Array) -> tuple[Array, Array]:
    """For (steps, 2) uniform draws, two different uniform indices j and k for each step."""
    count = len(draws)
    j = (draws[:, 0] * count).astype(np.int64)
    return j, (j + 1 + (draws[:, 1] * (count - 1)).astype(np.int64)) % count


class Reinforce(SteppingLearner):
    """One Adam step after each episode, on the mean of equation 24 over its steps. There is no baseline."""

    def __init__(self, problem: Problem, members: Sequence[RLConfig], compute: Compute) -> None:
        super().__init__(problem, members, compute)
        hidden = (64, 64) if self.config.hidden is None else self.config.hidden
        self._architecture = (
            problem.init.architecture if problem.init else architecture_for(problem.env, hidden)
        )
        self._network = new_network(problem.env, self._architecture, self.config.seed).to(compute.device)
        if problem.init:
            problem.init.copy_to(self._network)
        self._optimizer = LeanAdam(self._network.parameters(), self.config.lr, eps=1e-8)
        self._trajectory: list[tuple[Array, ...]] = []

    def _logits(self, observations: Array) -> torch.Tensor:
        return self._network.forward(torch.from_numpy(observations).to(self._network.device))

    def action_values(self, observations: Array) -> Array:
        with torch.no_grad():
            return self._logits(observations).cpu().numpy()

    def exploration(self) -> Boltzmann:
        return Boltzmann()

    def learning_draws(self, count: int) -> Array:
        return self.draws(Stream.PEERS, count, 2)

    def learn(self, step: Experience, draws: Array) -> None:
        masks = [] if step.masks is None else [step.masks]
        self._trajectory.append((step.observations, step.actions, step.rewards, draws, *masks))
        if not step.ended[0]:
            return
        observations, actions, rewards, draws, *masks = map(
            np.concatenate, zip(*self._trajectory, strict=True)
        )
        self._trajectory.clear()
        logits = self._network.head.restricted(self._logits(observations), masks[0] if masks else None)
        log_probabilities = logits.log_softmax(dim=1)[np.arange(len(actions)), actions]
        returns = log_probabilities.new_tensor(discounted_returns(rewards.tolist(), self.config.gamma))
        j, k = map(torch.from_numpy, peer_indices(draws))
        xi = float(self.xi()[0]) if len(actions) > 1 else 0.0  # a single step has no peer
        self._optimizer.zero_grad()
        policy_gradient_loss(log_probabilities, returns, j, k, xi).backward()
        self._optimizer.step()

    def state(self) -> State:
        return training_state(self._network, self._optimizer)

    def diverged(self) -> list[int]:
        return [] if all(torch.as_tensor(value).isfinite().all() for value in self.state().values()) else [0]

    def policy(self, member: int) -> tuple[Architecture, Network]:
        return self._architecture, self._network
