"""Raw records, by name or in the columns' order, made into the rows that files and networks hold."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from peerpl_serve.errors import PeerPLError, did_you_mean
from peerpl_serve.fields import TASK_KEY, Array, Field, StoredRows, fault_in_fields
from peerpl_serve.layout import Layout
from peerpl_serve.spec import Part, Spec
from peerpl_serve.values import stored_values


def _names(spec: Spec) -> Sequence[str]:
    """Those by which a record may give each number on its own."""
    return () if spec.cameras else spec.names


def _plain(value: Any, spec: Spec) -> Any:
    """A dictionary of anything that names its values, lest they be read in an order of its own."""
    if isinstance(value, Mapping):
        return value if isinstance(value, dict) else dict(value)
    if dataclasses.is_dataclass(value):
        return {one.name: getattr(value, one.name) for one in dataclasses.fields(value)}
    if not (spec.names or spec.layout):
        return value
    if hasattr(value, "_asdict"):  # a named tuple, which may still be meant in order
        ours = {*spec.names, *(part.key for part in (spec.layout.parts if spec.layout else ()))}
        return dict(value._asdict()) if ours & value._asdict().keys() else value
    if hasattr(value, "keys"):  # pandas' tables and rows, and a database's rows
        keys = value.keys()
    elif hasattr(value, "dtype"):  # NumPy's structured arrays
        keys = getattr(value.dtype, "names", None) or ()
    else:  # Arrow's and Polars' tables
        keys = getattr(value, "column_names", None) or getattr(value, "columns", ())
    return {key: value[key] for key in keys if isinstance(key, str)} or value


def with_plain_records(given: Any, spec: Spec) -> Any:
    """One record or a table as a dictionary, several as a list of those, and anything else as it is."""
    if isinstance(given, Iterator):
        given = list(given)
    elif getattr(given := _plain(given, spec), "dtype", None) == "object" and np.ndim(given) == 1:
        given = list(given) if any(isinstance(one, Mapping) for one in given) else given
    if isinstance(given, list | tuple) and given and isinstance(_plain(given[0], spec), dict):
        records = [_plain(one, spec) for one in given]
        if odd := [at for at, one in enumerate(records) if not isinstance(one, dict)]:
            raise PeerPLError(f"the batch starts with a record, and its entry {odd[0]} is none")
        return records
    return given


def _from_columns(record: Mapping[str, Any], spec: Spec) -> Array:
    names = _names(spec)
    columns = {
        name: stored_values(record[name], field, is_typed=bool(spec.fields))
        for name, field in zip(names, spec.fields or map(Field, names), strict=True)
    }
    for part in spec.layout.parts if spec.layout else ():  # a key of one number may keep its own axis
        if part.key in columns and part.shape == columns[part.key].shape[-1:] == (1,):
            columns[part.key] = columns[part.key][..., 0]
    if spec.task in columns and not columns[spec.task].ndim:  # one for a whole batch
        columns[spec.task] = np.broadcast_to(columns[spec.task], max(one.shape for one in columns.values()))
    shape = columns[names[0]].shape
    if odd := [name for name in names if columns[name].shape != shape]:
        raise PeerPLError(
            f"the observation's '{odd[0]}' has the shape {columns[odd[0]].shape}, and its '{names[0]}' "
            f"{shape}; give one value for each, or columns of one length"
        )
    return np.stack(list(columns.values()), axis=-1).reshape((*shape, *spec.shape))


def _from_parts(record: Mapping[str, Any], spec: Spec, space: Layout[Part]) -> Array:
    """A part of one number may be a plain value, and one task serves a whole batch."""
    given, end = {**record}, 0
    for part in space.vectors:
        fields = spec.fields[end : (end := end + math.prod(part.shape))]
        if part.key in given and part.shape == (1,):
            own = stored_values(given[part.key], fields[0]) if fields else np.asarray(given[part.key])
            given[part.key] = own if own.shape[-1:] == (1,) else own[..., None]
        elif part.key in given and any(field.values for field in fields):
            given[part.key] = in_order(given[part.key], fields, part.shape)
    other = next((part for part in space.parts if part.key != TASK_KEY and part.key in given), None)
    if spec.task and other and TASK_KEY in given and given[TASK_KEY].size == 1:
        shape = np.shape(given[other.key])
        given[TASK_KEY] = np.broadcast_to(
            given[TASK_KEY].ravel(), (*shape[: len(shape) - len(other.shape)], 1)
        )
    return space.join(given)


def _by_name(record: Mapping[str, Any], spec: Spec) -> Array:
    """The values may be those of one observation, or columns of them. Other names are ignored."""
    names, layout = _names(spec), spec.layout
    missing = [at for at, name in enumerate(names) if name not in record]
    if names and not missing:
        return _from_columns(record, spec)
    if layout and (len(missing) == len(names) or any(part.key in record for part in layout.parts)):
        return _from_parts(record, spec, layout)
    if not names:
        raise PeerPLError(
            f"an observation of {spec.name} is an array of the shape {spec.shape}, "
            "and the policy has no names for its entries"
        )
    near = did_you_mean(names[missing[0]], (str(key) for key in record if key not in names))
    remedy = (
        "; give None for a missing value" if spec.fields and spec.fields[missing[0]].may_be_missing else ""
    )
    raise PeerPLError(f"the observation has no '{names[missing[0]]}'{near or remedy}")


def _from_records(records: Sequence[Any], spec: Spec) -> Array:
    names = () if spec.layout else _names(spec)
    if names and all(name in record for record in records for name in names):
        return _from_columns({name: [record[name] for record in records] for name in names}, spec)
    return np.stack([_by_name(record, spec) for record in records])


def in_order(given: Any, fields: Sequence[Field], shape: tuple[int, ...]) -> Array:
    values = np.asarray(given) if hasattr(given, "dtype") else np.array(given, object)
    if values.shape[values.ndim - len(shape) :] != shape:
        raise PeerPLError(f"the observation should have the shape {shape}, not {values.shape}")
    columns = zip(values.reshape(-1, len(fields)).T, fields, strict=True)
    return np.stack([stored_values(*pair) for pair in columns], axis=1).reshape(values.shape)


def _is_stored(given: Any, spec: Spec) -> bool:
    """Whether these are a file's own rows, which a number in the place of a word shows too."""
    if isinstance(given, StoredRows):
        return True
    values = np.asarray(given)
    if values.dtype.kind not in "iuf" or values.shape[-1:] != (len(spec.fields),):
        return False
    rows, doubtful = values.reshape(-1, len(spec.fields)), None
    for column in spec.categories:
        field, own = spec.fields[column], np.unique(rows[~np.isnan(rows[:, column]), column])
        if own.size and not field.has_codes:
            return True
        if (stored_values(own, field) == len(field.values)).any():
            doubtful = field
    if doubtful and isinstance(given, np.ndarray) and not fault_in_fields(rows, spec.fields):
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


