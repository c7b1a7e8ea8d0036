"""The limits of a demonstration file, and the checks that make any HDF5 file safe to read."""

import math
from typing import Literal

import h5py
import numpy as np
from numpy.typing import DTypeLike

FORMAT_VERSION = 4

MAX_EPISODES = 1_000_000
MAX_STEPS = 100_000_000
MAX_TEXT_BYTES = 64 * 2**20  # a checkpoint's header repeats such texts, and safetensors bounds that
_MAX_CHUNK_BYTES = 64 * 2**20
_MAX_UNWRITTEN_BYTES = 256 * 2**20
_BEST_DEFLATE_RATIO = 1032
_METADATA_CACHE_BYTES = 2**20

Executed = Literal["actions", "clean_actions"]


class LayoutError(Exception):
    """A fault in a file, in words that follow the file's name."""


def limit_metadata_cache(file: h5py.File) -> None:
    """By default HDF5 keeps hundreds of MB about the datasets of a file with many episodes."""
    cache = file.id.get_mdc_config()
    cache.set_initial_size = True
    cache.initial_size = cache.min_size = cache.max_size = _METADATA_CACHE_BYTES
    file.id.set_mdc_config(cache)


def member(group: h5py.Group, name: str, kind: type) -> h5py.HLObject:
    """A child that lies in this file. Links could make us read any other file."""
    link = group.get(name, getlink=True)
    where = f"{group.name}/{name}".lstrip("/")
    if link is None:
        raise LayoutError(f"{where} is missing")
    if not isinstance(link, h5py.HardLink) or not isinstance(child := group[name], kind):
        raise LayoutError(f"{where} is not a plain HDF5 {kind.__name__.lower()}")
    return child


def check_form(
    name: str,
    found: np.dtype[np.generic],
    found_shape: tuple[int, ...] | None,
    dtype: DTypeLike,
    shape: tuple[int, ...],
    *,
    exact: bool = False,
) -> None:
    """Unless `exact`, whole numbers may stand for other numbers and for booleans."""
    wanted = np.dtype(dtype)
    is_same = (found.kind, found.itemsize) == (wanted.kind, wanted.itemsize)
    if not is_same and (exact or found.kind not in {"f": "fiub", "S": "S"}.get(wanted.kind, "iub")):
        raise LayoutError(f"{name} has the type {found}, not {wanted}")
    if found_shape != shape:
        raise LayoutError(f"{name} has the shape {found_shape}, not {shape}")


def unwritten_bytes(dataset: h5py.Dataset) -> int:
    """How much of the dataset's declared size the file cannot account for."""
    where = dataset.name.lstrip("/")
    if dataset.is_virtual or dataset.external:
        raise LayoutError(f"{where} keeps its data in another file")
    if dataset.shape and dataset.shape[0] > MAX_STEPS + MAX_EPISODES:
        raise LayoutError(f"{where} declares {dataset.shape[0]:,} steps; the limit is {MAX_STEPS:,}")
    stored: int = dataset.id.get_storage_size()
    missing = 0
    if chunks := dataset.chunks:
        if (chunk_bytes := math.prod(chunks) * dataset.dtype.itemsize) > _MAX_CHUNK_BYTES:
            raise LayoutError(f"{where} has chunks past the limit of {_MAX_CHUNK_BYTES // 2**20} MiB")
        needed = math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, chunks, strict=True))
        missing = (needed - dataset.id.get_num_chunks()) * chunk_bytes
        stored *= _BEST_DEFLATE_RATIO
    return max(missing, int(dataset.nbytes) - stored, 0)


def whole(dataset: h5py.Dataset) -> h5py.Dataset:
    """A dataset of our own, which leaves nothing unwritten."""
    if unwritten_bytes(dataset):
        where = dataset.name.lstrip("/")
        raise LayoutError(f"{where} declares {dataset.nbytes:,} bytes that the file does not hold")
    return dataset


def held(dataset: h5py.Dataset) -> h5py.Dataset:
    """Another program's dataset, once it is known to be safe to read.

    What was never written reads as the fill value, and a logger may rely on that for a flag that it
    seldom sets. The limit keeps a small file from filling the memory.
    """
    if unwritten := unwritten_bytes(dataset):
        fault = f"{dataset.name.lstrip('/')} declares {unwritten:,} bytes that the file does not hold"
        if unwritten > _MAX_UNWRITTEN_BYTES:
            raise LayoutError(f"{fault}; the limit is {_MAX_UNWRITTEN_BYTES // 2**20} MiB")
        if dataset.id.get_create_plist().get_fill_time() == h5py.h5d.FILL_TIME_NEVER:
            raise LayoutError(f"{fault}, and no value to fill them with")
    return dataset
