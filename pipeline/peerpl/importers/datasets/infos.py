"""Masks among the infos of an episode's steps, as Python objects or as the JSON that imitation saves."""

import base64
import json
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from peerpl.envs.masks import stacked
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.draft import Draft

_MOST_BYTES = 2**20  # of one mask


def _flat(mask: Any) -> Array:
    """Gymnasium has a tuple of masks for actions of several dimensions."""
    return np.hstack([np.ravel(part) for part in mask]) if isinstance(mask, tuple | list) else np.ravel(mask)


def stacked_masks(masks: Sequence[Any] | Array) -> Array | None:
    """From one for each step. A step without one may take any action."""
    if isinstance(masks, np.ndarray) and masks.dtype != object:
        return masks
    rows = [None if mask is None else _flat(mask) for mask in masks]
    if len(sizes := {row.size for row in rows if row is not None}) > 1:
        raise PeerPLError(
            f"an episode's action masks have {min(sizes):,} and {max(sizes):,} entries; each should have a "
            "flag for every action"
        )
    return stacked(rows)


def masks_in_infos(masks: Sequence[Any], steps: int, draft: Draft) -> Array | None:
    """Each step's info is from after it. The reset's, if it is there, comes first."""
    if (found := stacked_masks([None, *masks] if len(masks) == steps else masks)) is not None:
        draft.decide(f"action mask: infos/{draft.mask_key}, each from after its step")
    return found


def _flags(data: bytes, count: int) -> Array:
    """The type may be only a reference to another array's, and 0 and 1 show it."""
    whole = np.frombuffer(data, f"<u{len(data) // count}")
    return whole.view(f"<f{whole.itemsize}") if whole.itemsize > 1 and whole.max() > 255 else whole


def _unwrapped(node: Any) -> Any:
    """jsonpickle's forms of lists, tuples and NumPy's values. Nothing that they name is imported or run."""
    match node:
        case bool() | int() | float() | None:
            return node
        case [*items] | {"py/tuple": [*items]}:
            return [_unwrapped(item) for item in items]
        case {"py/reduce": [_, _, {"py/tuple": [_, {"py/tuple": shape}, _, _, {"py/b64": text}]}]}:
            return _flags(base64.b64decode(text), max(1, math.prod(map(int, shape))))
        case {"py/reduce": [_, {"py/tuple": [_, {"py/b64": text}]}]}:
            return _flags(base64.b64decode(text), 1)
        case {"values": str(text), "shape": shape}:
            data = zlib.decompressobj().decompress(base64.b64decode(text), _MOST_BYTES)
            return _flags(data, max(1, math.prod(map(int, shape))))
        case {"values": plain} | {"value": plain}:
            return _unwrapped(plain)
    raise PeerPLError(
        "its infos hold action masks that only unpickling could read; load them yourself and pass the "
        "trajectories to peerpl.import_demos, or add --action-mask none"
    )


def saved_mask(info: str | None, key: str) -> Any:
    """From one step's info as imitation saves it."""
    return _unwrapped(json.loads(info).get(key)) if info and json.dumps(key) in info else None