def rows_of(given: Any, spec: Spec) -> Any:
    """One observation or a batch, `with_plain_records`. Its shape and numbers are unchecked."""
    if spec.sees_nothing:
        return np.zeros((*_batch_shape(given), 1))
    if isinstance(given, dict):
        return _by_name(given, spec)
    if isinstance(given, list) and given and isinstance(given[0], dict):
        return _from_records(given, spec)
    if isinstance(given, list | tuple) and not given:
        return np.zeros((0, *spec.shape), spec.dtype)
    if spec.cameras:
        if isinstance(given, np.ndarray) and given.dtype == np.uint8 and given.shape[-1:] == spec.shape:
            return given
        raise PeerPLError(f"an observation of {spec.name} is a dictionary: {spec.layout}")
    if len(spec.names) > 1 and (given is None or isinstance(given, str | bytes)):
        raise PeerPLError(f"an observation is a dictionary or a list of its values (got {given!r:.40})")
    if spec.fields and not _is_stored(given, spec):
        return in_order(given, spec.fields, spec.shape)
    if _names(spec) and not spec.fields and np.asarray(given).dtype.kind in "OU":
        values = np.array(given, object)
        if values.shape[-1:] == (len(_names(spec)),):
            return _from_columns(dict(zip(_names(spec), np.moveaxis(values, -1, 0), strict=True)), spec)
    return given
