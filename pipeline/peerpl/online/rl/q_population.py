"""Many small Q-networks as one module."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from peerpl.policies.stacked import StackedLayers
from peerpl.runtime.seeds import Stream, generator


class QPopulation(StackedLayers):
    """ReLU networks with Glorot-uniform weights, each from its own seed.

    A dueling head gives Q = V + A - mean(A) from one more output.
    """

    def __init__(self, widths: Sequence[int], seeds: Sequence[int], *, dueling: bool) -> None:
        streams, layers = [generator(seed, Stream.WEIGHTS) for seed in seeds], []
        for inputs, outputs in itertools.pairwise([*widths[:-1], widths[-1] + 1 if dueling else widths[-1]]):
            limit = np.sqrt(6 / (inputs + outputs))
            weights = np.array([rng.uniform(-limit, limit, (outputs, inputs)) for rng in streams])
            layers.append((torch.from_numpy(weights), torch.zeros(len(seeds), outputs, 1)))
        super().__init__(layers, "relu")
        self._dueling = dueling

    def _combine(self, outputs: Tensor) -> Tensor:
        if not self._dueling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - advantages.mean(dim=1, keepdim=True)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._combine(super().forward(inputs))

    def layers_of(self, member: int) -> list[tuple[Tensor, Tensor]]:
        """One member's weights and biases. The dueling head is linear, so it folds into the last layer."""
        *hidden, head = ((weight[member, None], bias[member, None]) for weight, bias in self.layers())
        layers = [*hidden, (self._combine(head[0]), self._combine(head[1]))]
        return [(weight[0].detach(), bias[0, :, 0].detach()) for weight, bias in layers]
