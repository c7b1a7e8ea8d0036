"""A recording's finished episodes, each in a file of its own, as HDF5 does not survive being killed."""

import io
from pathlib import Path

import numpy as np
from zlib_ng import zlib_ng

from peerpl.demos.episode import Episode
from peerpl.errors import PeerPLError
from peerpl.runtime.files import write_bytes

_EFFORT = 2  # of zlib's 9


def write_shard(path: Path, episode: Episode) -> None:
    parts = {name: value for name, value in vars(episode).items() if value is not None and name != "space"}
    np.savez(archive := io.BytesIO(), **parts)
    write_bytes(path, zlib_ng.compress(archive.getbuffer(), _EFFORT))


def _content(path: Path) -> bytes | None:
    try:
        return zlib_ng.decompress(path.read_bytes())
    except (FileNotFoundError, zlib_ng.error):  # type: ignore[misc]
        return None


def is_whole_shard(path: Path) -> bool:
    return _content(path) is not None


def read_shard(path: Path) -> Episode:
    if (content := _content(path)) is None:
        raise PeerPLError(f"{path} is missing or damaged; run the command again to record that episode anew")
    with np.load(io.BytesIO(content)) as parts:
        return Episode(**{name: part if part.ndim else part.item() for name, part in parts.items()})
