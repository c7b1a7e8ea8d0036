"""Diffusion Policy's replay buffers: zarr arrays with a row for each step, and `meta/episode_ends`."""

import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from peerpl.envs.cameras import is_image_sized
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.arrays import ARRAY_SETTINGS, observed, stacked
from peerpl.importers.choosing import Offer, choose, is_colour
from peerpl.importers.demonstrators import main_demonstrator
from peerpl.importers.files import refuse_pointer
from peerpl.importers.frames import rows_of
from peerpl.importers.roles import in_order, one_of_each, report, usual
from peerpl.importers.source import Context, RawEpisode, Source, steps_of
from peerpl.runtime.extras import require_extra

_NOT_SEEN = re.compile(r".*(time|stage|done|terminal|success|index|action|reward).*")


def zarr_root(members: list[str]) -> str | None:
    """The folder of a zip archive that holds a buffer, if one does."""
    matches = (re.fullmatch(r"(.*/)?meta/episode_ends/(\.zarray|zarr\.json)", name) for name in members)
    return next((match[1] or "" for match in matches if match and "__MACOSX" not in match[0]), None)


class _Buffer:
    """Arrays are opened one by one, so that an unused one with a strange codec cannot stop the import."""

    def __init__(self, path: Path, members: list[str], context: Context) -> None:
        require_extra("zarr", "zarr")
        from zarr.storage import LocalStore, ZipStore

        self._path, self._context, self._root = path, context, zarr_root(members) or ""
        self._store = ZipStore(path, mode="r") if members else LocalStore(path, read_only=True)
        self.ends = self.open("meta/episode_ends")
        context.resources.callback(self._store.close)
        files = members or [found.relative_to(path).as_posix() for found in path.glob("data/*/*zarr*")]
        pattern = re.compile(rf"{re.escape(self._root)}data/([^/]+)/(?:\.zarray|zarr\.json)")
        self.arrays: dict[str, Any] = {}
        self.faults: dict[str, str] = {}
        for key in in_order({match[1] for name in files if (match := pattern.fullmatch(name))}):
            try:
                self.arrays[key] = self.open(f"data/{key}")
            except PeerPLError as error:
                self.faults[key] = str(error)

    def open(self, key: str) -> Any:
        import zarr

        try:
            array = zarr.open_array(self._store, path=f"{self._root}{key}", mode="r")
        except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
            self._refuse_pointers(key)
            raise PeerPLError(f"zarr cannot open '{key}': {error}") from None
        if "pickle" in json.dumps({**array.metadata.to_dict(), "attributes": ""}, default=str).lower():
            raise PeerPLError(f"'{key}' is pickled, and PeerPL never unpickles")
        return array

    def _refuse_pointers(self, key: str) -> None:
        for file in (self._path / key).rglob("*"):
            refuse_pointer(file, self._path)

    def check(self, key: str, array: Any, *, may_be_zero: bool = False) -> None:
        """zarr reads a chunk that is not there as zeros."""
        self._refuse_pointers(key)
        if not may_be_zero and (missing := array.nchunks - array.nchunks_initialized):
            self._context.warn(
                f"{missing:,} of the {array.nchunks:,} chunks of '{key}' are not there, and read as "
                f"{array.fill_value}; unless that is what they held, get the whole buffer"
            )


class _Ahead:
    """An array that is read from first row to last in short slices, which cost zarr a millisecond each."""

    def __init__(self, array: Any) -> None:
        self._array, self._next = array, -1
        self._rows: Iterator[Array] = iter(())

    def rows(self, wanted: range) -> Iterator[Array]:
        if wanted.start != self._next:
            self._rows = rows_of(self._array, range(wanted.start, self._array.shape[0]))
        self._next = wanted.start
        for row in itertools.islice(self._rows, len(wanted)):
            self._next += 1
            yield row

    def read(self, wanted: range) -> Array:
        return np.array(list(self.rows(wanted)))


def _edges(buffer: _Buffer, keys: list[str]) -> list[int]:
    buffer.check("meta/episode_ends", buffer.ends, may_be_zero=True)
    edges = np.append(0, np.asarray(buffer.ends[:], np.int64))
    if (np.diff(edges) < 0).any():
        raise PeerPLError(f"meta/episode_ends falls at episode {int(np.argmax(np.diff(edges) < 0))}")
    for key in keys:
        if (rows := buffer.arrays[key].shape[0]) != edges[-1]:
            raise PeerPLError(f"meta/episode_ends lists {edges[-1]:,} steps, and data/{key} has {rows:,}")
    return list(edges.tolist())


def read_zarr(path: Path, members: list[str], context: Context) -> Source:
    """`members` are those of a zip archive. A folder has none."""
    buffer, config = _Buffer(path, members, context), context.config
    shapes = {key: array.shape[1:] for key, array in buffer.arrays.items() if array.shape}
    for key, fault in buffer.faults.items():
        if any(usual(role, [key], config) for role in ("actions", "observations")):
            raise PeerPLError(fault)
        context.warn(f"data/{key} is not read: {fault}")
    roles = one_of_each(list(shapes), context)
    left = [key for key in shapes if not any(key in own for own in roles.values())]
    images = [key for key in left if is_image_sized(shapes[key])]
    vectors = [key for key in left if key not in images and buffer.arrays[key].dtype.kind in "fiub"]
    seen = usual("observations", vectors, config.replace(observations=None))
    chosen = choose(
        Offer(vectors, seen or [key for key in vectors if not _NOT_SEEN.fullmatch(key)]),
        Offer(images, [key for key in images if is_colour(key, shapes[key])]),
        context,
    )
    roles |= chosen.roles()
    report(list(shapes), roles, context)
    edges = _edges(buffer, used := [key for own in roles.values() for key in own])
    for role, key in ((role, key) for role, own in roles.items() for key in own):
        buffer.check(f"data/{key}", buffer.arrays[key], may_be_zero=role in ("rewards", "demonstrator"))
    columns = {key: _Ahead(buffer.arrays[key]) for key in used}

    def episode(index: int, rows: range) -> RawEpisode:
        where = f"episode {index}"

        def read(key: str) -> Array:
            return columns[key].read(rows)

        actions, rewards, people = (
            list(map(read, roles.get(role, ()))) for role in ("actions", "rewards", "demonstrator")
        )
        parts = observed(chosen, read, lambda key: (rows, columns[key].rows), where, context)
        if len(chosen.vectors) == 1 and not chosen.cameras and not context.keyed_vectors:
            (parts["observations"],) = parts["observations"].values()  # as a table has it
        return RawEpisode(
            **parts,
            actions=stacked(actions, roles["actions"], where),
            rewards=rewards[0] if rewards else None,
            demonstrator=main_demonstrator(people[0], where, context) if people else None,
            place=steps_of(where),
        )

    spans = [range(*pair) for pair in itertools.pairwise(edges)]
    return Source(
        format="Diffusion Policy zarr",
        episodes=lambda: (episode(index, rows) for index, rows in enumerate(spans) if rows),
        settings=ARRAY_SETTINGS,
        continuous=all(buffer.arrays[key].dtype.kind == "f" for key in roles["actions"]) or None,
        teleoperated=True,
    )
