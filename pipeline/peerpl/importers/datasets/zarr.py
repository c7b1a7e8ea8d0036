"""Diffusion Policy's replay buffers: zarr arrays with a row for each step, and `meta/episode_ends`."""

import itertools
import json
import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from peerpl.demos.layout import MAX_EPISODES, MAX_STEPS
from peerpl.envs.spaces import MAX_OBSERVATION_VALUES, Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import RawEpisode, steps_of
from peerpl.importers.cameras.frames import rows_of
from peerpl.importers.datasets.outcomes import KEY_SETTINGS, Outcomes
from peerpl.importers.datasets.parts import observed, stacked
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import in_order, usual
from peerpl.importers.infer.parts import Offer, choose, is_colour
from peerpl.importers.readers.files import refuse_pointer
from peerpl.importers.source import Entry, Source
from peerpl.runtime.extras import require_extra
from peerpl_serve.cameras import is_image_sized

_NOT_SEEN = re.compile(r".*(time|stage|done|terminal|success|index|action|reward).*")
_CHUNK_KEY = re.compile(r"(?:c[./])?(\d+)(?:[./]\d+)*")
_MOST_FRAME_VALUES = 2**26  # frames are resized, so they may start larger than an observation
_MOST_CHUNK_BYTES = 2**30
_MOST_FILLED_BYTES = 2**28


def zarr_root(members: list[str]) -> str | None:
    """The folder of a zip archive that holds a buffer, if one does."""
    matches = (re.fullmatch(r"(.*/)?meta/episode_ends/(\.zarray|zarr\.json)", name) for name in members)
    return next((match[1] or "" for match in matches if match and "__MACOSX" not in match[0]), None)


class _Buffer:
    """Arrays are opened one by one, so that an unused one with a strange codec cannot stop the import."""

    def __init__(self, path: Path, members: list[str], draft: Draft) -> None:
        require_extra("zarr", "zarr")
        from zarr.storage import LocalStore, ZipStore

        self._path, self._draft, self._root = path, draft, zarr_root(members) or ""
        self._members = members
        self._store = ZipStore(path, mode="r") if members else LocalStore(path, read_only=True)
        self.ends = self.open("meta/episode_ends")
        draft.resources.callback(self._store.close)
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

    def lost_rows(self, key: str, array: Any) -> list[range]:
        """The rows whose chunks are not there, unless the user said that those held the fill value.

        zarr reads a missing chunk as that value, and may leave out a chunk that holds nothing else.
        """
        self._refuse_pointers(key)
        config, sizes = self._draft.config, array.shards or array.chunks  # a shard is one file
        bands, *others = (math.ceil(side / size) for side, size in zip(array.shape, sizes, strict=True))
        folder, prefix = self._path / key, f"{self._root}{key}/"
        names = [name.removeprefix(prefix) for name in self._members if name.startswith(prefix)] or [
            file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()
        ]
        held = Counter(int(match[1]) for name in names if (match := _CHUNK_KEY.fullmatch(name)))
        total = bands * (width := math.prod(others))
        if (missing := total - sum(count for band, count in held.items() if band < bands)) <= 0:
            return []
        fault = (
            f"{missing:,} of the {total:,} {'shards' if array.shards else 'chunks'} of '{key}' are not there"
        )
        if config.fill_chunks:
            if array.nbytes * missing // total > _MOST_FILLED_BYTES:
                raise PeerPLError(f"{fault}; at most {_MOST_FILLED_BYTES // 2**20} MiB are filled")
            self._draft.decide(f"{fault}, and are read as {array.fill_value or 0}")
            return []
        if array is self.ends:
            raise PeerPLError(f"{fault}. Get the whole buffer")
        if not config.partial:
            raise PeerPLError(
                f"{fault}. Were they lost, or did zarr leave them out as all {array.fill_value or 0}? "
                "If lost, get the whole buffer, or add --partial to take its whole episodes. "
                "If left out, add --fill-chunks"
            )
        whole = sorted(band for band, count in held.items() if band < bands and count >= width)
        around = itertools.pairwise([-1, *whole, bands])
        return [range((last + 1) * sizes[0], band * sizes[0]) for last, band in around if band > last + 1]


