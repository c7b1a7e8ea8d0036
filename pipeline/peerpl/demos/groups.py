"""An episode's HDF5 group, read and written through h5py's low-level calls.

The high-level ones take milliseconds for each episode, and some logs hold a million short ones.
"""

import functools
import operator
from collections.abc import Iterable, Iterator

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5p, h5s, h5t
from zlib_ng import zlib_ng

from peerpl.demos.episode import Ending, Episode, StreamedEpisode
from peerpl.demos.layout import LayoutError, group_name, unwritten_bytes
from peerpl.demos.rows import READ_BYTES, read_rows, stored_parts
from peerpl.envs.cameras import Camera
from peerpl.envs.spaces import Array, BoxSpace, DictSpace, Space, fault_in
from peerpl.envs.spec import EnvSpec

# Up to this size a dataset lies in its own header, which HDF5 checksums, and chunks would only add to it.
_COMPACT_BYTES = 2**13
# Four Atari frames: small enough to fetch one stack cheaply, large enough to compress well.
_CHUNK_BYTES = 2**15
_FRAME_EFFORT = 2  # of zlib's 9. Photographs gain little from more.


@functools.lru_cache(maxsize=256)
def _type_of(dtype: np.dtype[np.generic]) -> h5t.TypeID:
    return h5t.py_create(dtype, logical=True)


@functools.lru_cache(maxsize=256)
def _dtype_of(encoded: bytes) -> np.dtype[np.generic]:
    dtype: np.dtype[np.generic] = h5t.decode(encoded).dtype
    return dtype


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
    kind = _type_of(stored.dtype)
    h5a.create(group, name, kind, _space_of(())).write(stored, kind)


def _write_dataset(group: h5g.GroupID, name: str, values: Array) -> None:
    if values.nbytes <= _COMPACT_BYTES:
        kind = _type_of(values.dtype)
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


