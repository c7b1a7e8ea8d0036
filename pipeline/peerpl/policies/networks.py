"""The network: an encoder, the actor's layers and a head, and for PPO a critic beside the actor."""

import itertools
import math

import torch
from torch import Tensor, nn

from peerpl.envs.field_types import field_inputs
from peerpl.envs.spec import EnvSpec
from peerpl.envs.views import ViewMask, hidden_entries
from peerpl.policies.encoders import Encoder, History, encoder_for
from peerpl.policies.flow import FlowHead
from peerpl.policies.header import Architecture
from peerpl.policies.heads import head_for

ACTIVATIONS: dict[str, type[nn.Module]] = {"tanh": nn.Tanh, "relu": nn.ReLU, "silu": nn.SiLU}


def _layers(widths: list[int], activation: str) -> nn.Sequential:
    layers = [(nn.Linear(*pair), ACTIVATIONS[activation]()) for pair in itertools.pairwise(widths)]
    return nn.Sequential(*[*itertools.chain(*layers)][:-1])


class Network(nn.Module):
    """From a batch of observations as the environment gives them to the outputs that `head` reads.

    With history, the batch's second axis has each step's observations, oldest first.
    """

    def __init__(self, env: EnvSpec, architecture: Architecture) -> None:
        super().__init__()
        self.env, self.architecture = env, architecture
        self.view_mask: ViewMask | None = None
        self.encoder: Encoder = encoder_for(env, architecture)
        self.head = head_for(env.action_space, architecture)
        self.history = History(self.encoder.features_dim, architecture)
        if architecture.is_flow:
            widths, outputs = [self.history.features_dim], self.head.width
        else:
            widths, outputs = (
                [self.history.features_dim, *architecture.hidden],
                self.head.chunk * self.head.width,
            )
        self.actor = _layers([*widths, outputs], architecture.activation)
        self.critic = _layers([*widths, 1], architecture.activation) if architecture.critic else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def device(self) -> torch.device:
        return next(self.actor.parameters()).device

    def forward(self, observations: Tensor) -> Tensor:
        return self.after_encoder(self.encoder(observations))

    def after_encoder(self, encoded: Tensor) -> Tensor:
        features = self.history(encoded)
        return self.head.joined(self.actor(features), features)

    def set_view(self, mask: ViewMask | None) -> None:
        """From now on, neither the actor nor the critic sees what `mask` hides."""
        self.view_mask = mask
        self.encoder.hidden = (
            None if mask is None else torch.from_numpy(hidden_entries(mask, self.env)).to(self.device)
        )


def new_network(env: EnvSpec, architecture: Architecture, seed: int) -> Network:
    """With weights that depend on `seed` alone, and outputs that start near zero."""
    network, generator = Network(env, architecture), torch.Generator().manual_seed(seed)
    last = [layers[-1] for layers in (network.actor, network.critic) if layers]
    if isinstance(network.head, FlowHead):
        last = [network.head.exit, *(block.get_submodule("down") for block in network.head.blocks)]
    flow = [*network.actor, *network.head.modules()] if architecture.is_flow else []
    with torch.no_grad():
        for name, layer in network.named_modules():
            if not isinstance(layer, nn.Conv2d | nn.Linear) or name.startswith("encoder.backbone."):
                continue
            weight, bias = layer.weight, layer.get_parameter("bias")
            if architecture.activation == "silu" and (architecture.encoder == "flat" or layer in flow):
                # Biases spread the units' bends over the inputs, which fitting a sharp switch needs.
                size = 0.01 if layer in last else 1 / math.sqrt(weight.shape[1])
                weight.uniform_(-math.sqrt(3) * size, math.sqrt(3) * size, generator=generator)
                bias.uniform_(-size, size, generator=generator)
            else:  # as stable-baselines3 starts its own
                gain = 0.01 if layer in last else math.sqrt(2)
                weight.copy_(nn.init.orthogonal_(torch.empty(weight.shape), gain, generator))
                bias.zero_()
        if env.cameras and env.state_size:  # a few numbers start with as much say as all the cameras
            first = linear_layers(network.actor)[0].weight
            state = env.state_size + field_inputs(env.fields)
            first[:, :state] *= math.sqrt(first.shape[1] / state)
    return network


def linear_layers(layers: nn.Sequential) -> list[nn.Linear]:
    return [layer for layer in layers if isinstance(layer, nn.Linear)]


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    """With any statistics that a pretrained encoder keeps."""
    weights = network.state_dict().items()
    return {name: weight.cpu().contiguous() for name, weight in weights if weight.is_floating_point()}


def set_weights(network: nn.Module, weights: dict[str, Tensor]) -> None:
    """Those that both have."""
    for name, own in network.state_dict().items():
        if name in weights:
            own.copy_(weights[name])
