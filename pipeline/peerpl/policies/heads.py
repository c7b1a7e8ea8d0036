"""From a network's outputs to actions."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr, ndtri

from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import Array, BoxSpace
from peerpl.objectives.exploration import Boltzmann, Exploration
from peerpl.objectives.sampling import sample


class Choice(NamedTuple):
    """One row for each observation.

    Attributes:
        clean, noisy: actions as the environment takes them, before and after injected noise.
        entropy: in nats, summed over the dimensions.
        top_probability: of the most likely label, averaged over the dimensions; NaN for a Gaussian.
    """

    clean: Array
    noisy: Array
    entropy: Array
    top_probability: Array


class CategoricalHead:
    """An independent choice of label for each dimension."""

    def __init__(self, coding: ActionCoding, exploration: Exploration | None = None) -> None:
        self.coding, self._exploration = coding, exploration or Boltzmann()
        self.dimensions = len(coding.sizes)

    def probabilities(self, outputs: Array) -> Array:
        """(n, dimensions, labels), with zeros after the last label of a smaller dimension."""
        sizes = self.coding.sizes
        if min(sizes) == max(sizes):
            return self._exploration.probabilities(outputs.reshape(len(outputs), len(sizes), sizes[0]))
        padded = np.zeros((len(outputs), len(sizes), max(sizes)))
        for dimension, values in enumerate(self.coding.by_dimension(outputs)):
            padded[:, dimension, : sizes[dimension]] = self._exploration.probabilities(values)
        return padded

    def choose(self, outputs: Array, draws: Array, greedy: bool, noise: Sequence[Array] = ()) -> Choice:
        """`draws` are uniform, (n, 2, dimensions). `noise` has a confusion matrix for each dimension."""
        probabilities = self.probabilities(outputs)
        labels = probabilities.argmax(axis=2) if greedy else sample(probabilities, draws[:, 0])
        clean = noisy = self.coding.actions(labels)
        if noise:
            corrupted = [sample(matrix[labels[:, d]], draws[:, 1, d]) for d, matrix in enumerate(noise)]
            noisy = self.coding.actions(np.stack(corrupted, axis=1))
        top = probabilities.max(axis=2).sum(axis=1) / self.dimensions
        return Choice(clean, noisy, entr(probabilities).sum(axis=(1, 2)), top)


class GaussianHead:
    """For outside experts with continuous actions. The outputs are the means, then the deviations."""

    def __init__(self, space: BoxSpace) -> None:
        self._space, self._limits = space, space.limits()
        self.dimensions = math.prod(space.shape)

    def choose(self, outputs: Array, draws: Array, greedy: bool, noise: Sequence[Array] = ()) -> Choice:
        mean, std = np.split(outputs, 2, axis=1)
        values = mean if greedy else mean + std * ndtri(np.maximum(draws[:, 0], 2.0**-53))
        actions = values.reshape(-1, *self._space.shape).clip(*self._limits).astype(self._space.dtype)
        entropy = np.log(np.maximum(std, 1e-30) * math.sqrt(2 * math.pi * math.e)).sum(axis=1)
        return Choice(actions, actions, entropy, np.full(len(actions), np.nan))
