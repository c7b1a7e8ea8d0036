"""Knowing an episode again in another file, where its numbers may have another type.

`Store.digests` are of the stored bytes, and a log is float64 when it is imported alone but has the
environment's types with --env. So a checkpoint also notes each episode's digest in float32, and a file is
digested again in the types that a checkpoint learnt from.
"""

from collections.abc import Callable

import numpy as np
from zlib_ng import zlib_ng

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec

Types = tuple[str, str]  # of the actions and of the observations


def _types(env: EnvSpec) -> Types:
    return env.action_space.dtype, env.observation_space.dtype


def _narrow(types: Types) -> Types:
    actions, observations = (one.replace("float64", "float32") for one in types)
    return actions, observations


def _by_value(values: Array, dtype: str) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):  # such values are not the other file's anyway
        return np.ascontiguousarray(values, dtype)


def _by_digits(values: Array, dtype: str) -> Array:
    """A log's 0.1 is another float64 than the float32 that it became."""
    return _by_value(
        values.astype(str) if (values.dtype.name, dtype) == ("float32", "float64") else values, dtype
    )


def _digests(store: Store, types: Types, cast: Callable[[Array, str], Array] = _by_value) -> Array:
    """What `store.digests` would be in these types."""
    if types == _types(store.env):
        return store.digests
    actions = np.split(store.actions, store.starts[1:])
    starts = [zlib_ng.crc32(cast(own, types[0]).data) for own in actions]
    if types[1] != store.env.observation_space.dtype:
        rows = (cast(episode.stored, types[1]).data for episode in store.reader)
        return np.array(list(map(zlib_ng.crc32, rows, starts)), np.uint32)
    # A CRC is linear, so its start can be exchanged without reading all the images again.
    changes = [start ^ zlib_ng.crc32(own.data) for start, own in zip(starts, actions, strict=True)]
    sizes = ((store.lengths + store.has_final) * store.env.stored_bytes).tolist()
    return np.array(list(map(zlib_ng.crc32_combine, changes, store.digests.tolist(), sizes)), np.uint32)


def digests_in_float32(store: Store) -> Array | None:
    """None if the file has no float64."""
    return None if (types := _narrow(_types(store.env))) == _types(store.env) else _digests(store, types)


def is_coarser(store: Store, env: EnvSpec) -> bool:
    """Whether the file has float32 where `env` has float64."""
    return ("float32", "float64") in zip(_types(store.env), _types(env), strict=True)


def fingerprints_for(store: Store, env: EnvSpec) -> Array:
    """(episodes, n): all by which each may be known to a checkpoint that learnt from a file of `env`."""
    kinds = dict.fromkeys([_types(store.env), _types(env), _narrow(_types(env))])
    found = [_digests(store, types) for types in kinds]
    if is_coarser(store, env):  # for older checkpoints and curated files, which note float64 alone
        found.append(_digests(store, _types(env), _by_digits))
    return np.stack(found, axis=1)
