"""Formats that say where each episode lies and have a named array for each of its parts."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import Observations
from peerpl.importers.cameras.frames import episode_frames
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import listing
from peerpl.importers.infer.parts import Chosen


def stacked(parts: Sequence[Array], names: Sequence[str], where: str) -> Array:
    """The actions that several keys make up."""
    if len({len(part) for part in parts}) > 1:
        raise PeerPLError(f"{listing(names)} differ in length in {where}")
    return np.column_stack(parts) if len(parts) > 1 else parts[0]


def observed(
    chosen: Chosen,
    vector: Callable[[str], Array],
    frames: Callable[[str], tuple[range, Callable[[range], Iterator[Array]]]],
    where: str,
    draft: Draft,
) -> dict[str, Any]:
    """A RawEpisode's `observations` and `cameras`, from a reader for each kind of name."""
    seen: Observations = {key: vector(name) for key, name in chosen.vectors.items()}
    cameras = {key: episode_frames(key, *frames(name), where, draft) for key, name in chosen.cameras.items()}
    return {"observations": seen, "cameras": cameras}
