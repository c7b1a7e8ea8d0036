"""A pretrained backbone that all cameras share, and a small layer that reads its features of each."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.envs.field_types import field_inputs
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.backbones import build
from peerpl.policies.cameras import CameraEncoder
from peerpl.policies.encoders import Encoder, computing_in
from peerpl.policies.field_inputs import FieldInputs
from peerpl.policies.header import Architecture
from peerpl.policies.shapes import CAMERA_FEATURES, FAMILIES, frame_shapes
from peerpl.runtime.records import given

_LONGEST_SIDE = 224  # at which such models are trained. A smaller frame stays small, which is much faster.
_SIZE = 0.25  # of a camera's features, which would otherwise drown the few numbers of a state


class Readout(Encoder):
    """From `PretrainedEncoder.rows` to features. Frames of one scene differ little, so it standardises."""

    mean: Tensor
    std: Tensor

    def __init__(self, env: EnvSpec, cameras: int, pooled: int, fields: FieldInputs | None) -> None:
        super().__init__((state := env.state_size) + field_inputs(env.fields) + cameras * CAMERA_FEATURES)
        self.fields = fields
        self._state, self._shape, self.inputs = state, (cameras, pooled), state + cameras * pooled
        self.register_buffer("mean", torch.zeros(self._shape))
        self.register_buffer("std", torch.ones(cameras, 1))
        self.layers = nn.ModuleList(nn.Linear(pooled, CAMERA_FEATURES) for _ in range(cameras))

    def _pooled(self, rows: Tensor) -> Tensor:
        return rows[:, self._state :].reshape(-1, *self._shape)

    def standardise(self, rows: Tensor) -> None:
        pooled = self._pooled(rows)
        self.mean.copy_(pooled.mean(dim=0))
        spread = (pooled - self.mean).square().mean(dim=(0, 2)).sqrt()[:, None]
        self.std.copy_(torch.where(spread > 1e-6, spread, 1))

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows.reshape(-1, rows.shape[-1])
        pooled = ((self._pooled(rows) - self.mean) / self.std).unbind(1)
        with computing_in(self.in_bfloat16, rows):
            features = [layer(own) for layer, own in zip(self.layers, pooled, strict=True)]
        # Adam moves thousands of weights at once, so each camera's features need their size held.
        features = [_SIZE * functional.layer_norm(own.float(), (CAMERA_FEATURES,)) for own in features]
        state = rows[:, : self._state]
        return torch.cat([state if self.fields is None else self.fields(state), *features], dim=1)


def _averaging(size: int, cells: int) -> Tensor:
    """A (size, cells) matrix that pools adaptively, which ONNX has no operation for."""
    return functional.adaptive_avg_pool1d(torch.eye(size), cells)


class PretrainedEncoder(CameraEncoder):
    colours: Tensor

    def __init__(self, env: EnvSpec, architecture: Architecture) -> None:
        super().__init__(env, architecture)
        self.described, shapes = given(architecture.backbone), frame_shapes(env)
        if odd := {channels for *_, channels in shapes} - {1, 3}:
            raise PeerPLError(f"a pretrained encoder takes grey or RGB frames, not {min(odd)} channels")
        self.backbone = build(self.described)
        fields = None
        if self.state is not None:  # categories go on learning while the backbone is frozen
            fields, self.state.fields = self.state.fields, None
        self.readout = Readout(env, len(shapes), self.described.pooled, fields)
        colours = 255 * torch.tensor([self.described.mean, self.described.std])[..., None, None]
        self.register_buffer("colours", colours, persistent=False)

    def _pooled(self, frames: Tensor) -> Tensor:
        images, described = frames.permute(0, 3, 1, 2).float(), self.described
        is_convolutional = "hidden_sizes" in described.settings
        stride = 32 if is_convolutional else described.settings["patch_size"]
        scale = min(1, _LONGEST_SIDE / max(images.shape[2:]))
        rows, columns = (max(1, round(side * scale / stride)) for side in images.shape[2:])
        if (whole := int(1 / scale)) > 1:  # interpolation alone would skip pixels
            images = functional.avg_pool2d(images, min(whole, *images.shape[2:]))
        images = functional.interpolate(images, (rows * stride, columns * stride), mode="bilinear")
        with computing_in(self.in_bfloat16, frames):
            maps = self.backbone(
                (images - self.colours[0]) / self.colours[1], **FAMILIES[described.family].called_with
            )[0]
        if not is_convolutional:  # a token for each patch, after any others
            maps = maps[:, -rows * columns :].mT.reshape(-1, described.channels, rows, columns)
        down, across = (_averaging(size, described.grid).to(frames.device) for size in maps.shape[2:])
        pooled: Tensor = (down.T @ maps.float() @ across).flatten(1)
        return pooled

    def rows(self, state: Tensor | None, frames: Sequence[Tensor]) -> Tensor:
        """All that comes before the readout, which stays the same while the backbone is frozen."""
        return self.beside_state(state, [self._pooled(own) for own in frames])

    def encode(self, state: Tensor | None, frames: Sequence[Tensor]) -> Tensor:
        features: Tensor = self.readout(self.rows(state, frames))
        return features
