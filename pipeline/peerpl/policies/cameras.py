"""Encoders of cameras beside a state. Their features are the state, scaled, and then each camera's."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.envs.spec import EnvSpec
from peerpl.policies.encoders import Encoder, FlatEncoder, computing_in
from peerpl.policies.header import Architecture
from peerpl.policies.shapes import KEYPOINTS, frame_shapes

_LONGEST_SIDE = 128  # a larger frame is averaged down to this, or less


def frames_of(env: EnvSpec, observations: Tensor) -> list[Tensor]:
    """A (..., height, width, channels) view for each camera, or for the one plain image."""
    if env.image_shape is None:
        return [camera.frames(observations) for camera in env.cameras]
    if len(env.observation_space.shape) == 2:
        return [observations.unsqueeze(-1)]
    return [observations if env.channels_last else observations.movedim(-3, -1)]


def shift_(frames: Tensor, share: float, generator: torch.Generator) -> None:
    """Move each of (n, ..., height, width, channels) by up to this share of a side, with its edges repeated.

    This is the augmentation of DrQ (Kostrikov, Yarats and Fergus, 2021).
    """
    padded, sides = frames, frames.shape[-3:-1]
    for axis, side in zip((-3, -2), sides, strict=True):
        edges = [[padded.narrow(axis, end, 1)] * math.ceil(share * side) for end in (0, -1)]
        padded = torch.cat([*edges[0], padded, *edges[1]], axis)
    corners = (
        torch.randint(2 * math.ceil(share * side) + 1, (len(frames),), generator=generator) for side in sides
    )
    for own, whole, top, left in zip(frames, padded, *(one.tolist() for one in corners), strict=True):
        own.copy_(whole[..., top : top + sides[0], left : left + sides[1], :])


class CameraEncoder(Encoder):
    def __init__(self, env: EnvSpec, architecture: Architecture) -> None:
        super().__init__(architecture.features(env))
        self._env, self.state = env, FlatEncoder(env, architecture) if env.state_size else None

    def parts(self, observations: Tensor) -> tuple[Tensor | None, list[Tensor]]:
        """The state, if there is one, and each camera's (n, height, width, channels) frames."""
        rows, size = observations.reshape(-1, *self._env.observation_space.shape), self._env.state_size
        state = rows[:, : 4 * size].flatten().clone().view(torch.float32) if size else None
        return state, frames_of(self._env, rows)

    def beside_state(self, state: Tensor | None, features: list[Tensor]) -> Tensor:
        return torch.cat([self.state(state), *features] if self.state else features, dim=1)

    def encode(self, state: Tensor | None, frames: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, observations: Tensor) -> Tensor:
        return self.encode(*self.parts(observations))


class _Keypoints(nn.Module):
    """A small CNN that says where each of its features is, by a spatial softmax, and how strong it is.

    Positions (Levine et al., 2016) are what control needs, and take few demonstrations to learn.
    """

    places: Tensor

    def __init__(self, height: int, width: int, channels: int) -> None:
        super().__init__()
        self._pooling = [math.ceil(side / _LONGEST_SIDE) for side in (height, width)]
        self.cnn = nn.Sequential(
            *(nn.Conv2d(channels, 32, 4, 4), nn.ReLU(inplace=True)),
            *(nn.Conv2d(32, 32, 4, 2, 1), nn.ReLU(inplace=True)),
            *(nn.Conv2d(32, 32, 3, 1, 1), nn.ReLU(inplace=True)),
            nn.Conv2d(32, KEYPOINTS, 3, 1, 1),
        )
        sides = (side // step // 8 for side, step in zip((height, width), self._pooling, strict=True))
        grid = torch.cartesian_prod(*(torch.linspace(-2, 2, side) for side in sides))
        self.register_buffer("places", grid, persistent=False)

    def forward(self, frames: Tensor, in_bfloat16: bool) -> Tensor:
        images = frames.permute(0, 3, 1, 2).to(torch.bfloat16 if in_bfloat16 else torch.float32)
        if max(self._pooling) > 1:
            images = functional.avg_pool2d(images, self._pooling)
        with computing_in(in_bfloat16, frames):
            maps = self.cnn(images.mul(1 / 64).sub_(2))
        maps = maps.float().flatten(2)
        return torch.cat([(maps.softmax(dim=2) @ self.places).flatten(1), maps.mean(dim=2).tanh()], dim=1)


class KeypointEncoder(CameraEncoder):
    """Each camera has a CNN of its own."""

    def __init__(self, env: EnvSpec, architecture: Architecture) -> None:
        super().__init__(env, architecture)
        self.cameras = nn.ModuleList(_Keypoints(*shape) for shape in frame_shapes(env))

    def encode(self, state: Tensor | None, frames: Sequence[Tensor]) -> Tensor:
        pairs = zip(self.cameras, frames, strict=True)
        return self.beside_state(state, [camera(own, self.in_bfloat16) for camera, own in pairs])
