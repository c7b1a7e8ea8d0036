"""Minari datasets, stored as HDF5, Arrow or Parquet."""

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow.dataset

from peerpl.demos.importers.arrow import to_array
from peerpl.demos.importers.hdf5 import leaves, numbered, open_hdf5, read
from peerpl.demos.importers.images import JPEG, decode_all
from peerpl.demos.importers.minari_metadata import environment, leaf_spaces, nested_json, plain_space
from peerpl.demos.importers.roles import keys_of
from peerpl.demos.importers.source import Context, RawEpisode, Source, ending_of, steps_of
from peerpl.demos.layout import held, member
from peerpl.envs.spaces import Array, MultiDiscreteSpace
from peerpl.errors import PeerPLError

MAX_METADATA_BYTES = 64 * 2**20
_HDF5_NAME = "main_data.hdf5"
_PER_STEP = ("actions", "rewards", "terminations", "truncations")

# An episode's name, a reader for each part of its observations, and its other columns.
Stored = tuple[str, Mapping[str, Callable[[], Array]], dict[str, Array]]


def data_folder(folder: Path) -> Path | None:
    """Where the dataset's files lie, given the dataset's folder or that one."""
    for data in (folder / "data", folder):
        if (data / _HDF5_NAME).is_file() or ((data / "metadata.json").is_file() and (data / "0").is_dir()):
            return data
    return None


def is_minari_hdf5(file: h5py.File) -> bool:
    return any(name.startswith("episode_") and name[8:].isdecimal() for name in file)


def _metadata(folder: Path) -> dict[str, Any]:
    if not (path := folder / "metadata.json").is_file():
        return {}
    if path.stat().st_size > MAX_METADATA_BYTES:
        raise PeerPLError(f"{path} is past the limit of {MAX_METADATA_BYTES // 2**20} MiB")
    return dict(json.loads(path.read_bytes()))


def _maybe_images(values: Array, context: Context) -> Array:
    """JPEG files are ragged rows of bytes, or rows of one length if they all happen to have it."""
    is_bytes = values.dtype == object or (values.dtype == np.uint8 and values.ndim == 2)
    if (
        is_bytes
        and len(values)
        and all(bytes(row[:3]) == JPEG and bytes(row[-2:]) == b"\xff\xd9" for row in values)
    ):
        return decode_all(map(bytes, values), context)
    return values


def _stored_in_hdf5(file: h5py.File) -> Iterator[Stored]:
    for name in numbered(file, "episode_"):
        group = member(file, name, h5py.Group)
        if isinstance(member(group, "actions", h5py.HLObject), h5py.Group):
            raise PeerPLError("its actions are a Dict or a Tuple; PeerPL needs an array")
        seen = member(group, "observations", h5py.HLObject)
        parts = leaves(seen) if isinstance(seen, h5py.Group) else {"": seen}
        readers = {key.replace("_index_", ""): _reader(leaf) for key, leaf in parts.items()}
        yield name, readers, {column: read(group, column) for column in _PER_STEP if column in group}


def _reader(leaf: h5py.Dataset) -> Callable[[], Array]:
    return lambda: held(leaf)[()]


def _arrow_leaves(values: Any, path: str = "") -> dict[str, Callable[[], Array]]:
    if not isinstance(values, pyarrow.StructArray):
        return {path.rstrip("/"): lambda: to_array(values, "observations")}
    children = (_arrow_leaves(values.field(one.name), f"{path}{one.name}/") for one in values.type)
    return {key: leaf for child in children for key, leaf in child.items()}


def _stored_in_arrow(folder: Path) -> Iterator[Stored]:
    for number in sorted(int(child.name) for child in folder.iterdir() if child.name.isdecimal()):
        files = sorted((folder / str(number)).glob("part-*"), key=lambda path: (len(path.name), path.name))
        if not files:
            raise PeerPLError(f"episode {number} has no data")
        with files[0].open("rb") as first:
            kind = "parquet" if first.read(4) == b"PAR1" else "arrow"
        table = pyarrow.dataset.dataset(list(map(str, files)), format=kind).to_table(use_threads=False)
        # The last row is there for the final observation. The rest of it is padding.
        columns = {name: to_array(table[name].combine_chunks()[:-1], name) for name in _PER_STEP}
        yield f"episode {number}", _arrow_leaves(table["observations"].combine_chunks()), columns


def _source(
    name: str, stored: Callable[[], Iterator[Stored]], metadata: dict[str, Any], context: Context
) -> Source:
    observations, actions = (nested_json(metadata.get(f"{what}_space")) for what in ("observation", "action"))
    declared = leaf_spaces(observations)
    offered = list(declared) or next((list(parts) for _, parts, _ in stored()), [""])
    keys = [""] if offered == [""] else keys_of(offered, context)
    absent = metadata.get("peerpl_absent", ())  # our own export lists what it had to fill in

    def part(key: str, values: Array) -> Array:
        values = _maybe_images(values, context)
        shape = declared.get(key, {}).get("shape")
        return values if shape is None else values.reshape(len(values), *shape)

    def episodes() -> Iterator[RawEpisode]:
        count = 0
        for episode, parts, columns in stored():
            seen = {key: part(key, parts[key]()) for key in keys}
            if "final_observation" in absent:
                seen = {key: values[:-1] for key, values in seen.items()}
            count += 1
            yield RawEpisode(
                observations=seen.get("", seen),
                actions=columns["actions"],
                rewards=None if "rewards" in absent else columns.get("rewards"),
                ending=ending_of(*(np.any(columns.get(flags, [])[-1:]) for flags in _PER_STEP[2:])),
                place=steps_of(episode),
            )
        if count != (total := metadata.get("total_episodes", count)):
            context.warn(f"its metadata counts {total} episodes, and it holds {count}")

    env, kwargs = environment(metadata, context)
    space = plain_space(observations)
    return Source(
        format=name,
        episodes=episodes,
        settings=() if keys == [""] else ("observations",),
        env=env,
        env_kwargs=kwargs,
        observation_space=None if isinstance(space, MultiDiscreteSpace) else space,
        action_space=plain_space(actions),
    )


def read_minari_hdf5(file: h5py.File, context: Context) -> Source:
    folder = Path(file.filename).parent
    # Old datasets keep their metadata in the root's attributes.
    metadata = {**file.attrs, **(_metadata(folder) if Path(file.filename).name == _HDF5_NAME else {})}
    source = _source("Minari HDF5", lambda: _stored_in_hdf5(file), metadata, context)
    source.files.append(folder / "metadata.json")
    return source


def read_minari(folder: Path, context: Context) -> Source:
    data = data_folder(folder) or folder
    if (data / _HDF5_NAME).is_file():
        return read_minari_hdf5(open_hdf5(data / _HDF5_NAME, context), context)
    return _source("Minari Arrow", lambda: _stored_in_arrow(data), _metadata(data), context)
