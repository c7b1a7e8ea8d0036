"""Cameras: the images among the entries of an observation."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

SMALLEST_IMAGE = 36  # the Nature CNN's convolutions leave nothing of a smaller one

Rows = TypeVar("Rows", bound=Any)  # an array or a tensor


def is_image_sized(shape: tuple[int, ...]) -> bool:
    return sum(side >= SMALLEST_IMAGE for side in shape) >= 2


def resized(frame: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """A (height, width, channels) frame at another size, by Pillow's antialiased bilinear filter."""
    from PIL import Image

    # Pillow would take a fourth channel for transparency.
    planes = [frame] if frame.shape[2] == 3 else np.moveaxis(frame, 2, 0)
    images = (Image.fromarray(one).resize((width, height), Image.Resampling.BILINEAR) for one in planes)
    return np.dstack(list(map(np.asarray, images)))


class Camera(NamedTuple):
    """Where a camera's frame lies in a row of bytes. There it always has its channels last.

    Attributes:
        start: the offset of its first byte.
        channels_first: whether the environment gives it the other way round.
    """

    key: str
    height: int
    width: int
    channels: int
    start: int
    channels_first: bool

    @classmethod
    def of(cls, key: str, shape: tuple[int, ...], start: int) -> "Camera":
        first = len(shape) == 3 and shape[0] <= shape[2]
        height, width, channels = (*shape[1:], shape[0]) if first else (*shape, 1)[:3]
        return cls(key, height, width, channels, start, first)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @property
    def stop(self) -> int:
        return self.start + self.height * self.width * self.channels

    @property
    def dataset(self) -> str:
        """Its name in a demonstration file, where a slash would start a group."""
        return self.key.replace("/", ".")

    def frames(self, rows: Rows) -> Rows:
        """A (..., height, width, channels) view of (..., bytes) rows."""
        frames: Rows = rows[..., self.start : self.stop].reshape(*rows.shape[:-1], *self.shape)
        return frames

    def can_shrink(self, given: "Camera", recorded: "Camera") -> bool:
        """Whether its frames can be made from `given` ones as from the `recorded` ones."""
        is_alike = (given.channels, given.channels_first) == (recorded.channels, recorded.channels_first)
        is_large = given.height >= self.height and given.width >= self.width
        return is_alike and is_large and given.height * recorded.width == given.width * recorded.height

    def fitted(self, frames: NDArray[Any], recorded: tuple[int, ...]) -> NDArray[Any]:
        """Frames in the shape `recorded`, or a batch of them, at this camera's size."""
        batch, full = frames.shape[: -len(recorded)], Camera.of(self.key, recorded, 0)
        flat = (np.moveaxis(frames, -3, -1) if full.channels_first else frames).reshape(-1, *full.shape)
        small = np.array([resized(one, self.height, self.width) for one in flat], np.uint8)
        small = small.reshape(*batch, *self.shape)
        return (
            np.moveaxis(small, -1, -3)
            if full.channels_first
            else small[..., 0]
            if len(recorded) == 2
            else small
        )

    def as_given(self, rows: NDArray[Any]) -> NDArray[Any]:
        """As `frames`, with the channels where the environment has them."""
        return np.moveaxis(self.frames(rows), -1, -3) if self.channels_first else self.frames(rows)
