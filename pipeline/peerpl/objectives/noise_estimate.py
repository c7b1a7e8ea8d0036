"""Estimating label noise from predictions that were made without seeing those labels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls

Values = NDArray[Any]

LEAST_ANCHORS = 20


class NoiseEstimate(NamedTuple):
    """For one action dimension.

    Attributes:
        confusion: row i is the distribution of labels where i is the intended action; NaN without evidence.
        anchors: the steps behind each row.
        rate: the share of labels that differ from the intended action.
        intended: each step's most plausible intended action.
    """

    confusion: Values
    anchors: Values
    rate: float | None
    intended: Values


def estimate_noise(probabilities: Values, labels: Values) -> NoiseEstimate:
    """Row i counts the labels at the steps where action i stands out most, its anchors.

    An action stands out by how far its probability exceeds its overall share, which cancels noise that
    favours some labels (eq. 28). Only the clearer half of an action's steps count, since near a decision
    boundary the clone's own mistakes would pass for noise.
    """
    size = probabilities.shape[1]
    shares = np.bincount(labels, minlength=size) / len(labels)
    excess = np.where(shares > 0, probabilities - shares, -np.inf)
    intended, clarity = excess.argmax(axis=1), excess.max(axis=1)
    counts = np.zeros((size, size))
    for action in np.unique(intended):
        own = intended == action
        # Steps that merely lean towards a rare action must not outnumber those that are its own.
        typical = np.median(clarity[own & (labels == action)]) if (own & (labels == action)).any() else np.inf
        counts[action] = np.bincount(labels[own & (clarity >= typical)], minlength=size)
    anchors = counts.sum(axis=1)
    known = anchors >= LEAST_ANCHORS
    confusion = np.where(known[:, None], counts / np.maximum(anchors, 1)[:, None], np.nan)
    if not known.any():
        return NoiseEstimate(confusion, anchors, None, intended)
    priors = nnls(confusion[known].T, shares)[0]  # how often each action is intended
    rate = 1 - priors @ confusion.diagonal()[known] / priors.sum()
    return NoiseEstimate(confusion, anchors, float(max(rate, 0)), intended)


def overruled(probabilities: Values, shares: Values, xi: float) -> float:
    """The share of steps at which PeerBC's optimum, max(p - xi * m, 0), has another best action than p."""
    return float(((probabilities - xi * shares).argmax(axis=1) != probabilities.argmax(axis=1)).mean())
