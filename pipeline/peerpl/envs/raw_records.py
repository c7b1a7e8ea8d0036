"""Raw records, by name or in the columns' order, made into the rows that files and networks hold."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from peerpl.envs.field_types import TASK_KEY, Field, StoredRows
from peerpl.envs.raw_values import stored_values
from peerpl.envs.spaces import Array, DictSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError, did_you_mean


def is_record(value: Any, env: EnvSpec) -> bool:
    """pandas' tables and rows are records too, where they and the policy both have names."""
    if isinstance(value, Mapping):
        return True
    has_names = bool(env.names.observations) or isinstance(env.observation_space, DictSpace)
    return has_names and hasattr(value, "keys") and any(isinstance(key, str) for key in value.keys())  # noqa: SIM118


def _names(env: EnvSpec) -> Sequence[str]:
    """Those by which a record may give each number on its own."""
    return () if env.cameras else env.names.observations


def _from_columns(record: Any, env: EnvSpec) -> Array:
    space, names = env.observation_space, _names(env)
    fields = env.fields or [Field(name=name) for name in names]
    columns = [
        stored_values(record[name], field, is_typed=bool(env.fields))
        for name, field in zip(names, fields, strict=True)
    ]
    if isinstance(space, DictSpace):  # a key of one number may keep its own axis
        single = {part.key for part in space.parts if part.shape == (1,)}
        columns = [
            c[..., 0] if n in single and c.shape[-1:] == (1,) else c
            for n, c in zip(names, columns, strict=True)
        ]
    if env.task in names and not (task := columns[names.index(env.task)]).ndim:  # one for a whole batch
        columns[names.index(env.task)] = np.broadcast_to(task, max(one.shape for one in columns))
    return np.stack(columns, axis=-1).reshape((*columns[0].shape, *space.shape))


def _from_parts(record: Any, env: EnvSpec, space: DictSpace) -> Array:
    """A part of one number may be a plain value, and one task serves a whole batch."""
    given, end = {**record}, 0
    for part in space.vectors:
        fields = env.fields[end : (end := end + math.prod(part.shape))]
        if part.key in given and part.shape == (1,):
            own = stored_values(given[part.key], fields[0]) if fields else np.asarray(given[part.key])
            given[part.key] = own if own.shape[-1:] == (1,) else own[..., None]
        elif part.key in given and any(field.values for field in fields):
            given[part.key] = in_order(given[part.key], fields, part.shape)
    other = next((part for part in space.parts if part.key != TASK_KEY and part.key in given), None)
    if env.task and other and TASK_KEY in given and given[TASK_KEY].size == 1:
        shape = np.shape(given[other.key])
        given[TASK_KEY] = np.broadcast_to(
            given[TASK_KEY].ravel(), (*shape[: len(shape) - len(other.shape)], 1)
        )
    return space.join(given)


def _by_name(record: Any, env: EnvSpec) -> Array:
    """The values may be those of one observation, or columns of them. Other names are ignored."""
    space, names = env.observation_space, _names(env)
    missing = [name for name in names if name not in record]
    if names and not missing:
        return _from_columns(record, env)
    if isinstance(space, DictSpace):
        return _from_parts(record, env, space)
    if names:
        near = did_you_mean(missing[0], map(str, record.keys()))
        raise PeerPLError(f"the observation has no '{missing[0]}'{near}")
    raise PeerPLError(f"an observation of {env.name} is {space}, and the policy has no names for its entries")


def _from_records(records: Sequence[Any], env: EnvSpec) -> Array:
    names = () if isinstance(env.observation_space, DictSpace) else _names(env)
    if names and all(name in record for record in records for name in names):
        return _from_columns({name: [record[name] for record in records] for name in names}, env)
    return np.stack([_by_name(record, env) for record in records])


def in_order(given: Any, fields: Sequence[Field], shape: tuple[int, ...]) -> Array:
    values = np.asarray(given) if hasattr(given, "dtype") else np.array(given, object)
    if values.shape[values.ndim - len(shape) :] != shape:
        raise PeerPLError(f"the observation should have the shape {shape}, not {values.shape}")
    columns = zip(values.reshape(-1, len(fields)).T, fields, strict=True)
    return np.stack([stored_values(*pair) for pair in columns], axis=1).reshape(values.shape)


def _is_stored(given: Any, env: EnvSpec) -> bool:
    """Whether these are a file's own rows, which a number in the place of a word shows too."""
    if isinstance(given, StoredRows):
        return True
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or values.shape[-1:] != (env.state_size,):
        return False
    rows, doubtful = values.reshape(-1, env.state_size), None
    for column in env.categories:
        field, own = env.fields[column], np.unique(rows[~np.isnan(rows[:, column]), column])
        if own.size and not field.has_codes:
            return True
        if (stored_values(own, field) == len(field.values)).any():
            doubtful = field
    if doubtful and isinstance(given, np.ndarray) and not env.fault_in(rows):
        raise PeerPLError(
            f"this array may hold codes of '{doubtful.name}' that are not listed, or their positions as a "
            "demonstration file does; give the codes themselves, as a list or by name"
        )
    return False


def _batch_shape(given: Any) -> tuple[int, ...]:
    """Of records of which nothing is read."""
    if isinstance(given, Mapping):
        shapes = {np.array(value, object).shape[:1] for value in given.values()}
        return shapes.pop() if len(shapes) == 1 else ()
    if isinstance(given, list | tuple) and given and hasattr(given[0], "keys"):
        return (len(given),)
    return np.array(given, object).shape[:-1][:1]


def rows_of(given: Any, env: EnvSpec) -> Any:
    """One observation or a batch, in any form that `predict` takes. Its shape and numbers are unchecked."""
    if env.sees_nothing:
        return np.zeros((*_batch_shape(given), 1))
    if is_record(given, env):
        return _by_name(given, env)
    if isinstance(given, list | tuple) and given and is_record(given[0], env):
        return _from_records(given, env)
    if env.cameras:
        if isinstance(given, np.ndarray) and given.dtype == np.uint8:
            return given
        raise PeerPLError(f"an observation of {env.name} is a dictionary: {env.observation_space}")
    if env.fields and not _is_stored(given, env):
        return in_order(given, env.fields, env.observation_space.shape)
    if _names(env) and not env.fields and np.asarray(given).dtype.kind in "OU":
        values = np.array(given, object)
        if values.shape[-1:] == (len(_names(env)),):
            return _from_columns(dict(zip(_names(env), np.moveaxis(values, -1, 0), strict=True)), env)
    return given
