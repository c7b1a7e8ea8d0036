"""From observations as the environment gives them to a row of features for each."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.envs.field_types import field_inputs
from peerpl.envs.spaces import BoxSpace, DiscreteSpace, is_bytes
from peerpl.envs.spec import EnvSpec
from peerpl.policies.field_inputs import FieldInputs
from peerpl.policies.header import NATURE_CONVOLUTIONS, NATURE_FEATURES, Architecture
from peerpl.runtime.calls import load

_LARGEST_CHANGE = 5.0
_ENCODERS = {
    "flat": "peerpl.policies.encoders:FlatEncoder",
    "nature-cnn": "peerpl.policies.encoders:NatureEncoder",
    "keypoints": "peerpl.policies.cameras:KeypointEncoder",
    "pretrained": "peerpl.policies.pretrained:PretrainedEncoder",
}


def computing_in(bfloat16: bool, inputs: Tensor) -> AbstractContextManager[object]:
    return torch.autocast(inputs.device.type, torch.bfloat16) if bfloat16 else nullcontext()


class Encoder(nn.Module):
    """
    Attributes:
        features_dim: the width of its output.
        hidden: marks the inputs that are set to zero, if any are.
        in_bfloat16: whether any layers that it has compute in that type. Weights and output stay float32.
    """

    hidden: Tensor | None

    def __init__(self, features: int) -> None:
        super().__init__()
        self.features_dim, self.in_bfloat16 = features, False
        self.register_buffer("hidden", None, persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        raise NotImplementedError


class Encoded(Encoder):
    """Stands in for an encoder whose features were computed beforehand."""

    def forward(self, observations: Tensor) -> Tensor:
        return observations.reshape(-1, self.features_dim)


class FlatEncoder(Encoder):
    """A Box or a state flattened, or a Discrete as a one-hot vector. It is standardised, and then masked.

    A standardisation leaves a category's position and a NaN as they are, for `fields` to read.
    """

    mean: Tensor | None
    std: Tensor | None
    ends: Tensor | None

    def __init__(self, env: EnvSpec, architecture: Architecture) -> None:
        self._size = architecture.vector_inputs(env)
        super().__init__(self._size + field_inputs(env.fields))
        self.fields = FieldInputs(env.fields) if field_inputs(env.fields) else None
        state = BoxSpace(shape=(env.state_size or 1,), dtype="float32")
        self._space = state if env.cameras else env.observation_space
        self._is_bytes, self._has_gaps = is_bytes(self._space), self.fields is not None
        scaling = architecture.standardisation
        # In float32, times near 1.7e9 are 128 seconds apart, so the mean comes off before that rounding.
        precision = torch.float32 if np.can_cast(self._space.dtype, "float32") else torch.float64
        mean = torch.tensor(scaling.mean, dtype=precision) if scaling else None
        self.register_buffer("mean", mean, persistent=False)
        ends = torch.tensor(scaling.ends(), dtype=precision) if scaling and scaling.limits else None
        self.register_buffer("ends", ends, persistent=False)
        self.register_buffer("std", torch.tensor(scaling.std) if scaling else None, persistent=False)

    def forward(self, observations: Tensor) -> Tensor:
        if isinstance(self._space, DiscreteSpace):
            flat = functional.one_hot(observations.long().flatten() - self._space.start, self._space.n)
        else:
            flat = observations.reshape(-1, self._size)
        if self.ends is not None:
            clipped = torch.minimum(torch.maximum(flat.to(self.ends.dtype), self.ends[0]), self.ends[1])
            # Not every runtime of ONNX keeps a NaN through a minimum.
            flat = clipped.masked_fill(flat.isnan(), torch.nan) if self._has_gaps else clipped
        if self.mean is not None and self.std is not None:
            flat = (flat.to(self.mean.dtype) - self.mean).float() / self.std
        else:
            flat = flat.float() / 255 if self._is_bytes else flat.float()
        flat = flat if self.hidden is None else flat.masked_fill(self.hidden.flatten(), 0)
        return flat if self.fields is None else self.fields.forward(flat)


class NatureEncoder(Encoder):
    """The CNN of Mnih et al. (2015), in the channels-last layout that is fastest on a CPU."""

    def __init__(self, env: EnvSpec, architecture: Architecture) -> None:
        super().__init__(NATURE_FEATURES)
        inputs = architecture.flat_inputs(env)
        assert env.image_shape is not None
        self._shape, self._channels_last = env.image_shape, env.channels_last
        self._is_bytes = is_bytes(env.observation_space)
        layers: list[nn.Module] = []
        channels = self._shape[0]
        for filters, kernel, stride in NATURE_CONVOLUTIONS:
            layers += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)]
            channels = filters
        # Flattening changes the layout, and a ReLU's backward pass is slow across two layouts.
        self.cnn = nn.Sequential(*layers[:-1], nn.Flatten(), nn.ReLU())
        self.linear = nn.Sequential(nn.Linear(inputs, NATURE_FEATURES), nn.ReLU(inplace=True))

    def forward(self, observations: Tensor) -> Tensor:
        with computing_in(self.in_bfloat16, observations):
            return self._features(observations, torch.bfloat16 if self.in_bfloat16 else torch.float32).float()

    def _features(self, observations: Tensor, precision: torch.dtype) -> Tensor:
        if self.hidden is not None:
            observations = observations * ~self.hidden
        if self._channels_last:
            observations = observations.reshape(-1, *self._shape[1:], self._shape[0])
        else:  # stacking the planes takes half the time of torch's own change of layout
            observations = torch.stack(observations.reshape(-1, *self._shape).unbind(1), dim=3)
        first, _, second, *rest = self.cnn.children()
        assert isinstance(first, nn.Conv2d)
        assert isinstance(second, nn.Conv2d)
        # Scaling the kernel is the same as scaling the pixels, and spares a pass over the batch.
        kernel = first.weight / 255 if self._is_bytes else first.weight
        images = _strided(observations.permute(0, 3, 1, 2).to(precision), kernel, first).relu_()
        images = _strided(images, second.weight, second)
        for layer in rest:
            images = layer(images)
        features: Tensor = self.linear(images)
        return features


def _strided(images: Tensor, kernel: Tensor, layer: nn.Conv2d) -> Tensor:
    """On a CPU the backward pass takes a fifth less with a stride's columns viewed as further channels."""
    stride = layer.stride[1]
    is_training = torch.is_grad_enabled() and not torch.compiler.is_exporting()
    if is_training and images.is_cpu and images.dtype == torch.float32 and images.shape[3] % stride == 0:
        images, kernel = (
            one.permute(0, 2, 3, 1).unflatten(2, (-1, stride)).flatten(3).permute(0, 3, 1, 2)
            for one in (images, kernel)
        )
        return functional.conv2d(images, kernel, layer.bias, (stride, 1))
    return functional.conv2d(images, kernel, layer.bias, stride)


