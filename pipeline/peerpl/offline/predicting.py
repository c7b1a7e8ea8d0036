"""A network's outputs at a file's steps, in bounded memory."""

from collections.abc import Iterator

import torch

from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.policies.actor import ActorNetwork, outputs_of

_MOST_VECTORS, _MOST_IMAGES, _MOST_OUTPUTS = 200_000, 20_000, 2**24
_PIECE_STEPS, _PIECE_BYTES = 8192, 2**23


def sample_of(store: Store, steps: Array, width: int) -> Array:
    """As many of `steps` as are worth predicting, and whose `width` outputs fit in memory."""
    return spread(steps, min(_MOST_IMAGES if store.env.has_images else _MOST_VECTORS, _MOST_OUTPUTS // width))


def observations_at(store: Store, steps: Array) -> Iterator[Array]:
    size = max(1, min(_PIECE_BYTES // store.env.observation_bytes, _PIECE_STEPS))
    return (store.observations(steps[start : start + size]) for start in range(0, len(steps), size))


def outputs_at(network: ActorNetwork, store: Store, steps: Array) -> torch.Tensor:
    return torch.cat([outputs_of(network, piece, network.device) for piece in observations_at(store, steps)])