class EpisodeGroup:
    """Each part is checked against the environment when it is read. A fault raises LayoutError."""

    def __init__(self, file: h5py.File, index: int, env: EnvSpec) -> None:
        self._env, self._name = env, group_name(index)
        self._group = h5g.open(file.id, _own_link(file.id, self._name, self._name))
        if (absent := self._text(b"absent")) is None:
            raise LayoutError(f"the attribute 'absent' of {self._name} is missing")
        self._absent = absent.split(",")
        self._actions = self._open("actions")
        self.steps: int = (self._actions.shape or (0,))[0]
        if self.steps == 0:
            raise LayoutError(f"{self._name} has no steps")
        self.rows = self.steps + ("final_observation" not in self._absent)

    def _text(self, name: bytes) -> str | None:
        if not h5a.exists(self._group, name):
            return None
        attribute = h5a.open(self._group, name)
        if attribute.shape != () or (dtype := _dtype_of(attribute.get_type().encode())).kind not in "SO":
            return None
        attribute.read(value := np.zeros((), dtype), _type_of(dtype) if dtype.kind == "S" else None)
        return bytes(value.item()).decode()

    def _open(self, name: str) -> h5d.DatasetID:
        parent, (folder, _, leaf) = self._group, name.rpartition("/")
        if folder:
            parent = h5g.open(parent, _own_link(parent, folder, f"{self._name}/{folder}"))
        dataset = h5d.open(parent, _own_link(parent, leaf, f"{self._name}/{name}"))
        is_compact = dataset.get_create_plist().get_layout() == h5d.COMPACT
        if not is_compact and unwritten_bytes(whole := h5py.Dataset(dataset)):
            raise LayoutError(
                f"{self._name}/{name} declares {whole.nbytes:,} bytes that the file does not hold"
            )
        return dataset

    def _check_form(
        self, name: str, dataset: h5d.DatasetID, kinds: str, shape: tuple[int, ...]
    ) -> np.dtype[np.generic]:
        dtype = _dtype_of(dataset.get_type().encode())
        if dtype.kind not in kinds:
            raise LayoutError(f"{self._name}/{name} has the type {dtype}")
        if dataset.shape != shape:
            raise LayoutError(f"{self._name}/{name} has the shape {dataset.shape}, not {shape}")
        return dtype

    def _checked(self, name: str, values: Array, space: Space | None) -> Array:
        if fault := fault_in(values, space):
            raise LayoutError(f"{self._name}/{name} holds {fault}")
        return values

    def _read(self, name: str, kinds: str, space: Space | None = None) -> Array:
        dataset = self._actions if name == "actions" else self._open(name)
        shape = (self.steps, *(space.shape if space else ()))
        return self._checked(
            name, _whole(dataset, shape, self._check_form(name, dataset, kinds, shape)), space
        )

    def name(self) -> str | None:
        return self._text(b"name")

    def demonstrator(self) -> str | None:
        return self._text(b"demonstrator")

    def episode_index(self) -> int | None:
        if not h5a.exists(self._group, b"episode_index"):
            return None
        return operator.index(h5py.Group(self._group).attrs["episode_index"])

    def actions(self, name: str = "actions") -> Array:
        space = self._env.action_space
        return self._read(name, "fiub" if isinstance(space, BoxSpace) else "iu", space).astype(space.dtype)

    def clean_actions(self) -> Array | None:
        return self.actions("clean_actions") if self._group.links.exists(b"clean_actions") else None

    def rewards(self) -> Array | None:
        return None if "rewards" in self._absent else self._read("rewards", "fiu").astype(np.float64)

    def ending(self) -> Ending | None:
        if "ending" in self._absent:
            return None
        terminations, truncations = self._read("terminations", "biu"), self._read("truncations", "biu")
        if np.count_nonzero(terminations[:-1]) or np.count_nonzero(truncations[:-1]):
            raise LayoutError(f"{self._name} is marked as ended before its last step")
        return "terminated" if terminations[-1] else "truncated" if truncations[-1] else None

    def observations(self, most_bytes: float = READ_BYTES) -> Iterator[Array]:
        """The stored rows, in pieces of a bounded size."""
        space, shape = self._env.observation_space, self._env.stored_shape
        most = int(max(1, min(self.rows, most_bytes / self._env.stored_bytes)))
        for first in range(0, self.rows, most):
            piece = np.empty((min(most, self.rows - first), *shape), space.dtype)
            for name, into in stored_parts(self._env, piece).items():
                dataset, whole = self._open(name), (self.rows, *into.shape[1:])
                if (
                    found := self._check_form(name, dataset, into.dtype.kind, whole)
                ).itemsize != into.itemsize:
                    raise LayoutError(f"{self._name}/{name} has the type {found}, not {into.dtype}")
                if into.shape == whole and into.nbytes <= _COMPACT_BYTES:
                    into[:] = _whole(dataset, whole, into.dtype)
                else:
                    read_rows(h5py.Dataset(dataset), np.arange(first, first + len(piece)), into)
            yield self._checked("observations", piece, space)

    def episode(self) -> Episode:
        (stored,), space = self.observations(np.inf), self._env.observation_space
        return Episode(
            stored=stored,
            actions=self.actions(),
            rewards=self.rewards(),
            ending=self.ending(),
            clean_actions=self.clean_actions(),
            frame_stack=self._env.frame_stack,
            name=self.name(),
            demonstrator=self.demonstrator(),
            episode_index=self.episode_index(),
            space=space if isinstance(space, DictSpace) and space.cameras else None,
        )


def _whole(dataset: h5d.DatasetID, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    dataset.read(h5s.ALL, h5s.ALL, values := np.empty(shape, dtype), _type_of(dtype))
    return values


def _own_link(parent: h5g.GroupID, name: str, where: str) -> bytes:
    """The name of a child that lies in this file. Other links could make us read any other file."""
    links, key = parent.links, name.encode()
    if not links.exists(key):
        raise LayoutError(f"{where} is missing")
    if links.get_info(key).type != h5l.TYPE_HARD:
        raise LayoutError(f"{where} is not a plain HDF5 object, but a link")
    return key
