"""Many small networks as one module, with each layer's weights stacked over the members."""

import copy
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.policies.encoders import Encoder, FlatEncoder
from peerpl.policies.field_inputs import FieldInputs
from peerpl.policies.networks import Network, linear_layers
from peerpl.runtime.records import given

_VECTOR = 16  # float32 values in the widest SIMD register
Layer = tuple[Tensor, Tensor]  # (members, outputs, inputs) weights and (members, outputs, 1) biases


def _tanh(values: Tensor) -> Tensor:
    """By way of the sigmoid: on AMD processors torch's own takes over a quarter of a training step."""
    return values.mul_(2).sigmoid_().mul(2).sub_(1)


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": _tanh,
    "relu": torch.relu_,
    "silu": functional.silu,
}


class StackedLayers(nn.Module):
    """Inputs and outputs are (members, features, batch).

    The batch goes last so that even a layer with two outputs works on long rows. No weight belongs to two
    members, so the sum of their losses gives each its own gradient.
    """

    def __init__(self, layers: Sequence[Layer], activation: str) -> None:
        super().__init__()
        self._activation = _ACTIVATIONS[activation]
        self._shapes: list[tuple[int, ...]] = []
        self._stored: list[Tensor] = []
        for index, (weight, bias) in enumerate(layers):
            self._add(f"weight{index}", weight)
            self._add(f"bias{index}", bias)

    def _add(self, name: str, values: Tensor) -> None:
        """Adam's kernel rounds the ragged end of a tensor differently from its full vectors. Padding each
        member's share to whole vectors makes its numbers the same wherever it stands in a population.
        """
        stored = values.detach().float()
        if padding := -values[0].numel() % _VECTOR:
            stored = functional.pad(stored.flatten(1), (0, padding))
        self.register_parameter(name, parameter := nn.Parameter(stored))
        self._stored.append(parameter)
        self._shapes.append(tuple(values.shape[1:]))

    def layers(self) -> list[Layer]:
        """Views of the parameters."""
        views = [
            stored if stored.ndim == 3 else stored[:, : rows * columns].view(-1, rows, columns)
            for stored, (rows, columns) in zip(self._stored, self._shapes, strict=True)
        ]
        return list(zip(views[::2], views[1::2], strict=True))

    def forward(self, inputs: Tensor) -> Tensor:
        *hidden, (last_weight, last_bias) = self.layers()
        for weight, bias in hidden:
            inputs = self._activation(torch.baddbmm(bias, weight, inputs))
        return torch.baddbmm(last_bias, last_weight, inputs)


def _fields_of(encoder: Encoder) -> FieldInputs | None:
    return encoder.fields if isinstance(encoder, FlatEncoder) else None


class Population(nn.Module):
    """Networks of one architecture, from (members, batch, ...) observations to (members, batch, width).

    They share one encoder and one head. So a CNN or a flow head, which has weights, is a population of one.
    Only the vectors of categories are each member's own.
    """

    def __init__(self, networks: Sequence[Network]) -> None:
        super().__init__()
        self._networks, first = list(networks), networks[0]
        self.encoder, self.history, self.head = first.encoder, first.history, first.head
        if len(networks) > 1 and (owned := [own for one in networks if (own := _fields_of(one.encoder))]):
            self.encoder = copy.deepcopy(first.encoder)
            self.encoder.fields = FieldInputs.stacked(owned)
        self.actors = StackedLayers(
            [
                (torch.stack([one.weight for one in same]), torch.stack([one.bias[:, None] for one in same]))
                for same in zip(*(linear_layers(network.actor) for network in networks), strict=True)
            ],
            first.architecture.activation,
        )

    def forward(self, observations: Tensor) -> Tensor:
        features = self.history(self.encoder(observations.flatten(0, 1))).view(*observations.shape[:2], -1)
        return self.head.joined(self.actors(features.mT).mT, features)

    def member(self, index: int) -> Network:
        """A copy, with its weights as they are now."""
        network = copy.deepcopy(self._networks[index])
        for layer, (weight, bias) in zip(linear_layers(network.actor), self.actors.layers(), strict=True):
            layer.load_state_dict({"weight": weight[index], "bias": bias[index, :, 0]})
        if fields := _fields_of(self.encoder):
            given(_fields_of(network.encoder)).load_state_dict(fields.weights_of(index))
        return network
