"""Estimating label noise from predictions that were made without seeing those labels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import nnls
from scipy.special import bdtrc

from peerpl.objectives.label_floors import label_floors, peer_choice

Values = NDArray[Any]

# An action's anchors are the steps that are taken to intend it. Its row of the matrix needs this many.
LEAST_ANCHORS = 20
_BY_CHANCE = 1e-3
_LEAST_COVERED = 0.8  # of the steps, by actions that have a row


class NoiseEstimate(NamedTuple):
    """For one action dimension.

    Attributes:
        intended: each step's most plausible intended action.
        anchored: whether each step is an anchor of that action.
        known: the ascending actions for which there is enough evidence. Of thousands, few can be.
        confusion: for each of those, the distribution of labels where it is the intended action.
        priors: how often each action is intended.
        rate: the share of labels that differ from the intended action.
    """

    intended: Values
    anchored: Values
    known: Values
    confusion: Values
    priors: Values | None = None
    rate: float | None = None

    def withheld(self) -> "NoiseEstimate":
        """The same likely actions, and no figure."""
        return NoiseEstimate(self.intended, self.anchored, self.known[:0], self.confusion[:0])


def _anchored(leading: Values, clarity: Values, labels: Values) -> Values:
    """The clearer half of each action's steps. Near a boundary, the clone's mistakes would pass for noise."""
    anchored = np.zeros(len(labels), bool)
    for action in np.unique(leading[leading == labels]):
        own = leading == action
        # Steps that merely lean towards a rare action must not outnumber those that are its own.
        anchored |= own & (clarity >= np.median(clarity[own & (labels == action)]))
    return anchored


def estimate_noise(probabilities: Values, labels: Values) -> NoiseEstimate:
    """Row i counts the labels at the steps where action i stands out most, its anchors.

    An action stands out by how far its probability exceeds its floor, which cancels noise that favours some
    labels (eq. 28). Its row counts only if its anchors carry its label more often than chance would have it.
    """
    size = probabilities.shape[1]
    shares = np.bincount(labels, minlength=size) / len(labels)
    excess = probabilities - np.where(shares > 0, label_floors(probabilities, labels).rates, np.inf)
    leading = excess.argmax(axis=1)
    anchored = _anchored(leading, excess.max(axis=1), labels)
    anchors, hits = (
        np.bincount(leading[one], minlength=size) for one in (anchored, anchored & (leading == labels))
    )
    flawless = (hits == anchors) & (anchors >= LEAST_ANCHORS)
    learnt = flawless | (bdtrc(hits - 1, anchors, shares) < _BY_CHANCE)
    is_known = learnt & (anchors >= LEAST_ANCHORS)
    known = np.flatnonzero(is_known)
    if is_known[leading].mean() < _LEAST_COVERED:
        return NoiseEstimate(probabilities.argmax(axis=1), anchored, known[:0], np.zeros((0, size)))
    anchored &= is_known[leading]
    confusion = np.array(
        [np.bincount(labels[anchored & (leading == one)], minlength=size) / anchors[one] for one in known]
    )
    priors = np.zeros(size)
    priors[known] = nnls(confusion.T, shares)[0]
    priors /= priors.sum()
    rate = max(0.0, float(1 - priors[known] @ (hits[known] / anchors[known])))
    intended = np.where(learnt, excess, -np.inf).argmax(axis=1)
    return NoiseEstimate(intended, anchored, known, confusion, priors, rate)


def overruled(probabilities: Values, shares: Values, xi: float) -> float:
    """The share of steps at which PeerBC's optimum, max(p - xi * m, 0), has another best action than p."""
    return float((peer_choice(probabilities, shares, xi) != peer_choice(probabilities, shares, 0)).mean())
