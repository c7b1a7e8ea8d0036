"""The spaces that stable-baselines3 trains our networks in: shapes and types only, and labels for actions.

SB3's buffers have no place for masks, so a masked environment's observation is packed in a row with its mask.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from peerpl.envs.actions import ActionCoding
from peerpl.envs.masks import mask_size
from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError


def sb3_observations(env: EnvSpec) -> spaces.Space[Any]:
    space = env.observation_space
    if isinstance(space, DiscreteSpace) and not env.masked:
        return spaces.Discrete(space.n, start=space.start)
    if env.cameras:
        raise PeerPLError(f"{env.name} has images in a dictionary, which only offline cloning takes")
    shape = (math.prod(space.shape) + mask_size(env.action_space),) if env.masked else space.shape
    # SB3 would transpose anything that looks like an image. The network does that itself.
    return spaces.Box(0, 1, shape, np.dtype(space.dtype).type)


def packed(observations: Array, masks: Array | None) -> Array:
    return observations if masks is None else np.hstack([observations.reshape(len(masks), -1), masks])


def unpacked(rows: Any, env: EnvSpec) -> tuple[Any, Any]:
    """The observations and any masks, from an array or a tensor."""
    if not env.masked:
        return rows, None
    size = mask_size(env.action_space)
    return rows[:, :-size].reshape(-1, *env.observation_space.shape), rows[:, -size:] != 0


def sb3_labels(coding: ActionCoding) -> spaces.Space[Any]:
    return (
        spaces.MultiDiscrete(list(coding.sizes)) if coding.label_shape else spaces.Discrete(coding.sizes[0])
    )
