"""Masks of legal actions, laid out as sb3-contrib's: a flag for each choice, one dimension after another."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from peerpl_serve.errors import PeerPLError
from peerpl_serve.fields import Array
from peerpl_serve.spec import Spec

MASK_KEY = "action_mask"


def as_masks(given: Any, sizes: Sequence[int], what: str) -> Array:
    """(..., choices) flags. For several dimensions, Gymnasium's tuple of a mask for each is one mask too."""
    if not (size := sum(sizes)):
        raise PeerPLError(f"{what} is for choices, and the actions are continuous")
    try:
        is_split = isinstance(given, tuple | list)
        is_split = is_split and [np.shape(one) for one in given] == [(n,) for n in sizes]
        values = np.concatenate(given) if is_split else np.asarray(given)
        values = np.array(values.tolist()) if values.dtype == object else values  # a table's column of lists
    except (TypeError, ValueError):
        values = np.array(None)
    if values.dtype.kind not in "biuf" or values.shape[-1:] != (size,):
        raise PeerPLError(f"{what} should have a flag for each of the {size:,} choices (got {given!r:.60})")
    masks: Array = values == 1
    if (other := ~masks & (values != 0)).any():
        raise PeerPLError(f"{what} should be 1 for a legal action and 0 for another (got {values[other][0]})")
    return masks


def are_dead_ends(masks: Array, sizes: Sequence[int]) -> Array:
    """Which masks leave some dimension no choice."""
    offsets = list(itertools.accumulate(sizes[:-1], initial=0))
    return np.asarray(~np.logical_or.reduceat(masks, offsets, axis=-1).all(axis=-1))


def _held(batch: Array, observation: Any, spec: Spec) -> Any:
    """The masks that the observations have as a key, whether or not the policy sees that key."""
    size, is_list = sum(spec.actions.sizes), isinstance(observation, list)
    records = observation if is_list else [observation]
    if size and records and all(isinstance(one, dict) and MASK_KEY in one for one in records):
        return [record[MASK_KEY] for record in records] if is_list else observation[MASK_KEY]
    if spec.layout and any((part.key, part.shape) == (MASK_KEY, (size,)) for part in spec.layout.vectors):
        return spec.layout.entry(batch, MASK_KEY) != 0
    return None


def _flags_in(given: Any) -> int:
    try:
        return (0, *np.shape(given))[-1]
    except ValueError:  # its rows differ in length
        return 0


def masks_for(batch: Array, observation: Any, given: Any, spec: Spec) -> Array | None:
    """A checked mask for each of the batch: those `given`, or else those that the observations hold."""
    if given is None and (given := _held(batch, observation, spec)) is None:
        if spec.masked:
            raise PeerPLError(
                f"{spec.name} has illegal actions, so give action_masks, with 1 at each legal one"
            )
        return None
    sizes, skipped = spec.actions.sizes, spec.actions.skipped
    if skipped is not None and (flags := _flags_in(given)) >= skipped + sizes[0]:
        masks = as_masks(given, [flags], "action_masks")[..., skipped : skipped + sizes[0]]
    else:
        masks = as_masks(given, sizes, "action_masks")
    if len(masks := masks.reshape(-1, masks.shape[-1])) not in (1, len(batch)):
        raise PeerPLError(f"action_masks has {len(masks):,} masks for {len(batch):,} observations")
    if are_dead_ends(masks, sizes).any():
        raise PeerPLError("action_masks allows no action that the policy has")
    return np.broadcast_to(masks, (len(batch), masks.shape[1])).copy()
