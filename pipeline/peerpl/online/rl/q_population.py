"""Many small Q-networks as one module, with each layer's weights stacked over the members."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.envs.spaces import Array
from peerpl.runtime.seeds import Stream, generator

_VECTOR = 16  # float32 values in the widest SIMD register


class QPopulation(nn.Module):
    """ReLU networks with Glorot-uniform weights, each from its own seed.

    Inputs and outputs are (members, features, batch). The batch goes last so that even a layer with two
    outputs works on long rows. A dueling head gives Q = V + A - mean(A) from one more output.
    """

    def __init__(self, widths: Sequence[int], seeds: Sequence[int], *, dueling: bool) -> None:
        super().__init__()
        self._dueling = dueling
        streams = [generator(seed, Stream.WEIGHTS) for seed in seeds]
        self._shapes: list[tuple[int, int]] = []
        self._stored: list[Tensor] = []
        for index, (inputs, outputs) in enumerate(itertools.pairwise([*widths[:-1], widths[-1] + dueling])):
            limit = np.sqrt(6 / (inputs + outputs))
            self._add(
                f"weight{index}", np.array([rng.uniform(-limit, limit, (outputs, inputs)) for rng in streams])
            )
            self._add(f"bias{index}", np.zeros((len(seeds), outputs, 1)))

    def _add(self, name: str, values: Array) -> None:
        """Adam's kernel rounds the ragged end of a tensor differently from its full vectors. Padding each
        member's share to whole vectors makes its numbers the same wherever it stands in a population.
        """
        stored = torch.tensor(values, dtype=torch.float32)
        if padding := -values[0].size % _VECTOR:
            stored = functional.pad(stored.flatten(1), (0, padding))
        self.register_parameter(name, parameter := nn.Parameter(stored))
        self._stored.append(parameter)
        self._shapes.append(values.shape[1:])

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        """Views of the (members, outputs, inputs) weights and (members, outputs, 1) biases."""
        views = [
            stored if stored.ndim == 3 else stored[:, : rows * columns].view(-1, rows, columns)
            for stored, (rows, columns) in zip(self._stored, self._shapes, strict=True)
        ]
        return list(zip(views[::2], views[1::2], strict=True))

    def _combine(self, outputs: Tensor) -> Tensor:
        if not self._dueling:
            return outputs
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - advantages.mean(dim=1, keepdim=True)

    def forward(self, inputs: Tensor) -> Tensor:
        *hidden, (last_weight, last_bias) = self.layers()
        for weight, bias in hidden:
            inputs = torch.baddbmm(bias, weight, inputs).relu_()
        return self._combine(torch.baddbmm(last_bias, last_weight, inputs))

    def layers_of(self, member: int) -> list[tuple[Tensor, Tensor]]:
        """One member's weights and biases. The dueling head is linear, so it folds into the last layer."""
        *hidden, head = ((weight[member, None], bias[member, None]) for weight, bias in self.layers())
        layers = [*hidden, (self._combine(head[0]), self._combine(head[1]))]
        return [(weight[0].detach(), bias[0, :, 0].detach()) for weight, bias in layers]
