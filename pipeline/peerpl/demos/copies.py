"""Finding a whole file within another by the order of its episodes, where equal ones recur by chance."""

import numpy as np

from peerpl.envs.spaces import Array

_BASE = 0x9E3779B97F4A7C13  # odd, so that no power of it is 0 modulo 2**64


def _sums(digests: Array) -> tuple[Array, Array]:
    """The polynomial hash of each prefix, from the empty one on, and the powers that it is made of."""
    powers = np.cumprod(np.full(len(digests), _BASE, np.uint64))
    return np.cumsum(np.append(np.uint64(0), powers * digests.astype(np.uint64))), powers


def sequence_hash(digests: Array) -> str:
    return f"{_sums(digests)[0][-1]:016x}"


def copies_of(hashed: str, count: int, digests: Array) -> Array:
    """Where `count` digests in a row have that `sequence_hash`. Overlapping ones are a mere pattern."""
    if not 0 < count <= len(digests):
        return np.zeros(0, np.int64)
    sums, powers = _sums(digests)
    shifts = np.append(np.uint64(1), powers[: len(digests) - count])
    starts = np.flatnonzero(sums[count:] - sums[:-count] == shifts * np.uint64(int(hashed, 16)))
    return starts[:0] if (np.diff(starts) < count).any() else starts
