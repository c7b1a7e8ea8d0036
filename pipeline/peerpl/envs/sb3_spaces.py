"""The spaces that stable-baselines3 trains our networks in: shapes and types only, and labels for actions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError


def sb3_observations(env: EnvSpec) -> spaces.Space[Any]:
    space = env.observation_space
    if isinstance(space, DiscreteSpace):
        return spaces.Discrete(space.n, start=space.start)
    if env.cameras:
        raise PeerPLError(f"{env.name} has images in a dictionary, which only offline cloning takes")
    # SB3 would transpose anything that looks like an image. The network does that itself.
    return spaces.Box(0, 1, space.shape, np.dtype(space.dtype).type)


def sb3_labels(coding: ActionCoding) -> spaces.Space[Any]:
    return (
        spaces.MultiDiscrete(list(coding.sizes)) if coding.label_shape else spaces.Discrete(coding.sizes[0])
    )
