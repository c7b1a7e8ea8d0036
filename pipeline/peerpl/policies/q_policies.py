"""Action values as ordinary networks, so that they are saved, evaluated and recorded like any policy."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.objectives.exploration import Exploration
from peerpl.policies.header import Architecture
from peerpl.policies.networks import Network, linear_layers


def layered_policy(
    env: EnvSpec, layers: Sequence[tuple[Tensor, Tensor]], exploration: Exploration
) -> tuple[Architecture, Network]:
    """A ReLU network with these (outputs, inputs) weights and biases as its actor."""
    hidden = tuple(len(bias) for _, bias in layers[:-1])
    architecture = Architecture(encoder="flat", hidden=hidden, activation="relu", exploration=exploration)
    network = Network(env, architecture).requires_grad_(False)
    for layer, (weight, bias) in zip(linear_layers(network.actor), layers, strict=True):
        layer.load_state_dict({"weight": weight, "bias": bias})
    return architecture, network


def table_policy(
    env: EnvSpec, q: Array, exploration: Exploration, known: Array | None = None
) -> tuple[Architecture, Network]:
    """A (states, actions) table is one linear layer on one-hot states.

    Actions that are not `known` to be legal come last, so that greedy play avoids them even without a mask.
    """
    q = q if known is None else np.where(known, q, q[known].min() - 1)
    return layered_policy(env, [(torch.tensor(q.T), torch.zeros(q.shape[1]))], exploration)