def _check_declared(key: str, array: Any, most_rows: int, unit: str) -> None:
    """Before anything is read, as a header of a few bytes can declare any shape."""
    most_values = _MOST_FRAME_VALUES if is_image_sized(array.shape[1:]) else MAX_OBSERVATION_VALUES
    for count, most, what in (
        (array.shape[0], most_rows, unit),
        (math.prod(array.shape[1:]), most_values, "values in a row"),
        (math.prod(array.chunks) * array.dtype.itemsize, _MOST_CHUNK_BYTES, "bytes in a chunk"),
    ):
        if count > most:
            raise PeerPLError(f"'{key}' declares {count:,} {what}; the limit is {most:,}")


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
    if buffer.ends.ndim != 1:
        raise PeerPLError(f"meta/episode_ends has the shape {buffer.ends.shape}, and should be a list")
    _check_declared("meta/episode_ends", buffer.ends, MAX_EPISODES, "episodes")
    for key in keys:
        _check_declared(f"data/{key}", buffer.arrays[key], MAX_STEPS, "steps")
    buffer.lost_rows("meta/episode_ends", buffer.ends)
    edges = np.append(0, np.asarray(buffer.ends[:], np.int64))
    if (np.diff(edges) < 0).any():
        raise PeerPLError(f"meta/episode_ends falls at episode {int(np.argmax(np.diff(edges) < 0))}")
    for key in keys:
        if (rows := buffer.arrays[key].shape[0]) != edges[-1]:
            raise PeerPLError(f"meta/episode_ends lists {edges[-1]:,} steps, and data/{key} has {rows:,}")
    return list(edges.tolist())


def _whole_episodes(buffer: _Buffer, keys: list[str], draft: Draft) -> dict[int, range]:
    """The rows of each episode that has some, and lost none."""
    edges = _edges(buffer, keys)
    spans = {index: range(*pair) for index, pair in enumerate(itertools.pairwise(edges)) if pair[0] < pair[1]}
    for lost in (rows for key in keys for rows in buffer.lost_rows(f"data/{key}", buffer.arrays[key])):
        for index in range(bisect_right(edges, lost.start) - 1, bisect_left(edges, lost.stop)):
            if spans.pop(index, None):
                draft.left_out["episodes that are missing or damaged"] += 1
    return spans


def read_zarr(path: Path, members: list[str], draft: Draft) -> Source:
    """`members` are those of a zip archive. A folder has none."""
    buffer, config = _Buffer(path, members, draft), draft.config
    shapes = {key: array.shape[1:] for key, array in buffer.arrays.items() if array.shape}
    for key, fault in buffer.faults.items():
        if any(usual(role, [key], config) for role in ("actions", "observations", "rewards")):
            raise PeerPLError(fault)
        if not (config.observations or config.cameras or _NOT_SEEN.fullmatch(key)):
            raise PeerPLError(
                f"{fault}. To go on without it, say with --cameras or --observations what to read"
            )
        draft.decide(f"data/{key} is not read: {fault}")
    outcomes = Outcomes(list(shapes), draft)
    roles, actions = outcomes.roles, outcomes.roles["actions"]
    left = [key for key in shapes if not any(key in own for own in roles.values())]
    images = [key for key in left if is_image_sized(shapes[key])]
    vectors = [key for key in left if key not in images and buffer.arrays[key].dtype.kind in "fiub"]
    seen = usual("observations", vectors, config.replace(observations=None))
    chosen = choose(
        Offer(vectors, seen or [key for key in vectors if not _NOT_SEEN.fullmatch(key)]),
        Offer(images, [key for key in images if is_colour(key, shapes[key])]),
        draft,
    )
    outcomes.report(list(shapes), chosen.roles())
    used = list(dict.fromkeys([*outcomes.keys, *chosen.vectors.values(), *chosen.cameras.values()]))
    spans = _whole_episodes(buffer, used, draft)
    columns = {key: _Ahead(buffer.arrays[key]) for key in used}

    def episode(index: int, rows: range) -> RawEpisode:
        where = f"episode {index}"

        def read(key: str) -> Array:
            return columns[key].read(rows)

        parts = observed(chosen, read, lambda key: (rows, columns[key].rows), where, draft)
        if len(chosen.vectors) == 1 and not chosen.cameras and not draft.keyed_vectors:
            (parts["observations"],) = parts["observations"].values()  # as a table has it
        return RawEpisode(
            **parts,
            **outcomes.of(read, len(rows), where),
            actions=stacked(list(map(read, actions)), actions, where),
            place=steps_of(where),
        )

    return Source(
        format="Diffusion Policy zarr",
        episodes=lambda: itertools.starmap(episode, spans.items()),
        settings=(*KEY_SETTINGS, "partial", "fill_chunks"),
        continuous=all(buffer.arrays[key].dtype.kind == "f" for key in actions) or None,
        acted=[Entry(key, shapes[key]) for key in actions],
        teleoperated=True,
    )
