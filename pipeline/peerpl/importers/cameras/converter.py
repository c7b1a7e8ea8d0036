"""From a camera's frames as they were recorded to the pixels that are stored."""

from collections.abc import Callable

import numpy as np

from peerpl.envs.spaces import Array, Part
from peerpl.errors import PeerPLError
from peerpl_serve.cameras import SMALLEST_IMAGE, Camera, is_image_sized, resized

_MOST_CHANNELS = 16


def _pixels(frame: Array, key: str) -> Array:
    """As bytes, with the channels last."""
    camera = Camera.of(key, frame.shape, 0) if frame.ndim in (2, 3) else None
    if not camera or not is_image_sized(frame.shape) or camera.channels > _MOST_CHANNELS:
        raise PeerPLError(
            f"'{key}' has frames of {frame.shape}, and a camera gives one image "
            f"of at least {SMALLEST_IMAGE}x{SMALLEST_IMAGE} for each step"
        )
    frame = np.moveaxis(frame, 0, -1) if camera.channels_first else frame.reshape(camera.shape)
    if frame.dtype == np.uint8:
        return frame
    values = np.rint(frame * 255.0) if frame.dtype.kind in "fb" and frame.max() <= 1 else frame
    with np.errstate(invalid="ignore"):
        pixels: Array = values.astype(np.uint8)
    if (pixels != values).any():
        raise PeerPLError(
            f"'{key}' holds values from {frame.min():g} to {frame.max():g}, and pixels are whole numbers up "
            "to 255 or fractions up to 1; leave it out with --cameras"
        )
    return pixels


class FrameConverter:
    """The first frame shows what they all are. `size_for` gives the height and width to store for its own."""

    def __init__(self, key: str, first: Array, size_for: Callable[[int, int], tuple[int, int]]) -> None:
        self._recorded = height, width, channels = _pixels(first, key).shape
        size = size_for(height, width)
        was = None if size == (height, width) else self._recorded
        self.part = Part(key=key, shape=(*size, channels), dtype="uint8", low=0, high=255, resized_from=was)

    def __call__(self, frame: Array) -> Array:
        pixels = _pixels(frame, self.part.key)
        if pixels.shape != self._recorded:
            raise PeerPLError(
                f"'{self.part.key}' has frames of {pixels.shape} after ones of {self._recorded}"
            )
        return resized(pixels, *self.part.shape[:2]) if self.part.resized_from else pixels
