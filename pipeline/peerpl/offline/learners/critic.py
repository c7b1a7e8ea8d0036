"""`--weights advantage`: the critic of Implicit Q-Learning, which learns from the file alone."""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from peerpl.config.bc import BCConfig
from peerpl.demos.sampler import Batch, Sampler
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.objectives.advantages import advantage_weights, expectile_loss
from peerpl.offline.outcomes import ranking_rewards
from peerpl.offline.pairs import PairLearner, PairNetworks, TrainingData, at_every_step, columns_of
from peerpl.offline.trainer import Parts
from peerpl.runtime.compute import computing
from peerpl.runtime.records import given

_LR, _TARGET_RATE = 8e-3, 0.07
# A value travels back one step at a time, so episodes shorter than the discount's horizon need less training.
_LENGTH, _LEAST_LENGTH, _HORIZON, _FEWEST_STEPS = 4, 1.5, 100, 2000


class Critic(PairLearner):
    """Two networks of Q(s, a) and one of V(s), in units of the spread of the discounted returns.

    V learns an upper expectile of the smaller Q, and each Q learns r + gamma V(s'), so no action is ever
    asked about that the file does not hold. Where a cut-off episode lacks its final observation, s stands in
    for s', so that its last reward still counts.
    """

    def __init__(self, data: TrainingData, gamma: float, expectile: float, device: torch.device) -> None:
        store = data.store
        if store.returns is None:
            raise PeerPLError(f"the advantage needs rewards, and {store.reader.path} lacks them")
        terminal, _ = store.endings()
        if not np.ptp(store.rewards) and not (store.rewards[0] and terminal.any()):
            raise PeerPLError(
                f"the advantage needs rewards that differ, and all in {store.reader.path} are equal"
            )
        self._mean, self._scale = _scale_of_returns(data, gamma)
        # Values are learned less their mean, so the reward of a step pays for that shift.
        discounts = gamma * ~terminal
        rewards = (ranking_rewards(store) + (discounts - 1) * self._mean) / self._scale
        figures = np.stack([rewards, discounts], axis=1).astype(np.float32)
        self._sampler = Sampler(store, {**columns_of(store), "figures": figures}, device, with_next=True)
        self._networks = PairNetworks(data, 3).to(device)
        length = max(
            _LENGTH * store.lengths.max() / _HORIZON, _LEAST_LENGTH, _FEWEST_STEPS / data.clone_steps
        )
        super().__init__(data, self._networks, self._expectile_losses, lr=_LR, length=min(length, _LENGTH))
        self._targets, self._follow = self.follower("targets", self._networks, _TARGET_RATE)
        self._sees_action = torch.tensor([1.0, 1.0, 0.0], device=device)[:, None, None]
        self._taus = torch.tensor([0.5, 0.5, expectile], device=device)[:, None]

    def _actions(self, batch: Batch, column: str = "actions") -> Tensor:
        actions: Tensor = self._networks.actions(batch[column]) * self._sees_action
        return actions

    def _values(self, batch: Batch, actions: Tensor) -> Tensor:
        features = self._networks.encoder(batch["observations"])
        values: Tensor = self._networks(features.expand(3, -1, -1), actions)[:, 0]
        return values

    def _expectile_losses(self, batch: Batch) -> Tensor:
        actions, (rewards, discounts) = self._actions(batch), batch["figures"].T
        with torch.no_grad():
            now, after = (self._targets.encoder(batch[one]) for one in ("observations", "next_observations"))
            first, second, next_value = self._targets(torch.stack([now, now, after]), actions)[:, 0]
            backup = rewards + discounts * next_value
            targets = torch.stack([backup, backup, torch.minimum(first, second)])
        return expectile_loss(targets - self._values(batch, actions), self._taus)

    def update(self, batch: Batch, step: int) -> Parts:
        parts = super().update(batch, step)
        self._follow()
        return parts

    def learn(self) -> tuple[Array, Array]:
        """Q of the label, and V, at each of the training steps, in the rewards' own units."""
        self.fit(self._sampler, "critic")
        values = at_every_step(
            self._data, self._sampler, lambda b: self._values(b, self._actions(b, "labels")).T
        )
        values = values.astype(np.float64) * self._scale + self._mean
        return values[:, :2].mean(axis=1), values[:, 2]


def _scale_of_returns(data: TrainingData, gamma: float) -> tuple[float, float]:
    """The mean and spread of the discounted return from each training step to the end of its episode."""
    store = data.store
    backwards = accumulate(map(float, ranking_rewards(store)[::-1]), lambda later, now: now + gamma * later)
    running = np.append(np.fromiter(backwards, float)[::-1], 0)
    ends = (store.starts + store.lengths)[store.episodes_of(data.steps)]
    returns = running[data.steps] - gamma ** (ends - data.steps) * running[ends]
    return float(returns.mean()), float(returns.std()) or 1.0


class Advantages:
    """Q - V over its standard deviation, so that a beta suits any task. Members share their critics."""

    def __init__(self, data: TrainingData) -> None:
        self._data, self._learnt = data, dict[tuple[float, float], Array]()

    def _learn(self, gamma: float, expectile: float) -> Array:
        data = self._data._replace(folder=self._data.folder and self._data.folder / f"{gamma}-{expectile}")
        with computing(data.runtime, data.store.env) as compute:
            advantages = np.subtract(*Critic(data, gamma, expectile, compute.device).learn())
        return np.asarray(advantages / (advantages.std() or 1), np.float32)

    def weights(self, config: BCConfig) -> Array:
        if (critic := (given(config.gamma), given(config.expectile))) not in self._learnt:
            self._learnt[critic] = self._learn(*critic)
        return advantage_weights(self._learnt[critic], given(config.beta))
