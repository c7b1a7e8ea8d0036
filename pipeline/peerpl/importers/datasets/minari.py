"""Minari datasets, stored as HDF5, Arrow or Parquet."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pyarrow.dataset

from peerpl.demos.layout import held, member
from peerpl.envs.masks import MASK_KEY
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import RawEpisode, ending_of, steps_of
from peerpl.importers.cameras.images import JPEG, decode_all
from peerpl.importers.columns.arrays import side_by_side
from peerpl.importers.datasets.blanks import is_blank, without_blank_final
from peerpl.importers.datasets.folders import MINARI_HDF5, minari_data, minari_episodes
from peerpl.importers.datasets.minari_metadata import (
    action_space,
    environment,
    is_kept_exactly,
    leaf_spaces,
    nested_json,
    observation_space,
)
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import in_order
from peerpl.importers.infer.roles import keys_of
from peerpl.importers.readers.arrow import check_declared, to_array
from peerpl.importers.readers.hdf5 import leaves, numbered, open_hdf5, read
from peerpl.importers.source import Source

MAX_METADATA_BYTES = 64 * 2**20
_NESTED_ACTIONS = "its actions are a Dict or a Tuple; PeerPL needs an array"
_PER_STEP = ("actions", "rewards", "terminations", "truncations")


class Stored(NamedTuple):
    """One episode. `name` is what its metadata calls it, and `parts` has a reader for each of its keys."""

    label: str
    name: object
    parts: Mapping[str, Callable[[], Array]]
    columns: dict[str, Array]


def is_minari_hdf5(file: h5py.File) -> bool:
    """People also give each episode a group, with keys of their own."""
    first = next((name for name in file if re.fullmatch(r"episode_\d+", name)), None)
    if first is None or Path(file.filename).name == MINARI_HDF5:
        return first is not None
    group = member(file, first, h5py.HLObject)
    return isinstance(group, h5py.Group) and {"observations", *_PER_STEP} <= set(group)


def _metadata(folder: Path) -> dict[str, Any]:
    if not (path := folder / "metadata.json").is_file():
        return {}
    if path.stat().st_size > MAX_METADATA_BYTES:
        raise PeerPLError(f"{path} is past the limit of {MAX_METADATA_BYTES // 2**20} MiB")
    return dict(json.loads(path.read_bytes()))


def _maybe_images(values: Array, draft: Draft) -> Array:
    """JPEG files are ragged rows of bytes, or rows of one length if they all happen to have it."""
    is_bytes = values.dtype == object or (values.dtype == np.uint8 and values.ndim == 2)
    if (
        is_bytes
        and len(values)
        and all(bytes(row[:3]) == JPEG and bytes(row[-2:]) == b"\xff\xd9" for row in values)
    ):
        return decode_all(map(bytes, values), draft)
    return values


def _masks_in_hdf5(episode: h5py.Group, key: str | None) -> dict[str, Array]:
    """A tuple of masks, one for each dimension, is a group."""
    if not (key and "infos" in episode and key in (infos := member(episode, "infos", h5py.Group))):
        return {}
    own = member(infos, key, h5py.HLObject)
    parts = leaves(own) if isinstance(own, h5py.Group) else {"": own}
    return {MASK_KEY: side_by_side([held(parts[name])[()] for name in in_order(parts)])}


def _masks_in_arrow(table: pyarrow.Table, key: str | None) -> dict[str, Array]:
    if not (key and "infos" in table.column_names and table["infos"].type.get_field_index(key) >= 0):
        return {}
    parts = _arrow_leaves(table["infos"].combine_chunks().field(key))
    return {MASK_KEY: side_by_side([parts[name]() for name in in_order(parts)])}


def _stored_in_hdf5(file: h5py.File, mask_key: str | None) -> Iterator[Stored]:
    for name in numbered(file, "episode_"):
        group = member(file, name, h5py.Group)
        if isinstance(member(group, "actions", h5py.HLObject), h5py.Group):
            raise PeerPLError(_NESTED_ACTIONS)
        seen = member(group, "observations", h5py.HLObject)
        parts = leaves(seen) if isinstance(seen, h5py.Group) else {"": seen}
        readers = {
            re.sub(r"(^|/)_index_(?=\d+(/|$))", r"\1", key): _reader(leaf) for key, leaf in parts.items()
        }
        columns = {column: read(group, column) for column in _PER_STEP if column in group}
        yield Stored(name, group.attrs.get("name"), readers, columns | _masks_in_hdf5(group, mask_key))


def _reader(leaf: h5py.Dataset) -> Callable[[], Array]:
    return lambda: held(leaf)[()]


def _arrow_leaves(values: Any, path: str = "") -> dict[str, Callable[[], Array]]:
    if not isinstance(values, pyarrow.StructArray):
        return {path.removesuffix("/"): lambda: to_array(values, "observations")}
    children = (_arrow_leaves(values.field(one.name), f"{path}{one.name}/") for one in values.type)
    return {key: leaf for child in children for key, leaf in child.items()}


def _stored_in_arrow(folder: Path, mask_key: str | None) -> Iterator[Stored]:
    for episode in minari_episodes(folder):
        files = sorted(episode.glob("part-*"), key=lambda path: (len(path.name), path.name))
        with files[0].open("rb") as first:
            kind = "parquet" if first.read(4) == b"PAR1" else "arrow"
        dataset = pyarrow.dataset.dataset(list(map(str, files)), format=kind)
        for fragment in dataset.get_fragments() if kind == "parquet" else ():
            check_declared(fragment.metadata)
        table = dataset.to_table(use_threads=False)
        if pyarrow.types.is_struct(table["actions"].type):
            raise PeerPLError(_NESTED_ACTIONS)
        # The last row is there for the final observation. The rest of it is padding.
        columns = {name: to_array(table[name].combine_chunks()[:-1], name) for name in _PER_STEP}
        columns |= _masks_in_arrow(table, mask_key)
        parts = _arrow_leaves(table["observations"].combine_chunks())
        yield Stored(f"episode_{episode.name}", _metadata(episode).get("name"), parts, columns)


def _check_whole(count: int, metadata: Mapping[str, Any], draft: Draft) -> None:
    if count != (total := metadata.get("total_episodes", count)):
        if not draft.config.partial:
            raise PeerPLError(
                f"its metadata lists {total:,} episodes, and it holds {count:,}; "
                "get the whole dataset, or add --partial to take those that are there"
            )
        draft.decide(f"episodes: the {count:,} that are there, where {total:,} are listed")


def _ends_on_a_repeat(parts: Mapping[str, Array]) -> bool:
    """Our first exports did not mark repeats in only some episodes. Measured values seldom repeat exactly."""
    is_measured = any(values.dtype.kind == "f" for values in parts.values())
    return is_measured and all(np.array_equal(values[-1:], values[-2:-1]) for values in parts.values())


def _source(
    name: str, stored: Callable[[], Iterator[Stored]], metadata: dict[str, Any], draft: Draft
) -> Source:
    observations, actions = (nested_json(metadata.get(f"{what}_space")) for what in ("observation", "action"))
    declared, ours = leaf_spaces(observations), nested_json(metadata.get("peerpl_env")) or {}
    offered = ours.get("keys") or list(declared) or next((list(one.parts) for one in stored()), [""])
    keys = [""] if offered == [""] else keys_of(offered, draft)
    filled_in = metadata.get("peerpl_absent", ())  # with zeros and repeats, by our first exports

    def part(key: str, values: Array) -> Array:
        values = _maybe_images(values, draft)
        shape = declared.get(key, {}).get("shape")
        return values if shape is None else values.reshape(len(values), *shape)

    def raw(episode: Stored) -> RawEpisode:
        columns, seen = episode.columns, {key: part(key, episode.parts[key]()) for key in keys}
        if "final_observation" in filled_in or ("peerpl_absent" in metadata and _ends_on_a_repeat(seen)):
            seen = {key: values[:-1] for key, values in seen.items()}
        elif all(len(values) > len(columns["actions"]) for values in seen.values()):
            seen = without_blank_final(seen)
        rewards = columns.get("rewards")
        if MASK_KEY in columns:
            draft.decide(f"action mask: infos/{draft.mask_key}")
        return RawEpisode(
            observations=seen.get("", seen),
            actions=columns["actions"],
            rewards=None if rewards is None or "rewards" in filled_in or is_blank(rewards) else rewards,
            action_masks=columns.get(MASK_KEY),
            ending=ending_of(*(np.any(columns.get(flags, [])[-1:]) for flags in _PER_STEP[2:])),
            name=episode.name if isinstance(episode.name, str) else None if ours else episode.label,
            place=steps_of(episode.label),
        )

    source = Source(
        format=name,
        episodes=lambda: map(raw, stored()),
        settings=("partial", "action_mask", *["observations"] * (keys != [""])),
        observation_space=observation_space(declared, keys),
        action_space=action_space(actions),
        **environment(metadata),
    )
    if keys != offered:
        names = source.names.model_copy(update={"observations": ()})
        source = replace(source, names=names)
    is_whole = sorted(keys) == sorted(offered) and is_kept_exactly(observations)
    return source if is_whole else replace(source, registration=None)


def read_minari_hdf5(file: h5py.File, draft: Draft) -> Source:
    folder = Path(file.filename).parent
    # Old datasets keep their metadata in the root's attributes.
    metadata = {**file.attrs, **(_metadata(folder) if Path(file.filename).name == MINARI_HDF5 else {})}
    _check_whole(len(numbered(file, "episode_")), metadata, draft)
    source = _source("Minari HDF5", lambda: _stored_in_hdf5(file, draft.mask_key), metadata, draft)
    source.files.append(folder / "metadata.json")
    return source


def read_minari(folder: Path, draft: Draft) -> Source:
    data = minari_data(folder) or folder
    if (data / MINARI_HDF5).is_file():
        return read_minari_hdf5(open_hdf5(data / MINARI_HDF5, draft), draft)
    metadata = _metadata(data)
    _check_whole(len(minari_episodes(data)), metadata, draft)
    return _source("Minari Arrow", lambda: _stored_in_arrow(data, draft.mask_key), metadata, draft)
