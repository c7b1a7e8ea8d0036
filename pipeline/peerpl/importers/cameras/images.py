"""Observations that were saved as image files."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import Column
from peerpl.importers.columns.text import text_of
from peerpl.importers.draft import Draft
from peerpl.importers.readers.files import IMAGE_SUFFIXES, refuse_pointer

JPEG = b"\xff\xd8\xff"
_MOST_PIXELS = 2**24


def is_encoded(cell: Any) -> bool:
    """Whether it is the content of a JPEG or PNG file."""
    return isinstance(cell, bytes | np.ndarray) and bytes(cell[:4]).startswith((JPEG, b"\x89PNG"))


def is_picture(cell: Any) -> bool:
    """Whether it is such a file, or names one."""
    return is_encoded(cell) or text_of(cell).strip().lower().endswith(IMAGE_SUFFIXES)


def _decode(file: Path | io.BytesIO, *, as_colours: bool = False) -> tuple[Array, bool]:
    """The pixels, and whether they were stored lossily. `as_colours` drops transparency and palettes."""
    from PIL import Image

    try:
        with Image.open(file, formats=("JPEG", "PNG")) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise PeerPLError(f"an image of {image.size} is past the limit of {_MOST_PIXELS:,} pixels")
            is_indirect = as_colours and image.mode in ("P", "PA", "LA", "RGBA", "CMYK")
            return np.asarray(image.convert("RGB") if is_indirect else image), image.format == "JPEG"
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        if isinstance(file, Path):
            refuse_pointer(file, file.parent)
        raise PeerPLError(
            f"{file if isinstance(file, Path) else 'an image'} cannot be decoded: {error}"
        ) from None


def _find(listed: str, folder: Path) -> Path:
    """In or below `folder`. Paths are from wherever the recording ran, so the longest ending is taken."""
    path = PureWindowsPath(listed)
    parts = [part for part in path.parts[bool(path.anchor) :] if part != ".."]
    for start in range(len(parts)):
        if (found := folder.joinpath(*parts[start:])).is_file():
            return found
    raise PeerPLError(f"it lists the image {listed}, which is not beside it in {folder}")


def picture(cell: Any, folder: Path | None = None) -> Array:
    """The pixels of a file's content, or of the file that a cell names. Without `folder`, any file may be."""
    if is_encoded(cell):
        return _decode(io.BytesIO(bytes(cell)), as_colours=True)[0]
    if not (listed := text_of(cell).strip()):
        raise PeerPLError("an image is missing")
    return _decode(_find(listed, folder) if folder else Path(listed), as_colours=True)[0]


def decode_all(files: Iterable[Path | bytes], draft: Draft) -> Array:
    decoded = [_decode(file if isinstance(file, Path) else io.BytesIO(file)) for file in files]
    if any(lossy for _, lossy in decoded):
        draft.warn(
            "the images were stored as JPEG, which is lossy: they differ from what the demonstrator saw"
        )
    return np.stack([pixels for pixels, _ in decoded])


@dataclass
class OpenCVImages:
    """The images that Stable-Baselines 2 lists by path. Only files in or below `folder` are opened."""

    paths: Column
    folder: Path
    draft: Draft

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (self.paths.shape[0], *self[:1].shape[1:])

    def __getitem__(self, rows: Any) -> Array:
        images = decode_all(
            (_find(one, self.folder) for one in np.ravel(self.paths[rows]).astype(str)), self.draft
        )
        # The recorder turned RGB to OpenCV's order first, but wrote a stack of four frames as it was.
        return images[..., [2, 1, 0, 3]] if images.shape[3:] == (4,) else images
