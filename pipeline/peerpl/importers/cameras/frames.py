"""Camera frames. The survey of a source skips them, and they are decoded one by one as they are written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array, Part
from peerpl.errors import PeerPLError
from peerpl.importers.cameras.converter import FrameConverter
from peerpl.importers.draft import Draft
from peerpl_serve.cameras import SMALLEST_IMAGE

LONGEST_SIDE = 256  # by default. Pretrained encoders take 224, and a larger frame only costs disk and time.
_READ_BYTES, _MOST_READ_BYTES = 2**21, 2**28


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


def _size(height: int, width: int, draft: Draft) -> tuple[int, int]:
    asked = draft.config.resize
    if asked and "x" in asked:
        height, width = map(int, asked.split("x"))
    elif asked != "none" and (asked or not (draft.env and draft.env.has_images)):
        scale = min(1, int(asked or LONGEST_SIDE) / max(height, width))
        height, width = (max(SMALLEST_IMAGE, round(side * scale)) for side in (height, width))
    return height, width


def converter_of(key: str, first: Callable[[], Array], draft: Draft) -> FrameConverter:
    """The one that all episodes of an import share."""
    if key not in draft.frame_converters:
        made = draft.frame_converters[key] = FrameConverter(key, first(), partial(_size, draft=draft))
        if was := made.part.resized_from:
            height, width, _ = made.part.shape
            draft.decide(f"'{key}': resized from {was[0]}x{was[1]} to {height}x{width}, as --resize sets")
    return draft.frame_converters[key]


def episode_frames(
    key: str, rows: range, read: Callable[[range], Iterator[Array]], where: str, draft: Draft
) -> EpisodeFrames:
    """`read` gives the frames as the source has them, and `where` names their episode."""
    if not rows:
        raise PeerPLError(f"{where} has no frames of '{key}'")

    def frames(wanted: range) -> Iterator[Array]:
        try:
            yield from map(converter, read(wanted))
        except PeerPLError as error:
            raise PeerPLError(f"in {where}, {error}") from None

    converter = converter_of(key, lambda: next(read(rows[:1])), draft)
    return EpisodeFrames(converter.part, rows, frames)
