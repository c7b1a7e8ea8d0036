"""Masks of legal actions, laid out as sb3-contrib's: a flag for each choice, one dimension after another."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import ActionSpace, Array, BoxSpace, DictSpace, MultiDiscreteSpace, Part
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError

MASK_KEY = "action_mask"
_coding = functools.lru_cache(maxsize=64)(ActionCoding)


def mask_size(space: ActionSpace) -> int:
    """0 for continuous actions, which have no masks."""
    return 0 if isinstance(space, BoxSpace) else sum(_coding(space).sizes)


def as_masks(given: Any, space: ActionSpace, what: str) -> Array:
    """(..., size) flags. For several dimensions, Gymnasium's tuple of a mask for each is one mask too."""
    if not (size := mask_size(space)):
        raise PeerPLError(f"{what} is for choices, and the actions are continuous: {space}")
    try:
        is_split = isinstance(space, MultiDiscreteSpace) and isinstance(given, tuple | list)
        is_split = is_split and [np.shape(one) for one in given] == [(n,) for n in _coding(space).sizes]
        values = np.concatenate(given) if is_split else np.asarray(given)
    except (TypeError, ValueError):
        values = np.array(None)
    if values.dtype.kind not in "biuf" or values.shape[-1:] != (size,):
        raise PeerPLError(f"{what} should have a flag for each of the {size:,} choices (got {given!r:.60})")
    masks: Array = values == 1
    if (other := ~masks & (values != 0)).any():
        raise PeerPLError(f"{what} should be 1 for a legal action and 0 for another (got {values[other][0]})")
    return masks


def are_dead_ends(masks: Array, space: ActionSpace) -> Array:
    """Which masks leave some dimension no choice."""
    return np.asarray(~np.logical_or.reduceat(masks, _coding(space).offsets, axis=-1).all(axis=-1))


def playable(masks: Array, space: ActionSpace, what: str) -> Array:
    if are_dead_ends(masks, space).any():
        raise PeerPLError(f"{what} allows no action of {space}")
    return masks


def flags_of(actions: Array, space: ActionSpace) -> Array:
    """(n, size) masks that allow just these actions."""
    coding, flags = _coding(space), np.zeros((len(actions), mask_size(space)), bool)
    np.put_along_axis(flags, coding.labels(actions).reshape(len(actions), -1) + coding.offsets, True, axis=1)
    return flags


def are_legal(actions: Array, masks: Array, space: ActionSpace) -> Array:
    return np.asarray(~(flags_of(actions, space) & ~masks).any(axis=1))


def fitted_to(masks: Array, space: ActionSpace, policy: ActionSpace) -> Array:
    """From masks of `space` to a policy's. The two differ where data showed only some of the actions."""
    if space == policy:
        return masks
    ours, theirs = _coding(policy), _coding(space)
    known, fitted = (
        np.concatenate([np.isin(*pair) for pair in zip(one.values, other.values, strict=True)])
        for one, other in ((theirs, ours), (ours, theirs))
    )
    found = np.zeros((*masks.shape[:-1], len(fitted)), bool)
    found[..., fitted] = masks[..., known]
    return playable(found, policy, "a mask")


def stacked(masks: Sequence[Array | None]) -> Array | None:
    """None where no mask is given. Beside one that is, None allows every action."""
    if (some := next((one for one in masks if one is not None), None)) is None:
        return None
    return np.array([np.ones_like(some) if one is None else one for one in masks])


def mask_part(env: EnvSpec) -> Part | None:
    """The entry of the observations that is their mask, if they hold one."""
    space, shape = env.observation_space, (mask_size(env.action_space),)
    parts = space.vectors if isinstance(space, DictSpace) else ()
    return next((part for part in parts if (part.key, part.shape) == (MASK_KEY, shape)), None)


def masks_in(observations: Array, env: EnvSpec) -> Array | None:
    """Those that a batch of observations holds."""
    if not (mask_part(env) and isinstance(space := env.observation_space, DictSpace)):
        return None
    return np.asarray(space.entry(observations, MASK_KEY) != 0)
