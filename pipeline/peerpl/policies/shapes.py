"""What a checkpoint's header says of its cameras' encoders."""

import math
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from peerpl.config.clone import one_of
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.records import Count, Positive, Record

KEYPOINTS = 32  # of each camera, with a strength and two coordinates each
CAMERA_FEATURES = 128  # what a pretrained backbone's features of each camera are projected to
_MOST_POOLED, _FINEST_GRID = 8192, 4


class Family(NamedTuple):
    """A class of transformers, and the options that it is made and called with."""

    model: str
    made_with: dict[str, bool] = {}
    called_with: dict[str, bool] = {}


_ANY_SIZE = {"interpolate_pos_encoding": True}
# A file names one of these, and so can make PeerPL run no other code.
FAMILIES = {
    "clip_vision_model": Family("CLIPVisionModel", called_with=_ANY_SIZE),
    "convnext": Family("ConvNextModel"),
    "convnextv2": Family("ConvNextV2Model"),
    "dinov2": Family("Dinov2Model"),
    "dinov2_with_registers": Family("Dinov2WithRegistersModel"),
    "regnet": Family("RegNetModel"),
    "resnet": Family("ResNetModel"),
    "siglip_vision_model": Family("SiglipVisionModel", called_with=_ANY_SIZE),
    "vit": Family("ViTModel", {"add_pooling_layer": False}, _ANY_SIZE),
}


class Backbone(Record):
    """A pretrained image model, whose weights the checkpoint holds.

    Attributes:
        settings: the arguments of its configuration's class.
        channels: of its last layer.
        parameters: how many it has.
        mean, std: of each colour, from 0 to 1, as it was trained.
    """

    family: Annotated[str, one_of(FAMILIES)]
    settings: dict[str, Any]
    channels: Annotated[int, Field(ge=1, le=_MOST_POOLED)]
    parameters: Count
    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]

    @property
    def grid(self) -> int:
        """Its features are averaged over this many rows and columns, which keeps where things are."""
        return min(_FINEST_GRID, math.isqrt(_MOST_POOLED // self.channels))

    @property
    def pooled(self) -> int:
        return self.channels * self.grid**2


def frame_shapes(env: EnvSpec) -> list[tuple[int, int, int]]:
    """The height, width and channels of each camera, or of the one plain image."""
    if env.cameras:
        return [camera.shape for camera in env.cameras]
    if env.image_shape is None or env.observation_space.dtype != "uint8":
        raise PeerPLError(f"this encoder needs images of bytes, but {env.name} has {env.observation_space}")
    channels, height, width = env.image_shape
    return [(height, width, channels)]
