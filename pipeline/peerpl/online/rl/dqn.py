"""Algorithm A4: DQN with a peer term, trained as a population. A single run is a population of one."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from peerpl.config.rl import RLConfig
from peerpl.envs.sb3_spaces import packed
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.objectives.peer_loss import legal_logits
from peerpl.objectives.rewards import peer_reward
from peerpl.objectives.rl_losses import td_loss
from peerpl.offline.adam import LeanAdam
from peerpl.offline.snapshot import State, training_state
from peerpl.online.rl.problem import Problem
from peerpl.online.rl.q_population import QPopulation
from peerpl.online.rl.replay import Minibatch, Replay
from peerpl.online.rl.stepping import Experience, SteppingLearner
from peerpl.policies.encoders import FlatEncoder
from peerpl.policies.header import Architecture, architecture_for
from peerpl.policies.networks import Network
from peerpl.policies.q_policies import layered_policy
from peerpl.runtime.compute import Compute
from peerpl.runtime.records import given
from peerpl.runtime.seeds import Stream


class DQN(SteppingLearner):
    """Double-Q targets from a softly updated copy, and an update after every step.

    The members' losses are added up, and no weight belongs to two of them, so each gets its own gradient.
    """

    is_population = True

    def __init__(self, problem: Problem, members: Sequence[RLConfig], compute: Compute) -> None:
        super().__init__(problem, members, compute)
        config, env = self.config, problem.env
        self._device, self._form = compute.device, config.update_form
        self._has_peers = any(member.reward == "peer" for member in members) and self._form != "control"
        if env.categories:
            raise PeerPLError(f"{config.algo} takes no categories, such as a task; use --algo ppo")
        self._encoder = FlatEncoder(env, architecture_for(env, config.hidden))
        features = self._encoder.features_dim
        demonstrated = len(problem.transitions.actions) if problem.transitions else 0
        capacity = min(config.buffer_size, self.total_steps + demonstrated)
        widths = (features, *config.hidden, env.require_discrete().n)
        self.replay = Replay(len(members), capacity, features, self._device, widths[-1] if env.masked else 0)
        seeds = [member.seed for member in members]
        self.online = QPopulation(widths, seeds, dueling=config.algo == "dueling-dqn").to(self._device)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self._weights: list[Tensor] = list(self.online.parameters())
        self._target_weights: list[Tensor] = list(self.target.parameters())
        self.optimizer = LeanAdam(self._weights, config.lr, eps=1e-8)

    def _encode(self, observations: Array) -> Array:
        encoded: Array = self._encoder.forward(torch.from_numpy(observations)).numpy()
        return encoded

    def take_demonstrations(self) -> None:
        demos = given(self.problem.transitions)
        terminal = demos.terminated | (demos.truncated & (self.config.time_limit == "terminal"))
        inputs, next_inputs = self._encode(demos.observations), self._encode(demos.next_observations)
        next_inputs = packed(next_inputs, demos.next_masks if self.problem.env.masked else None)
        self.replay.add(inputs, next_inputs, demos.actions, self.demonstrated_rewards(), terminal)

    def action_values(self, observations: Array) -> Array:
        with torch.no_grad():
            values = self.online(torch.from_numpy(self._encode(observations)).to(self._device)[:, :, None])
        return values[:, :, 0].cpu().numpy()  # type: ignore[no-any-return]

    def learning_draws(self, count: int) -> Array:
        """For the minibatch i, and then j and k, from another stream so that i is the same without them."""
        size = self.config.batch_size
        draws = self.draws(Stream.BATCHES, count, 1, size)
        return (
            np.concatenate([draws, self.draws(Stream.PEERS, count, 2, size)], axis=2)
            if self._has_peers
            else draws
        )

    def learn(self, step: Experience, draws: Array) -> None:
        encoded = (
            self._encode(step.observations),
            packed(self._encode(step.next_observations), step.next_masks),
        )
        self.replay.add(*(part[:, None] for part in (*encoded, step.actions, step.rewards, step.terminal)))
        if self.steps >= self.config.learning_starts:
            self.update(draws)

    def update(self, draws: Array) -> None:
        """`draws` is (members, 3, batch), to choose the minibatches i, j and k."""
        i = self.replay.minibatch(draws[:, 0])
        if not self._has_peers:
            self._descend(self._loss(i, i.rewards))
            if self._form == "control":
                self._descend(None)
            return
        xi, peer_rewards = i.rewards.new_tensor(self.xi()), self.replay.rewards(draws[:, 2])
        if self._form == "plain":
            self._descend(self._loss(i, peer_reward(i.rewards, peer_rewards, xi[:, None])))
            return
        j = self.replay.minibatch(draws[:, 1])
        if self._form == "one-step":
            self._descend(self._loss(i, i.rewards) - xi * self._loss(j, peer_rewards))
        else:
            self._descend(self._loss(i, i.rewards))
            self._descend(-xi * self._loss(j, peer_rewards))

    def _loss(self, batch: Minibatch, rewards: Tensor) -> Tensor:
        with torch.no_grad():
            best = (
                legal_logits(self.online(batch.next_inputs), batch.next_masks)
                .max(dim=1, keepdim=True)
                .indices
            )
            next_values = self.target(batch.next_inputs).gather(1, best)[:, 0] * batch.going
        values = self.online(batch.inputs).gather(1, batch.actions[:, None])[:, 0]
        return td_loss(values, rewards, next_values, self.config.gamma)

    def _descend(self, losses: Tensor | None) -> None:
        """An Adam step and a target update. With no loss, Adam still moves, on its momentum."""
        if losses is None:
            for weight in self._weights:
                given(weight.grad).zero_()
        else:
            self.optimizer.zero_grad()
            losses.sum().backward()
        self.optimizer.step()
        with torch.no_grad():
            for target, weight in zip(self._target_weights, self._weights, strict=True):
                target.lerp_(weight, self.config.target_rate)

    def state(self) -> State:
        target = {f"target.{name}": weight for name, weight in self.target.named_parameters()}
        return {**training_state(self.online, self.optimizer), **target, **self.replay.state()}

    def diverged(self) -> list[int]:
        squares = [self.optimizer.state_of(weight)["exp_avg_sq"] for weight in self._weights]
        finite = (
            torch.cat([tensor.flatten(1) for tensor in (*self._weights, *squares)], dim=1)
            .isfinite()
            .all(dim=1)
        )
        return [row for row, is_finite in enumerate(finite.tolist()) if not is_finite]

    def policy(self, member: int) -> tuple[Architecture, Network]:
        return layered_policy(self.problem.env, self.online.layers_of(member), self.exploration())
