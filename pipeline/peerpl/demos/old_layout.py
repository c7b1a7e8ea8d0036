"""Files of versions 1 to 3, in which each episode is a group, as the columns of today's.

They are read through h5py's low-level calls, as the high-level ones take milliseconds for each episode.
"""

import functools
import operator
from collections import defaultdict
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5s, h5t

from peerpl.demos.columns import ENDING, MAX_LABEL_BYTES, ROW_ENDS, STEP_ENDS, presence, step_columns
from peerpl.demos.episode import ENDINGS
from peerpl.demos.layout import LayoutError, check_form, limit_metadata_cache, whole
from peerpl.demos.rows import read_rows, stored_parts
from peerpl.envs.spaces import Array, BoxSpace
from peerpl.envs.spec import EnvSpec

_SMALL_BYTES = 2**16
_dtype_of = functools.lru_cache(maxsize=256)(lambda encoded: h5t.decode(encoded).dtype)
_type_of = functools.lru_cache(maxsize=256)(lambda dtype: h5t.py_create(dtype, logical=True))


class Groups:
    """All but the observations are read at once."""

    def __init__(self, file: h5py.File, env: EnvSpec, episodes: int, steps: int) -> None:
        if len(file) != episodes:
            raise LayoutError(f"it declares {episodes:,} episodes but holds {len(file):,}")
        limit_metadata_cache(file)
        self._file, self._env, forms = file, env, step_columns(env)
        self._columns: dict[str, Array] = {}
        said: dict[str, dict[int, Any]] = defaultdict(dict)
        end = rows_end = 0
        for index in range(episodes):
            group = _Group(file, index)
            if (absent := group.text(b"absent")) is None:
                raise LayoutError(f"the attribute 'absent' of {group.name} is missing")
            length = ((actions := group.open("actions")).shape or (0,))[0]
            if (end := end + length) > steps or not length:
                raise LayoutError(f"{group.name} has no steps, or more than the file declares")
            names = ["actions"] + ["rewards"] * (b"rewards" not in absent)
            for name in names + [
                one for one in ("clean_actions", "action_masks") if one in forms and group.has(one)
            ]:
                dtype, shape, _ = forms[name]
                kind = "float64" if isinstance(env.action_space, BoxSpace) else dtype
                values = group.read(name, kind, (length, *shape), actions if name == "actions" else None)
                if name not in self._columns:
                    self._columns[name] = np.zeros((steps, *shape), dtype)
                self._columns[name][end - length : end], said[presence(name)][index] = values, True
            rows_end += length + (b"final_observation" not in absent)
            said[STEP_ENDS][index], said[ROW_ENDS][index] = end, rows_end
            said[ENDING][index] = 0 if b"ending" in absent else group.ending(length)
            for name, label in group.labels().items():
                said[f"episodes/{name}"][index], said[presence(name)][index] = label, True
        for name, by_index in said.items():
            values = np.array(list(by_index.values()))
            self._columns[name] = np.zeros(episodes, values.dtype)
            self._columns[name][list(by_index)] = values
        self._edges = np.append(0, self._columns[ROW_ENDS])

    def column(self, name: str) -> Array | None:
        return self._columns.get(name)

    def gather(self, rows: Array, into: Array) -> None:
        owners, firsts = np.unique(self._edges.searchsorted(rows, side="right") - 1, return_index=True)
        for index, begin, end in zip(owners.tolist(), firsts, [*firsts[1:], len(rows)], strict=True):
            group, (first, last) = _Group(self._file, index), self._edges[index : index + 2].tolist()
            for name, part in stored_parts(self._env, into[begin:end]).items():
                shape = (last - first, *part.shape[1:])
                dataset = group.open(name)
                found = _dtype_of(dataset.get_type().encode())
                check_form(f"{group.name}/{name}", found, dataset.shape, part.dtype, shape, exact=True)
                if part.shape == shape and part.nbytes <= _SMALL_BYTES:
                    part[:] = _values(dataset, shape, found)
                else:
                    read_rows(h5py.Dataset(dataset), rows[begin:end] - first, part)


class _Group:
    def __init__(self, file: h5py.File, index: int) -> None:
        self.name = f"episode_{index}"
        self._id = h5g.open(file.id, _own_link(file.id, self.name, self.name))

    def has(self, name: str) -> bool:
        return bool(self._id.links.exists(name.encode()))

    def text(self, name: bytes) -> bytes | None:
        if not h5a.exists(self._id, name):
            return None
        attribute = h5a.open(self._id, name)
        if attribute.shape != () or (dtype := _dtype_of(attribute.get_type().encode())).kind not in "SO":
            return None
        attribute.read(value := np.zeros((), dtype), _type_of(dtype) if dtype.kind == "S" else None)
        if len(text := bytes(value.item())) > MAX_LABEL_BYTES:
            raise LayoutError(
                f"the {name.decode()} of {self.name} is past the limit of {MAX_LABEL_BYTES:,} bytes"
            )
        return text

    def labels(self) -> dict[str, bytes | int]:
        found: dict[str, bytes | int] = {
            name: text for name in ("name", "demonstrator") if (text := self.text(name.encode()))
        }
        if h5a.exists(self._id, b"episode_index"):
            found["episode_index"] = operator.index(h5py.Group(self._id).attrs["episode_index"])
        return found

    def open(self, name: str) -> h5d.DatasetID:
        parent, (folder, _, leaf) = self._id, name.rpartition("/")
        if folder:
            parent = h5g.open(parent, _own_link(parent, folder, f"{self.name}/{folder}"))
        dataset = h5d.open(parent, _own_link(parent, leaf, f"{self.name}/{name}"))
        if dataset.get_create_plist().get_layout() != h5d.COMPACT:
            whole(h5py.Dataset(dataset))
        return dataset

    def read(
        self, name: str, dtype: str, shape: tuple[int, ...], dataset: h5d.DatasetID | None = None
    ) -> Array:
        dataset = dataset or self.open(name)
        found = _dtype_of(dataset.get_type().encode())
        check_form(f"{self.name}/{name}", found, dataset.shape, dtype, shape)
        return _values(dataset, shape, found)

    def ending(self, steps: int) -> int:
        terminations, truncations = (
            self.read(one, "bool", (steps,)) for one in ("terminations", "truncations")
        )
        if np.count_nonzero(terminations[:-1]) or np.count_nonzero(truncations[:-1]):
            raise LayoutError(f"{self.name} is marked as ended before its last step")
        return ENDINGS.index("terminated" if terminations[-1] else "truncated" if truncations[-1] else None)


def _values(dataset: h5d.DatasetID, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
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
