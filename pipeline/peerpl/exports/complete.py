"""Episodes for libraries that insist on a final observation."""

import numpy as np

from peerpl.demos.episode import Episode
from peerpl.envs.spaces import Array, DictSpace
from peerpl.envs.spec import EnvSpec

REPEATED = (
    "{:,} episodes have no final observation, so their last one stands in for it; it belongs to no action"
)


def all_observations(episode: Episode, env: EnvSpec) -> Array | dict[str, Array]:
    """T + 1 observations as the environment gives them. Without a final one, the last is repeated."""
    seen = episode.observations
    seen = np.concatenate([seen, seen[-1:]]) if len(seen) == len(episode) else np.array(seen)
    space = env.observation_space
    return space.split(seen) if isinstance(space, DictSpace) else seen
