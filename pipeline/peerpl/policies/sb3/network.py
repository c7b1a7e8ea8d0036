"""The actor of a stable-baselines3 PPO, A2C or DQN model, rebuilt from its weights' names and shapes."""

import re
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from peerpl.errors import PeerPLError
from peerpl.policies.header import NATURE_CONVOLUTIONS
from peerpl.policies.sb3.inputs import Inputs
from peerpl.policies.sb3.vecnormalize import Normalisation

_ACTIVATIONS = ("Tanh", "ReLU", "LeakyReLU", "ELU", "GELU", "SiLU", "Mish", "SELU", "Sigmoid", "Softplus")
_KNOWN = re.compile(
    r"((pi_|vf_|q_net(_target)?\.)?features_extractor\.(cnn\.[024]|linear\.0)"
    r"|(mlp_extractor\.(shared|policy|value)_net|q_net(_target)?\.q_net)\.\d+"
    r"|action_net|value_net)\.(weight|bias)|log_std|(pi_|vf_)?features_extractor\.ends"
)
Q_LAYERS = "q_net.q_net"
ENDS = "features_extractor.ends"  # of the inputs, where our own extractor clips them


def _activation(options: dict[str, Any], default: type[nn.Module]) -> type[nn.Module]:
    """By the readable copy of the class, which is only ever compared with a list."""
    written = str(options.get("activation_fn", default))
    for name in _ACTIVATIONS:
        activation: type[nn.Module] = getattr(nn, name)
        if written == str(activation):
            return activation
    raise PeerPLError(f"its activation is {written}, and PeerPL knows {', '.join(_ACTIVATIONS)}")


def _check_known(weights: dict[str, Tensor], options: dict[str, Any]) -> None:
    if unknown := [name for name in weights if not _KNOWN.fullmatch(name)]:
        raise PeerPLError(
            f"it has the weight {unknown[0]}, so it is not a PPO, A2C or DQN model with SB3's own MLP or CNN"
        )
    for option in ("squash_output", "use_expln"):
        if options.get(option):
            raise PeerPLError(f"it was made with {option}, which PeerPL does not read")
    extractor = options.get("features_extractor_class")
    if extractor and not re.match(r"<class '(stable_baselines3|peerpl\.sb3)\.", extractor):
        raise PeerPLError(f"it has a features extractor of its own, {extractor}")


def _layer(weights: dict[str, Tensor], name: str, stride: int | None = None) -> nn.Module:
    weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    outputs, inputs = weight.shape[:2]
    with torch.device("meta"):
        layer = nn.Conv2d(inputs, outputs, weight.shape[2], stride) if stride else nn.Linear(inputs, outputs)
    layer.load_state_dict({"weight": weight.float(), "bias": bias.float()}, assign=True)
    return layer


def _encoder(weights: dict[str, Tensor]) -> list[nn.Module]:
    names = (f"{prefix}features_extractor" for prefix in ("q_net.", "pi_", ""))
    if (name := next((name for name in names if f"{name}.cnn.0.weight" in weights), None)) is None:
        return [nn.Flatten()]
    layers: list[nn.Module] = []
    for index, (_, _, stride) in enumerate(NATURE_CONVOLUTIONS):
        layers += [_layer(weights, f"{name}.cnn.{2 * index}", stride), nn.ReLU()]
    return [*layers, nn.Flatten(), _layer(weights, f"{name}.linear.0"), nn.ReLU()]


def _numbered(weights: dict[str, Tensor], name: str) -> list[str]:
    """The linear layers of a sequence in which they alternate with activations."""
    count = sum(key.startswith(f"{name}.") and key.endswith(".weight") for key in weights)
    return [f"{name}.{2 * index}" for index in range(count)]


class SB3Network(nn.Module):
    """`options` are the model's policy_kwargs. A Gaussian's outputs are its means, then its deviations.

    With `binary`, each of the model's outputs is the log-odds of a 1, as PPO has for MultiBinary actions.
    """

    log_std: Tensor | None
    statistics: Tensor | None
    columns: Tensor
    scale: Tensor
    marks: Tensor | None
    ends: Tensor | None

    def __init__(
        self,
        weights: dict[str, Tensor],
        options: dict[str, Any],
        inputs: Inputs,
        normalisation: Normalisation | None,
        *,
        binary: bool,
    ) -> None:
        super().__init__()
        _check_known(weights, options)
        q_layers = _numbered(weights, Q_LAYERS)
        *hidden, last = q_layers or [
            *_numbered(weights, "mlp_extractor.shared_net"),
            *_numbered(weights, "mlp_extractor.policy_net"),
            "action_net",
        ]
        layers = _encoder(weights)
        for name in hidden:
            layers += [_layer(weights, name), _activation(options, nn.ReLU if q_layers else nn.Tanh)()]
        self.body, self.action_net = nn.Sequential(*layers), _layer(weights, last)
        self.register_buffer("log_std", weights["log_std"].float() if "log_std" in weights else None)
        self.register_buffer("statistics", normalisation and torch.from_numpy(np.stack(normalisation)))
        self.register_buffer("columns", torch.from_numpy(inputs.columns))
        pixels = inputs.pixels & bool(options.get("normalize_images", True))
        self.register_buffer("scale", torch.from_numpy(np.where(pixels, 255, 1)).float())
        self.register_buffer("marks", torch.from_numpy(inputs.marks) if inputs.one_hot.any() else None)
        self.register_buffer("ends", weights.get(ENDS))
        self._in_order = np.array_equal(inputs.columns, np.arange(len(inputs.columns)))
        self._shape, self._binary = inputs.shape, binary
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def device(self) -> torch.device:
        return self.columns.device

    def _inputs(self, observations: Tensor) -> Tensor:
        flat = observations.reshape(len(observations), -1)
        if self.statistics is not None:
            mean, std, clip = self.statistics
            flat = ((flat - mean) / std).clamp(-clip, clip)
        # Gathering would add a fifth to the time of an Atari step.
        inputs = flat.float() if self._in_order else flat.float().index_select(1, self.columns)
        if self.marks is not None:
            inputs = torch.where(self.marks.isnan(), inputs, inputs == self.marks)
        inputs = inputs / self.scale
        return (inputs if self.ends is None else inputs.clamp(*self.ends)).reshape(-1, *self._shape)

    def forward(self, observations: Tensor) -> Tensor:
        latent = self.body(self._inputs(observations))
        outputs: Tensor = self.action_net(latent)
        if self._binary:
            return torch.stack([torch.zeros_like(outputs), outputs], dim=2).flatten(1)
        if self.log_std is None:
            return outputs
        std = self.log_std.exp()
        if std.ndim == 2:  # gSDE, whose noise has this deviation at each step
            std = (latent.square() @ std.square() + 1e-6).sqrt()
        return torch.cat([outputs, std.expand_as(outputs)], dim=1)
