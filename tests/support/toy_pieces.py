"""One of each piece that a method is made of, and the line that registers it."""

import numpy as np
import torch

from peerpl.config import methods
from peerpl.offline.predicting import outputs_at
from peerpl.policies.heads import PointHead
from peerpl.selection.scorers import Score, Scorer


class Paid:
    """Only the steps that cost nothing."""

    def __init__(self, on):
        self._rewards = on.store.rewards[on.steps]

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
            Score(one.head.mode(outputs_at(one.network, self.setting.on.store, steps)).mean().item())
            for one in actors
        ]


def register(patch):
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
