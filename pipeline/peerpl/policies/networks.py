"""The network: an encoder, the actor's layers and a head, and for PPO a critic beside the actor."""

import itertools
import math

import torch
from torch import Tensor, nn

from peerpl.envs.spec import EnvSpec
from peerpl.envs.views import ViewMask, hidden_entries
from peerpl.policies.encoders import Encoder, encoder_for
from peerpl.policies.header import Architecture
from peerpl.policies.heads import head_for

ACTIVATIONS: dict[str, type[nn.Module]] = {"tanh": nn.Tanh, "relu": nn.ReLU, "silu": nn.SiLU}


def _layers(widths: list[int], activation: str) -> nn.Sequential:
    layers = [(nn.Linear(*pair), ACTIVATIONS[activation]()) for pair in itertools.pairwise(widths)]
    return nn.Sequential(*[*itertools.chain(*layers)][:-1])


class Network(nn.Module):
    """From a batch of observations as the environment gives them to the outputs that `head` reads."""

    def __init__(self, env: EnvSpec, architecture: Architecture) -> None:
        super().__init__()
        self.env, self.architecture = env, architecture
        self.view_mask: ViewMask | None = None
        self.encoder: Encoder = encoder_for(env, architecture)
        self.head = head_for(env.action_space, architecture)
        widths = [self.encoder.features_dim, *architecture.hidden]
        self.actor = _layers([*widths, self.head.width], architecture.activation)
        self.critic = _layers([*widths, 1], architecture.activation) if architecture.critic else None
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def device(self) -> torch.device:
        return next(self.actor.parameters()).device

    def forward(self, observations: Tensor) -> Tensor:
        outputs: Tensor = self.actor(self.encoder(observations))
        return outputs

    def set_view(self, mask: ViewMask | None) -> None:
        """From now on, neither the actor nor the critic sees what `mask` hides."""
        self.view_mask = mask
        self.encoder.hidden = (
            None if mask is None else torch.from_numpy(hidden_entries(mask, self.env)).to(self.device)
        )


def new_network(env: EnvSpec, architecture: Architecture, seed: int) -> Network:
    """With weights that depend on `seed` alone, and outputs that start near zero."""
    network, generator = Network(env, architecture), torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for layer in network.encoder.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.weight.copy_(
                    nn.init.orthogonal_(torch.empty(layer.weight.shape), math.sqrt(2), generator)
                )
                layer.get_parameter("bias").zero_()
        for layers in filter(None, (network.actor, network.critic)):
            for layer in linear_layers(layers):
                size = 0.01 if layer is layers[-1] else 1 / math.sqrt(layer.in_features)
                layer.weight.uniform_(-math.sqrt(3) * size, math.sqrt(3) * size, generator=generator)
                layer.bias.uniform_(-size, size, generator=generator)
    return network


def linear_layers(layers: nn.Sequential) -> list[nn.Linear]:
    return [layer for layer in layers if isinstance(layer, nn.Linear)]


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    return {name: weight.detach().cpu().contiguous() for name, weight in network.named_parameters()}


def set_weights(network: nn.Module, weights: dict[str, Tensor]) -> None:
    """Those that both have."""
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name in weights:
                parameter.copy_(weights[name])
