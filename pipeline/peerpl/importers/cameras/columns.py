"""Cameras in a table: columns of arrays, of image files, or of paths to them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.cameras.frames import converter_of, rows_of
from peerpl.importers.cameras.images import is_picture, picture
from peerpl.importers.columns.arrays import Column
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import Roles, plain, unused
from peerpl.importers.infer.parts import Offer, chosen_cameras, is_colour
from peerpl_serve.cameras import is_image_sized


def _holds_files(column: Column) -> bool:
    return column.dtype.kind in "OUS" and any(map(is_picture, np.ravel(column[:20])))


def _holds_frames(column: Column) -> bool:
    return len(column.shape) > 2 and is_image_sized(column.shape[1:][-3:]) and column.dtype.kind in "fiub"


def move_cameras(roles: Roles, names: Sequence[str], column: Callable[[str], Column], draft: Draft) -> None:
    """Give the cameras a role of their own. By default images are read only where there are no vectors."""
    env, config, seen = draft.env, draft.config, roles.get("observations", [])
    named = [name for name in seen if _holds_files(column(name)) or _holds_frames(column(name))]
    is_wanted = config.cameras not in (None, "none") or (env and env.cameras)
    if not is_wanted and seen and (not named or (len(seen) == 1 and _holds_frames(column(seen[0])))):
        return  # vectors, or one plain image
    left = [
        name
        for name in (*named, *unused(names, roles))
        if not plain(name).startswith("next_") or name in named
    ]
    files = [name for name in left if _holds_files(column(name))]
    offered = [name for name in left if name in files or _holds_frames(column(name))]
    usual = [name for name in offered if is_colour(name, None if name in files else column(name).shape[-3:])]
    cameras = chosen_cameras(
        Offer(offered, usual), named if config.observations or (named and not is_wanted) else None, draft
    )
    if vectors := [name for name in seen if name not in named]:
        roles["observations"] = vectors
    elif cameras or named:
        roles.pop("observations", None)
        roles.pop("next_observations", None)
    if cameras:
        roles["cameras"] = cameras


def decoded(
    key: str, column: Column, place: Callable[[int], str], folder: Path | None, draft: Draft
) -> Iterator[Array]:
    """Each frame of a column as it will be stored."""
    has_files = column.dtype.kind in "OUS"
    for row, cell in enumerate(rows_of(column, range(column.shape[0]))):
        try:
            frame = (
                picture(np.ravel(cell)[0] if isinstance(cell, np.ndarray) else cell, folder)
                if has_files
                else cell
            )
            yield converter_of(key, partial(np.asarray, frame), draft)(frame)
        except PeerPLError as error:
            raise PeerPLError(f"at {place(row)}, {error}") from None
