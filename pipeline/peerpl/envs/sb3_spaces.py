"""An EnvSpec's spaces, for stable-baselines3."""

from typing import Any

import numpy as np
from gymnasium import spaces

from peerpl.envs.spec import DiscreteSpace, EnvSpec


def sb3_spaces(spec: EnvSpec) -> tuple[spaces.Space[Any], spaces.Discrete]:
    """The spaces as SB3 sees them: shapes and types only, with actions from 0."""
    space = spec.observation_space
    actions = spaces.Discrete(spec.action_space.n)
    if isinstance(space, DiscreteSpace):
        return spaces.Discrete(space.n, start=space.start), actions
    # SB3 would transpose anything that looks like an image. The network does that itself.
    return spaces.Box(0, 1, space.shape, np.dtype(space.dtype).type), actions
