"""Camera frames. The survey of a source skips them, and they are decoded one by one as they are written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from peerpl.envs.spaces import Array, Part
from peerpl.errors import PeerPLError
from peerpl_serve.cameras import SMALLEST_IMAGE, Camera, is_image_sized, resized

if TYPE_CHECKING:
    from peerpl.importers.draft import Draft

LONGEST_SIDE = 256  # by default. Pretrained encoders take 224, and a larger frame only costs disk and time.
_READ_BYTES, _MOST_READ_BYTES = 2**21, 2**28
_MOST_CHANNELS = 16


@dataclass(frozen=True)
class EpisodeFrames:
    """One camera's frames in an episode. `read` gives those at `rows`, in the shape of `part`."""

    part: Part
    rows: range
    read: Callable[[range], Iterator[Array]]

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Array]:
        return self.read(self.rows)

    def __getitem__(self, steps: slice) -> "EpisodeFrames":
        return replace(self, rows=self.rows[steps])


def rows_of(column: Any, rows: range) -> Iterator[Any]:
    """Each of these rows of an array on disk. Reads end with its chunks, so that none is unpacked twice."""
    row_bytes = max(1, column.dtype.itemsize * int(np.prod(column.shape[1:])))
    chunk = min((getattr(column, "chunks", None) or (1,))[0], max(1, _MOST_READ_BYTES // row_bytes))
    size = chunk * max(1, _READ_BYTES // (chunk * row_bytes))
    for first in range(rows.start - rows.start % size, rows.stop, size):
        yield from column[max(first, rows.start) : min(first + size, rows.stop)]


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


def _size(key: str, height: int, width: int, draft: "Draft") -> tuple[int, int]:
    asked = draft.config.resize
    if asked and "x" in asked:
        height, width = map(int, asked.split("x"))
    elif asked != "none" and (asked or not (draft.env and draft.env.has_images)):
        scale = min(1, int(asked or LONGEST_SIDE) / max(height, width))
        height, width = (max(SMALLEST_IMAGE, round(side * scale)) for side in (height, width))
    return height, width


class FrameConverter:
    """Makes one camera's frames what the file stores. The first frame shows what they all are."""

    def __init__(self, key: str, first: Array, draft: "Draft") -> None:
        self._recorded = height, width, channels = _pixels(first, key).shape
        size = _size(key, height, width, draft)
        was = None if size == (height, width) else self._recorded
        self.part = Part(key=key, shape=(*size, channels), dtype="uint8", low=0, high=255, resized_from=was)
        if was:
            draft.decide(f"'{key}': resized from {height}x{width} to {size[0]}x{size[1]}, as --resize sets")

    @classmethod
    def of(cls, key: str, first: Callable[[], Array], draft: "Draft") -> "FrameConverter":
        """The one that all episodes of an import share."""
        if key not in draft.frame_converters:
            draft.frame_converters[key] = cls(key, first(), draft)
        return draft.frame_converters[key]

    def __call__(self, frame: Array) -> Array:
        pixels = _pixels(frame, self.part.key)
        if pixels.shape != self._recorded:
            raise PeerPLError(
                f"'{self.part.key}' has frames of {pixels.shape} after ones of {self._recorded}"
            )
        return resized(pixels, *self.part.shape[:2]) if self.part.resized_from else pixels


def episode_frames(
    key: str, rows: range, read: Callable[[range], Iterator[Array]], where: str, draft: "Draft"
) -> EpisodeFrames:
    """`read` gives the frames as the source has them, and `where` names their episode."""
    if not rows:
        raise PeerPLError(f"{where} has no frames of '{key}'")

    def frames(wanted: range) -> Iterator[Array]:
        try:
            yield from map(converter, read(wanted))
        except PeerPLError as error:
            raise PeerPLError(f"in {where}, {error}") from None

    converter = FrameConverter.of(key, lambda: next(read(rows[:1])), draft)
    return EpisodeFrames(converter.part, rows, frames)
