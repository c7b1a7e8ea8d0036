"""Writing an episode's HDF5 group, through the low-level calls that `groups` reads it with."""

import functools
from collections.abc import Iterable

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5p, h5s, h5t
from zlib_ng import zlib_ng

from peerpl.demos.episode import Episode, StreamedEpisode
from peerpl.envs.cameras import Camera
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec

# Up to this size a dataset lies in its own header, which HDF5 checksums, and chunks would only add to it.
COMPACT_BYTES = 2**13
# Four Atari frames: small enough to fetch one stack cheaply, large enough to compress well.
_CHUNK_BYTES = 2**15
_FRAME_EFFORT = 2  # of zlib's 9. Photographs gain little from more.


@functools.lru_cache(maxsize=256)
def type_of(dtype: np.dtype[np.generic]) -> h5t.TypeID:
    return h5t.py_create(dtype, logical=True)


@functools.lru_cache(maxsize=4096)
def _space_of(shape: tuple[int, ...]) -> h5s.SpaceID:
    return h5s.create_simple(shape) if shape else h5s.create(h5s.SCALAR)


@functools.cache
def _properties(*, of_group: bool) -> h5p.PropID:
    """Without times, so that the same episodes give the same bytes."""
    properties = h5p.create(h5p.GROUP_CREATE if of_group else h5p.DATASET_CREATE)
    properties.set_obj_track_times(False)
    if not of_group:
        properties.set_layout(h5d.COMPACT)
    return properties


def text(value: str) -> np.bytes_:
    """Fixed-length, because HDF5 keeps variable-length strings where no checksum covers them."""
    return np.bytes_(value.encode())


def _write_attribute(group: h5g.GroupID, name: bytes, value: str | int) -> None:
    stored = np.asarray(text(value) if isinstance(value, str) else value)
    kind = type_of(stored.dtype)
    h5a.create(group, name, kind, _space_of(())).write(stored, kind)


def _write_dataset(group: h5g.GroupID, name: str, values: Array) -> None:
    if values.nbytes <= COMPACT_BYTES:
        kind = type_of(values.dtype)
        dataset = h5d.create(group, name.encode(), kind, _space_of(values.shape), _properties(of_group=False))
        dataset.write(h5s.ALL, h5s.ALL, np.ascontiguousarray(values), kind)
        return
    rows = min(len(values), max(1, _CHUNK_BYTES // values[:1].nbytes))
    h5py.Group(group).create_dataset(
        name,
        data=values,
        chunks=(rows, *values.shape[1:]),
        compression="gzip",
        shuffle=values.itemsize > 1,
        fletcher32=True,
        track_times=False,
    )


def _write_frames(group: h5py.Group, camera: Camera, count: int, frames: Iterable[Array]) -> None:
    """A chunk for each. zlib-ng deflates several times faster than HDF5's zlib, and adds a checksum."""
    shape = camera.shape
    dataset = group.create_dataset(
        camera.dataset, (count, *shape), np.uint8, chunks=(1, *shape), compression="gzip", track_times=False
    )
    for row, frame in zip(range(count), frames, strict=True):
        dataset.id.write_direct_chunk((row, 0, 0, 0), zlib_ng.compress(frame.tobytes(), _FRAME_EFFORT))


def _write_cameras(group: h5g.GroupID, episode: Episode, env: EnvSpec) -> Array | None:
    """Returns the state, if there is any."""
    cameras = h5py.Group(h5g.create(group, b"cameras", gcpl=_properties(of_group=True)))
    streamed = episode.frames if isinstance(episode, StreamedEpisode) else None
    for camera in env.cameras:
        frames = streamed[camera.key] if streamed else camera.frames(episode.stored)
        _write_frames(cameras, camera, len(episode.stored), frames)
    return None if not env.state_size else episode.stored if streamed else env.state(episode.stored)


def write_episode(file: h5py.File, name: str, episode: Episode, env: EnvSpec) -> None:
    group = h5g.create(file.id, name.encode(), gcpl=_properties(of_group=True))
    datasets = {
        "observations": _write_cameras(group, episode, env) if env.cameras else episode.stored,
        "actions": episode.actions,
        "clean_actions": episode.clean_actions,
        "action_masks": episode.action_masks,
        "rewards": episode.rewards,
    }
    if episode.ending:
        flags = np.zeros((2, len(episode)), bool)
        flags[("terminated", "truncated").index(episode.ending), -1] = True
        datasets["terminations"], datasets["truncations"] = flags
    absent = {
        "rewards": episode.rewards is None,
        "final_observation": len(episode.stored) == len(episode),
        "ending": episode.ending is None,
    }
    _write_attribute(group, b"absent", ",".join(part for part in absent if absent[part]) or "none")
    for label in ("name", "demonstrator", "episode_index"):
        if (value := getattr(episode, label)) not in (None, ""):
            _write_attribute(group, label.encode(), value)
    for part, values in datasets.items():
        if values is not None:
            _write_dataset(group, part, values)
