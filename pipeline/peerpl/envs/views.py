"""Views: the part of an observation that a co-trained agent may see. The rest is set to zero."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from peerpl.envs.fields import field_names
from peerpl.envs.spaces import Array, DictSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError, did_you_mean
from peerpl.runtime.records import Integer

ViewMask = Literal["odd", "even"] | Annotated[tuple[Integer, ...], Field(max_length=100_000)]


def default_masks(env: EnvSpec) -> tuple[ViewMask, ViewMask]:
    """The paper's two views (D.2)."""
    return ("odd", "even") if env.has_images else ((0,), (1,))


def coordinates_of(fields: Sequence[int | str], env: EnvSpec) -> tuple[int, ...]:
    """Each is a coordinate, a field's name, or a dictionary's key, which stands for all of its entries."""
    known = {} if env.cameras else {name: [index] for index, name in enumerate(field_names(env))}
    if isinstance(space := env.observation_space, DictSpace) and not env.cameras:
        edges = pairwise(accumulate((math.prod(part.shape) for part in space.parts), initial=0))
        known = {part.key: list(range(*ends)) for part, ends in zip(space.parts, edges, strict=True)} | known
    if unknown := [one for one in fields if isinstance(one, str) and one not in known]:
        hint = did_you_mean(unknown[0], known) or (f"; it has {', '.join(known)}" if known else "")
        raise PeerPLError(f"the observation has no field '{unknown[0]}'{hint}")
    return tuple(index for one in fields for index in (known[one] if isinstance(one, str) else [one]))


def hidden_entries(mask: ViewMask, env: EnvSpec) -> Array:
    """True where `mask` hides: odd or even pixel columns, or the listed entries of the flattened observation.

    The result has the observation's shape. A Discrete observation counts as its one-hot vector.
    """
    space = env.observation_space
    shape = (space.n,) if isinstance(space, DiscreteSpace) else space.shape
    hidden = np.zeros(shape, bool)
    if isinstance(mask, str):
        if not env.has_images:
            raise PeerPLError(
                f"the mask '{mask}' hides pixel columns, and {env.name} has no images; list coordinates"
            )
        columns = hidden.swapaxes(1, 2) if env.channels_last else hidden
        columns[..., int(mask == "odd") :: 2] = True
        return hidden
    size = math.prod(shape)
    if outside := [index for index in mask if not 0 <= index < size]:
        raise PeerPLError(f"the mask names coordinate {outside[0]}, but {env.name} has only 0 to {size - 1}")
    hidden.flat[list(mask)] = True
    if hidden.all():
        raise PeerPLError(
            f"the mask hides all {size} coordinates of {env.name}, which leaves nothing to act on"
        )
    return hidden
