"""Episodes for libraries that insist on a final observation."""

import numpy as np

from peerpl.demos.episode import Episode
from peerpl.envs.spaces import Array, BoxSpace, DictSpace, DiscreteSpace, ObservationSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError

NO_FINAL = "{:,} episodes have no final observation, so theirs is NaN, or for integers the least of the type"


def require_plain_numbers(env: EnvSpec, library: str) -> None:
    """Other libraries would take a category's position for an amount, and learn nothing from a NaN."""
    if field := next((one for one in env.fields if one.may_be_missing), None):
        what = "is a category" if field.values else "may be missing"
        remedy = "with --task none" if field.name == env.task else "without that column"
        raise PeerPLError(
            f"'{field.name}' {what}, which {library} would misread as a number; import the log again "
            f"{remedy}, or read it with open_demos"
        )


def _blank(space: BoxSpace | DiscreteSpace) -> Array:
    """A row that no one can take for an observation: NaN, or the least integer of its type."""
    dtype = np.dtype(space.dtype)
    if dtype.kind == "f":
        return np.full((1, *space.shape), np.nan, dtype)
    if dtype.kind == "i" and (dtype.itemsize >= 4 or space.limits()[0].min() > np.iinfo(dtype).min):
        return np.full((1, *space.shape), np.iinfo(dtype).min, dtype)
    raise PeerPLError(
        f"an episode has no final observation, which this export needs, and {dtype} has no value that says "
        "'unknown'. Import the data with its next observations, or without each episode's last action"
    )


def all_observations(episode: Episode, space: ObservationSpace) -> Array | dict[str, Array]:
    """T + 1 observations as the environment gives them. A final one that was not recorded is blank."""

    def completed(seen: Array, space: BoxSpace | DiscreteSpace) -> Array:
        return np.concatenate([seen, _blank(space)]) if len(seen) == len(episode) else np.array(seen)

    if not isinstance(space, DictSpace):
        return completed(episode.observations, space)
    parts = space.split(episode.observations)
    return {part.key: completed(parts[part.key], part) for part in space.parts}
