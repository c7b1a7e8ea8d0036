"""An episode's HDF5 group, read through h5py's low-level calls.

The high-level ones take milliseconds for each episode, and some logs hold a million short ones.
"""

import functools
import operator
from collections.abc import Iterator

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5s, h5t

from peerpl.demos.episode import Ending, Episode
from peerpl.demos.group_writer import COMPACT_BYTES, type_of
from peerpl.demos.layout import LayoutError, group_name, unwritten_bytes
from peerpl.demos.rows import READ_BYTES, read_rows, stored_parts
from peerpl.envs.masks import are_dead_ends, mask_size
from peerpl.envs.spaces import Array, BoxSpace, DictSpace, Space, fault_in
from peerpl.envs.spec import EnvSpec


@functools.lru_cache(maxsize=256)
def _dtype_of(encoded: bytes) -> np.dtype[np.generic]:
    dtype: np.dtype[np.generic] = h5t.decode(encoded).dtype
    return dtype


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
        attribute.read(value := np.zeros((), dtype), type_of(dtype) if dtype.kind == "S" else None)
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
        return self._read(
            name, "fiub" if isinstance(space, BoxSpace) or space.levels else "iu", space
        ).astype(space.dtype)

    def clean_actions(self) -> Array | None:
        return self.actions("clean_actions") if self._group.links.exists(b"clean_actions") else None

    def action_masks(self) -> Array | None:
        if not (self._env.masked and self._group.links.exists(b"action_masks")):
            return None
        space = self._env.action_space
        masks = self._read("action_masks", "biu", BoxSpace(shape=(mask_size(space),), dtype="bool")) != 0
        if are_dead_ends(masks, space).any():
            raise LayoutError(f"{self._name}/action_masks allows no action at some step")
        return np.asarray(masks)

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
                if into.shape == whole and into.nbytes <= COMPACT_BYTES:
                    into[:] = _whole(dataset, whole, into.dtype)
                else:
                    read_rows(h5py.Dataset(dataset), np.arange(first, first + len(piece)), into)
            if fault := self._env.fault_in(piece):
                raise LayoutError(f"{self._name}/observations holds {fault}")
            yield piece

    def episode(self) -> Episode:
        (stored,), space = self.observations(np.inf), self._env.observation_space
        return Episode(
            stored=stored,
            actions=self.actions(),
            rewards=self.rewards(),
            ending=self.ending(),
            clean_actions=self.clean_actions(),
            action_masks=self.action_masks(),
            frame_stack=self._env.frame_stack,
            name=self.name(),
            demonstrator=self.demonstrator(),
            episode_index=self.episode_index(),
            space=space if isinstance(space, DictSpace) and space.cameras else None,
        )


def _whole(dataset: h5d.DatasetID, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    dataset.read(h5s.ALL, h5s.ALL, values := np.empty(shape, dtype), type_of(dtype))
    return values


def _own_link(parent: h5g.GroupID, name: str, where: str) -> bytes:
    """The name of a child that lies in this file. Other links could make us read any other file."""
    links, key = parent.links, name.encode()
    if not links.exists(key):
        raise LayoutError(f"{where} is missing")
    if links.get_info(key).type != h5l.TYPE_HARD:
        raise LayoutError(f"{where} is not a plain HDF5 object, but a link")
    return key
