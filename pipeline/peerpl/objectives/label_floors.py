"""How often a label turns up where its action is not intended, and the xi that this calls for.

Under biased noise (eq. 28) the labels follow p(a | s) = (1 - e) [a is intended] + e_a. So e_a is the floor
below which label a never falls. An action that is merely frequent has states without it, and a floor of 0.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peerpl.objectives.neighbours import is_shared
from peerpl.objectives.schedules import XIS

Values = NDArray[Any]

# Without a simulator, xi stays 0 unless the labels are clearly biased: a large xi can remove an action that
# is rightly frequent. A label's floor is how often it is logged where the clones find it least likely. Fewer
# labels than this show no floors.
LEAST_LABELS = 300
LEAST_INFLATION = 0.1  # of a biased label's share, over the share of its action

_LEAST_IN_A_FLOOR = 20
_LEAST_BIAS = 0.28  # between the highest floor and the lowest
_LEAST_GAIN = 0.005
_CLEAR = 2.0  # standard errors


class Floors(NamedTuple):
    """For each label, its floor, its standard error, and the probability up to which it is counted."""

    rates: Values
    errors: Values
    limits: Values


def label_floors(probabilities: Values, labels: Values) -> Floors:
    """Each label's frequency where the held-out `probabilities`, (n, labels), find it least likely.

    Few steps give a rough figure, and many reach into the action's own states. So their number is the one
    with the lowest upper confidence bound.
    """
    rates, errors, limits = np.zeros((3, probabilities.shape[1]))
    steps = np.arange(1, len(labels) + 1)
    skipped = min(_LEAST_IN_A_FLOOR, len(labels)) - 1
    for label in np.unique(labels):
        order = np.argsort(probabilities[:, label], kind="stable")
        hits = np.cumsum(labels[order] == label)
        smoothed = (hits + 2) / (steps + 4)  # so that a run without a hit still has an error
        error = np.sqrt(smoothed * (1 - smoothed) / steps)
        best = skipped + np.argmin((smoothed + 4 * error)[skipped:])
        rates[label], errors[label] = hits[best] / steps[best], error[best]
        limits[label] = probabilities[order[best], label]
    return Floors(rates, errors, limits)


def _is_biased(floors: Floors, shares: Values) -> bool:
    """Whether one label turns up in every state, and so is clearly more frequent than it is intended."""
    top, signal = floors.rates.argmax(), 1 - floors.rates.sum()
    if signal < 5 * np.linalg.norm(floors.errors):  # labels that nothing predicts are all floor
        return False
    intended = (shares[top] - floors.rates[top]) / signal
    return bool(np.ptp(floors.rates[shares > 0]) >= _LEAST_BIAS and shares[top] - intended >= LEAST_INFLATION)


def _is_pattern(floors: Floors, probabilities: Values, labels: Values, neighbours: Values) -> bool:
    """Whether the highest floor is made of clusters of its label, which the clones have missed."""
    top = floors.rates.argmax()
    low = (probabilities[:, top] <= floors.limits[top]) & (neighbours >= 0)
    return is_shared(labels[low] == top, neighbours[low] == top, np.zeros(low.sum(), int))


def peer_choice(probabilities: Values, shares: Values, xi: float) -> Values:
    """The greedy action of PeerBC's optimum, max(p - xi * m, 0)."""
    return np.asarray((probabilities - np.where(shares > 0, xi * shares, np.inf)).argmax(axis=1))


def _gains(probabilities: Values, labels: Values, shares: Values, floors: Floors) -> tuple[Values, Values]:
    """For each of `XIS`, the gain over BC in (1 - e) times the clean accuracy, and its variance.

    A choice agrees with the label with probability (1 - e) [it is right] + its floor.
    """
    size = len(shares)
    plain, gains, variances = peer_choice(probabilities, shares, 0), [], []
    for xi in XIS:
        chosen = peer_choice(probabilities, shares, xi)
        paired = (chosen == labels) - floors.rates[chosen] - ((plain == labels) - floors.rates[plain])
        moved = (np.bincount(chosen, minlength=size) - np.bincount(plain, minlength=size)) / len(labels)
        gains.append(paired.mean())
        variances.append(paired.var() / len(labels) + np.square(moved * floors.errors).sum())
    return np.array(gains), np.array(variances)


def choose_xi(probabilities: Values, labels: Values, neighbours: Values) -> float:
    """0, unless the labels are biased and one of `XIS` clearly gains on the intended actions.

    Args:
        probabilities: (n, dimensions, labels), from BC clones that had not seen these steps.
        labels: (n, dimensions).
        neighbours: the labels of each step's nearest neighbour in another episode, or -1.
    """
    if len(labels) < LEAST_LABELS:
        return 0.0
    biased, totals = False, np.zeros((2, len(XIS)))
    for index, recorded in enumerate(labels.T):
        predicted, size = probabilities[:, index], probabilities.shape[2]
        shares = np.bincount(recorded, minlength=size) / len(recorded)
        floors = label_floors(predicted, recorded)
        biased |= _is_biased(floors, shares) and not _is_pattern(
            floors, predicted, recorded, neighbours[:, index]
        )
        totals += _gains(predicted, recorded, shares, floors)
    gains, variances = totals
    clear = (gains >= _LEAST_GAIN) & (gains >= _CLEAR * np.sqrt(variances))
    if not (biased and clear.any()):
        return 0.0
    # Of equals the largest, which leaves the bias the widest margin.
    return XIS[np.flatnonzero(clear & (gains >= gains[clear].max() - _LEAST_GAIN))[-1]]
