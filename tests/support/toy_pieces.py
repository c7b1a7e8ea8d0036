"""One of each piece that a method is made of, and the line that registers it."""

import numpy as np
import torch

from peerpl.config import methods
from peerpl.demos.sampler import Sampler
from peerpl.offline.learners.learner import PolicyLearner
from peerpl.offline.pairs import new_layers
from peerpl.offline.predicting import outputs_at
from peerpl.policies.heads import PointHead
from peerpl.policies.stacked import StackedLayers
from peerpl.selection.scorers import Score, Scorer


class Paid:
    """Only the steps that cost nothing."""

    def __init__(self, data):
        self._rewards = data.store.rewards[data.steps]

    def weights(self, config):
        return np.float32(self._rewards > -1e-3)


def upper_quantile(outputs, targets):
    errors = targets - outputs
    return torch.maximum(0.9 * errors, -0.1 * errors).mean(dim=-2).sum(dim=-1)


class Whole(PointHead):
    def mode(self, outputs):
        return super().mode(outputs).round()


class Boldness(Scorer):
    def score(self, actors, trials, mode, *, reported):
        steps = np.arange(200) + 200 * reported
        return [
            Score(one.head.mode(outputs_at(one.network, self.setting.data.store, steps)).mean().item())
            for one in actors
        ]


class Climbing(PolicyLearner):
    """Two optimisers: one fits the reward, and the other moves the policy up that fit."""

    def __init__(self, lesson):
        super().__init__(lesson)
        store, features = self.store, self.population.encoder.features_dim
        columns = {
            "actions": self.population.head.targets(store.actions),
            "rewards": np.float32(store.rewards),
        }
        self.sampler = Sampler(store, columns, self.device)
        self._fit = StackedLayers(list(new_layers(1, [features + 2, 32, 1])), "silu")
        self._train_fit = self.optimiser("fit", self._fit, self.rate)
        self._train_policy = self.optimiser("policy", self.population, self.rate)

    def update(self, batch, step):
        seen = self.population.encoder(batch["observations"][0])[None]

        def reward(actions):
            return self._fit(torch.cat([seen, actions], dim=2).mT)[:, 0]

        self._train_fit(loss := (reward(batch["actions"]) - batch["rewards"]).square().mean(dim=1), step)
        actions = self.population(batch["observations"])
        self._train_policy((0.05 * actions.square().sum(dim=2) - reward(actions)).mean(dim=1), step)
        return [{"loss": loss}]


def register(patch):
    patch.setitem(
        methods.METHODS,
        "climb",
        methods.Method("Climbing", {"xi": 0.0}, learner="toy_pieces:Climbing", stacks=False),
    )
    patch.setitem(
        methods.WEIGHERS, "paid", methods.WeigherEntry("on paid steps", "toy_pieces:Paid", ("rewards",))
    )
    patch.setitem(
        methods.LOSSES, "upper", methods.LossEntry("at the top decile", "toy_pieces:upper_quantile", "values")
    )
    patch.setitem(
        methods.HEADS, "whole", methods.HeadEntry("in whole numbers", "toy_pieces:Whole", "values", "l1")
    )
    patch.setitem(methods.SCORERS, "boldness", methods.ScorerEntry("boldness", "toy_pieces:Boldness"))
