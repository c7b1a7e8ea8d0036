"""Masks of legal actions, in the layout of `peerpl_serve.masks`, for an environment's spaces."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import ActionSpace, Array, BoxSpace, DictSpace, Part
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl_serve import masks as by_sizes
from peerpl_serve.masks import MASK_KEY as MASK_KEY

_coding = functools.lru_cache(maxsize=64)(ActionCoding)


def _sizes(space: ActionSpace) -> tuple[int, ...]:
    return () if isinstance(space, BoxSpace) else _coding(space).sizes


def mask_size(space: ActionSpace) -> int:
    """0 for continuous actions, which have no masks."""
    return sum(_sizes(space))


def as_masks(given: Any, space: ActionSpace, what: str) -> Array:
    return by_sizes.as_masks(given, _sizes(space), what)


def are_dead_ends(masks: Array, space: ActionSpace) -> Array:
    return by_sizes.are_dead_ends(masks, _sizes(space))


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
    if are_dead_ends(found, policy).any():
        raise PeerPLError(f"a mask allows no action of {policy}")
    return found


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
