"""How action values become action probabilities."""

from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from peerpl.objectives.legal import ILLEGAL
from peerpl.runtime.records import Fraction, Positive, Record

Values = NDArray[Any]


class Boltzmann(Record):
    """P(a) proportional to exp(Q(a) / temperature). At temperature 1 this is the softmax of logits."""

    type: Literal["boltzmann"] = "boltzmann"
    temperature: Positive = 1.0

    def probabilities(self, values: Values) -> Values:
        weights = np.exp((values - values.max(axis=-1, keepdims=True)) / self.temperature)
        result: Values = weights / weights.sum(axis=-1, keepdims=True)
        return result


class EpsilonGreedy(Record):
    """A uniform legal action with probability epsilon, and otherwise one of the best."""

    type: Literal["epsilon-greedy"] = "epsilon-greedy"
    epsilon: Fraction

    def probabilities(self, values: Values) -> Values:
        best = values == values.max(axis=-1, keepdims=True)
        greedy, legal = best / best.sum(axis=-1, keepdims=True), values != ILLEGAL
        result: Values = (1 - self.epsilon) * greedy + self.epsilon * legal / legal.sum(-1, keepdims=True)
        return result


Exploration = Annotated[Boltzmann | EpsilonGreedy, Field(discriminator="type")]
