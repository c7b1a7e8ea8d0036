"""Reading chosen rows of an HDF5 dataset, touching each of their chunks once."""

import itertools
import math

import h5py
import numpy as np
from zlib_ng import zlib_ng

from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec

READ_BYTES = 2**22
_SLICE_BYTES = 2**18


def stored_parts(env: EnvSpec, rows: Array) -> dict[str, Array]:
    """Views of stored observations, by the name of the dataset that holds each."""
    if not (cameras := env.cameras):
        return {"observations": rows}
    state = {"observations": env.state(rows)} if env.state_size else {}
    return state | {f"cameras/{camera.dataset}": camera.frames(rows) for camera in cameras}


def read_rows(dataset: h5py.Dataset, rows: Array, into: Array) -> None:
    """Copy the ascending `rows` into `into`. Damaged data raises OSError, as it does in h5py."""
    (_inflate_rows if _is_deflated_bytes(dataset) else _slice_rows)(dataset, rows, into)


def _runs(is_break: Array) -> "itertools.pairwise[tuple[int, int]]":
    """The ranges between breaks, where `is_break[i]` separates item i from item i + 1."""
    return itertools.pairwise([0, *(np.flatnonzero(is_break) + 1).tolist(), len(is_break) + 1])


def _slice_rows(dataset: h5py.Dataset, rows: Array, into: Array) -> None:
    if rows[-1] - rows[0] == len(rows) - 1 and into.flags.c_contiguous:
        dataset.read_direct(into, np.s_[int(rows[0]) : int(rows[-1]) + 1])
        return
    chunk = dataset.chunks[0] if dataset.chunks else 1
    chunks = rows // chunk
    blocks = chunks // max(1, _SLICE_BYTES // (chunk * into[:1].nbytes))
    for begin, end in _runs((np.diff(chunks) > 1) | (np.diff(blocks) > 0)):
        first, last = int(rows[begin]), int(rows[end - 1])
        into[begin:end] = dataset[first : last + 1][rows[begin:end] - first]


def _is_deflated_bytes(dataset: h5py.Dataset) -> bool:
    if dataset.dtype != np.uint8 or not dataset.chunks or dataset.chunks[1:] != dataset.shape[1:]:
        return False
    plist = dataset.id.get_create_plist()
    filters = [plist.get_filter(index)[0] for index in range(plist.get_nfilters())]
    return filters in ([h5py.h5z.FILTER_DEFLATE], [h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_FLETCHER32])


def _inflate_rows(dataset: h5py.Dataset, rows: Array, into: Array) -> None:
    """Frames as `record` stores them. zlib-ng inflates them several times faster than HDF5's zlib, and
    checks them against the stream's own checksum.
    """
    shape, read_chunk = dataset.chunks, dataset.id.read_direct_chunk
    size, corner = math.prod(shape), (0,) * (len(shape) - 1)
    chunks, within = np.divmod(rows, shape[0])
    firsts = (rows - within).tolist()
    for begin, end in _runs(np.diff(chunks) > 0):
        first = firsts[begin]
        skipped_filters, stream = read_chunk((first, *corner))
        if skipped_filters:
            _slice_rows(dataset, rows[begin:end], into[begin:end])
            continue
        inflater = zlib_ng.decompressobj()
        try:
            data = inflater.decompress(stream, size + 1)
        except zlib_ng.error:  # type: ignore[misc]
            data = b""
        if len(data) != size or not inflater.eof:
            raise OSError(f"the chunk at row {first} of {dataset.name} fails its checksum")
        # In any mode but "raise", `take` writes straight into `out`.
        np.ndarray(shape, np.uint8, data).take(within[begin:end], axis=0, out=into[begin:end], mode="clip")
