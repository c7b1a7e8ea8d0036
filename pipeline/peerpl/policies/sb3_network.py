"""The actor of a stable-baselines3 PPO or A2C model, rebuilt from the names and shapes of its weights."""

import math
import re
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.envs.spaces import DiscreteSpace, ObservationSpace, is_bytes
from peerpl.errors import PeerPLError
from peerpl.policies.header import NATURE_CONVOLUTIONS
from peerpl.policies.vecnormalize import Normalisation

_ACTIVATIONS = ("Tanh", "ReLU", "LeakyReLU", "ELU", "GELU", "SiLU", "Mish", "SELU", "Sigmoid", "Softplus")
_KNOWN = re.compile(
    r"((pi_|vf_)?features_extractor\.(cnn\.[024]|linear\.0)|mlp_extractor\.(shared|policy|value)_net\.\d+"
    r"|action_net|value_net)\.(weight|bias)|log_std"
)


def is_transposed(space: ObservationSpace) -> bool:
    """SB3 moves the channels of any grid of bytes to the front, however small it is."""
    return len(space.shape) == 3 and is_bytes(space) and min(space.shape) != space.shape[0]


def _activation(options: dict[str, Any]) -> type[nn.Module]:
    """By the readable copy of the class, which is only ever compared with a list."""
    written = str(options.get("activation_fn", "<class 'torch.nn.modules.activation.Tanh'>"))
    for name in _ACTIVATIONS:
        if written == f"<class 'torch.nn.modules.activation.{name}'>":
            activation: type[nn.Module] = getattr(nn, name)
            return activation
    raise PeerPLError(f"its activation is {written}, and PeerPL knows {', '.join(_ACTIVATIONS)}")


def _layer(weights: dict[str, Tensor], name: str, stride: int | None = None) -> nn.Module:
    weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    outputs, inputs = weight.shape[:2]
    with torch.device("meta"):
        layer = nn.Conv2d(inputs, outputs, weight.shape[2], stride) if stride else nn.Linear(inputs, outputs)
    layer.load_state_dict({"weight": weight.float(), "bias": bias.float()}, assign=True)
    return layer


def _encoder(weights: dict[str, Tensor]) -> list[nn.Module]:
    prefix = "pi_" if "pi_features_extractor.cnn.0.weight" in weights else ""
    name = f"{prefix}features_extractor"
    if f"{name}.cnn.0.weight" not in weights:
        return [nn.Flatten()]
    layers: list[nn.Module] = []
    for index, (_, _, stride) in enumerate(NATURE_CONVOLUTIONS):
        layers += [_layer(weights, f"{name}.cnn.{2 * index}", stride), nn.ReLU()]
    return [*layers, nn.Flatten(), _layer(weights, f"{name}.linear.0"), nn.ReLU()]


class SB3Network(nn.Module):
    """`options` are the model's policy_kwargs. A Gaussian's outputs are its means, then its deviations."""

    log_std: Tensor | None
    statistics: Tensor | None

    def __init__(
        self,
        weights: dict[str, Tensor],
        options: dict[str, Any],
        space: ObservationSpace,
        normalisation: Normalisation | None,
    ) -> None:
        super().__init__()
        if unknown := [name for name in weights if not _KNOWN.fullmatch(name)]:
            raise PeerPLError(
                f"it has the weight {unknown[0]}, so it is not a PPO or A2C model with SB3's own MLP or CNN"
            )
        for option in ("squash_output", "use_expln"):
            if options.get(option):
                raise PeerPLError(f"it was made with {option}, which PeerPL does not read")
        extractor = str(options.get("features_extractor_class", "stable_baselines3."))
        if "stable_baselines3." not in extractor:
            raise PeerPLError(f"it has a features extractor of its own, {extractor}")
        layers = _encoder(weights)
        for part in ("shared_net", "policy_net"):
            index = 0
            while f"mlp_extractor.{part}.{index}.weight" in weights:
                layers += [_layer(weights, f"mlp_extractor.{part}.{index}"), _activation(options)()]
                index += 2
        self.body, self.action_net = nn.Sequential(*layers), _layer(weights, "action_net")
        self.register_buffer("log_std", weights["log_std"].float() if "log_std" in weights else None)
        columns = normalisation and [torch.from_numpy(column) for column in normalisation]
        self.register_buffer("statistics", torch.stack(columns) if columns else None)
        self._space = space
        self.binary = False  # whether each output is the log-odds of a 1, as for MultiBinary actions
        is_image = len(space.shape) == 3 and is_bytes(space)
        self._scaled = is_image and bool(options.get("normalize_images", True)) and normalisation is None
        self._transposed = is_transposed(space)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def device(self) -> torch.device:
        return next(self.action_net.parameters()).device

    def logits(self, observations: Tensor) -> Tensor:
        if isinstance(self._space, DiscreteSpace):
            observations = functional.one_hot(observations - self._space.start, self._space.n)
        if self.statistics is not None:
            mean, std, clip = self.statistics
            flat = (observations.reshape(-1, math.prod(self._space.shape)) - mean) / std
            observations = flat.clamp(-clip, clip).reshape(observations.shape)
        inputs = observations.float() / 255 if self._scaled else observations.float()
        inputs = inputs.permute(0, 3, 1, 2) if self._transposed else inputs
        latent = self.body(inputs if inputs.ndim > 1 else inputs[:, None])
        outputs: Tensor = self.action_net(latent)
        if self.binary:
            return torch.stack([torch.zeros_like(outputs), outputs], dim=2).flatten(1)
        if self.log_std is None:
            return outputs
        std = self.log_std.exp()
        if std.ndim == 2:  # gSDE, whose noise has this deviation at each step
            std = (latent.square() @ std.square() + 1e-6).sqrt()
        return torch.cat([outputs, std.expand_as(outputs)], dim=1)