class History(nn.Module):
    """From the features of each of a step's observations to the latest's, and their change at each step.

    A change is small beside the features, and is what shows motion, so it is scaled up, within limits. An
    angle also comes as its sine and cosine, which do not jump where it wraps.
    """

    scale: Tensor
    angles: Tensor
    radians: Tensor

    def __init__(self, features: int, architecture: Architecture) -> None:
        super().__init__()
        known, periods = architecture.change_scale, architecture.periods
        self._shape, self.features_dim = (
            (architecture.history, features),
            architecture.history * features + 2 * len(periods),
        )
        constants = {
            "scale": torch.tensor([*known, *[1.0] * (features - len(known))]),
            "angles": torch.tensor(list(periods), dtype=torch.int64),
            "radians": 2 * torch.pi / torch.tensor(list(periods.values())),
        }
        for name, values in constants.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        if self.features_dim == self._shape[1]:
            return features
        *earlier, latest = steps = features.reshape(-1, *self._shape).unbind(1)
        changes = ((after - before) / self.scale for before, after in zip(earlier, steps[1:], strict=True))
        parts = [latest, *(one.clamp(-_LARGEST_CHANGE, _LARGEST_CHANGE) for one in changes)]
        if len(self.angles):
            angles = latest.index_select(1, self.angles) * self.radians
            parts += [2**0.5 * angles.sin(), 2**0.5 * angles.cos()]
        return torch.cat(parts, dim=1)


def encoder_for(env: EnvSpec, architecture: Architecture) -> Encoder:
    encoder: Encoder = load(_ENCODERS[architecture.encoder])(env, architecture)
    return encoder
