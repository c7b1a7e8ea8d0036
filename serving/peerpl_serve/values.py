"""A field's values as people and programs give them, made into the numbers that files and networks hold."""

import math
import unicodedata
from collections.abc import Sized
from typing import Any

import numpy as np

from peerpl_serve.errors import PeerPLError
from peerpl_serve.fields import Array, Field, code_of

_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
MISSING_MARKS = ("", "NA", "N/A", "NaN", "nan", "null", "NULL", "None", "<NA>")  # unless a category lists one


def _is_missing(value: Any) -> bool:
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas' NA is neither equal nor unequal
        return True


def _is_marked(value: Any, field: Field) -> bool:
    return (text := str(value).strip()) in field.marks or code_of(text) in field.marks


def _position(value: Any, field: Field) -> float:
    """Text is sought as it is, and then as a number. pandas makes numbers and booleans of some words."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    text, positions = unicodedata.normalize("NFC", text.strip()), field.positions
    if text in positions:
        return positions[text]
    if text in MISSING_MARKS:
        return math.nan
    is_flag = isinstance(value, bool | np.bool_)
    others = [text.lower(), text.upper(), str(int(value))] if is_flag else [code_of(text)]
    return next((positions[one] for one in others if one in positions), len(field.values))


def _number(value: Any, field: Field, *, may_be_flag: bool) -> float:
    if isinstance(value, str):
        if value.strip() in MISSING_MARKS:
            return math.nan
        if may_be_flag and (word := value.strip().lower()) in _FLAGS:
            return _FLAGS[word]
    try:
        # NumPy would make a number of a time, in a unit of its own choosing.
        return float(str(value) if isinstance(value, np.datetime64 | np.timedelta64) else value)
    except (TypeError, ValueError, OverflowError):
        kind = "true, false, yes, no, 0 or 1" if field.type == "flag" else "a number"
        raise PeerPLError(f"the observation's '{field.name}' should be {kind} (got {value!r:.40})") from None


def stored_values(given: Any, field: Field, *, is_typed: bool = True) -> Array:
    """One value, or an array of them in any shape. Unless the field `is_typed`, its number may be a flag."""

    def read(value: Any) -> float:
        if (
            isinstance(value, Sized)
            and not isinstance(value, str | bytes)
            and getattr(value, "shape", None) != ()
        ):
            raise PeerPLError(f"the observation's '{field.name}' should be one value (got {value!r:.40})")
        if _is_missing(value) or (field.marks and _is_marked(value, field)):
            return math.nan
        if field.values:
            return _position(value, field)
        return _number(value, field, may_be_flag=field.type == "flag" or not is_typed)

    values = np.asarray(given) if hasattr(given, "dtype") else np.array(given, object)
    if values.dtype.kind in "biuf" and not field.values:
        stored = values.astype(float)
        if field.marked_numbers:
            stored[np.isin(values, np.array(field.marked_numbers, np.result_type(values, 0.0)))] = np.nan
    else:
        stored = np.fromiter(map(read, values.flat), float, values.size).reshape(values.shape)
    missing = np.isnan(stored)
    if not field.may_be_missing and missing.any():
        raise PeerPLError(f"the observation's '{field.name}' holds NaN or nothing, and may not be missing")
    if field.type == "flag" and (odd := stored[(stored != 0) & (stored != 1) & ~missing]).size:
        raise PeerPLError(
            f"the observation's '{field.name}' is a flag, and should be 0 or 1 (got {odd[0]:g})"
        )
    return stored
