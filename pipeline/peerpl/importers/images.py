"""Observations that were saved as image files."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from peerpl.envs.spaces import MAX_OBSERVATION_VALUES, Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns import Column
from peerpl.importers.source import Context

JPEG = b"\xff\xd8\xff"


def _decode(file: Path | io.BytesIO) -> tuple[Array, bool]:
    """The pixels, and whether they were stored lossily."""
    try:
        with Image.open(file, formats=("JPEG", "PNG")) as image:
            if image.width * image.height > MAX_OBSERVATION_VALUES:
                raise PeerPLError(
                    f"an image of {image.size} is past the limit of {MAX_OBSERVATION_VALUES:,} values"
                )
            return np.asarray(image), image.format == "JPEG"
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise PeerPLError(
            f"{file if isinstance(file, Path) else 'an image'} cannot be decoded: {error}"
        ) from None


def decode_all(files: Iterable[Path | bytes], context: Context) -> Array:
    decoded = [_decode(file if isinstance(file, Path) else io.BytesIO(file)) for file in files]
    if any(lossy for _, lossy in decoded):
        context.warn(
            "the images were stored as JPEG, which is lossy: they differ from what the demonstrator saw"
        )
    return np.stack([pixels for pixels, _ in decoded])


@dataclass
class OpenCVImages:
    """The images that Stable-Baselines 2 lists by path. Only files in or below `folder` are opened."""

    paths: Column
    folder: Path
    context: Context

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (self.paths.shape[0], *self[:1].shape[1:])

    def _find(self, listed: str) -> Path:
        # The paths are from wherever the recording was started, so the longest ending that exists is taken.
        parts = [part for part in PureWindowsPath(listed).parts if part != ".." and "\\" not in part]
        for start in range(len(parts)):
            if (path := self.folder.joinpath(*parts[start:])).is_file():
                return path
        raise PeerPLError(f"it lists the image {listed}, which is not beside it in {self.folder}")

    def __getitem__(self, rows: Any) -> Array:
        images = decode_all(map(self._find, np.ravel(self.paths[rows]).astype(str)), self.context)
        # The recorder turned RGB to OpenCV's order first, but wrote a stack of four frames as it was.
        return images[..., [2, 1, 0, 3]] if images.shape[3:] == (4,) else images
