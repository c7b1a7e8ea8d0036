"""The fields of an observation: its numbers outside any image, each with a name that people can use."""

import math

from peerpl.envs.spaces import DictSpace
from peerpl.envs.spec import EnvSpec


def field_names(env: EnvSpec) -> list[str]:
    """One for each column of `env.state`: the log's own, or else made from the key and the position."""
    space = env.observation_space
    if len(env.names.observations) == env.state_size:
        return list(env.names.observations)
    if not isinstance(space, DictSpace):
        return [f"observation[{index}]" for index in range(env.state_size)]
    sizes = {part.key: math.prod(part.shape) for part in space.vectors}
    return [key if size == 1 else f"{key}[{index}]" for key, size in sizes.items() for index in range(size)]
