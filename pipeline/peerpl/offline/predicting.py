"""A network's outputs at a file's steps, in bounded memory."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import torch

from peerpl.demos.sampler import window
from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.masks import fitted_to
from peerpl.envs.spaces import Array
from peerpl.policies.actor import Actor, ActorNetwork, outputs_of
from peerpl.policies.encoders import Encoded
from peerpl.policies.memory import chunks_at
from peerpl.policies.networks import Network

_MOST_VECTORS, _MOST_IMAGES, _MOST_OUTPUTS = 200_000, 20_000, 2**24
_PIECE_STEPS, _PIECE_BYTES, _PIECE_FEATURES = 8192, 2**23, 1024


def sample_of(store: Store, steps: Array, width: int) -> Array:
    """As many of `steps` as are worth predicting, and whose `width` outputs fit in memory."""
    return spread(steps, min(_MOST_IMAGES if store.env.has_images else _MOST_VECTORS, _MOST_OUTPUTS // width))


def observations_at(store: Store, steps: Array) -> Iterator[Array]:
    """A few at a time. `steps` may have a second axis, for each one's history."""
    size = max(
        1, min(_PIECE_BYTES // store.env.observation_bytes, _PIECE_STEPS) // math.prod(steps.shape[1:])
    )
    return (store.observations(steps[start : start + size]) for start in range(0, len(steps), size))


def actions_at(actor: Actor, store: Store, steps: Array, rng: np.random.Generator | None = None) -> Array:
    """What any actor would do next at each of `steps`, had it just seen them and their history.

    It is greedy without `rng`. If the store has features, they must be those of the actor's encoder.
    """
    found, done, seen = [], 0, window(store, steps, 1 - actor.history, 1)
    pieces = observations_at(store, seen)
    if (features := store.features) is not None:
        network = copy.deepcopy(cast(Network, actor.network))
        network.encoder, actor = Encoded(features.shape[1]), replace(actor, network=network)
        pieces = (features[one] for one in np.array_split(seen, -(-len(seen) // _PIECE_FEATURES)))
    for piece in pieces:
        masks = store.masks_at(steps[done : (done := done + len(piece))])
        masks = None if masks is None else fitted_to(masks, store.env.action_space, actor.head.space)
        found.append(chunks_at(actor, piece, rng, masks)[:, 0].copy())
    return np.concatenate(found)


def outputs_at(network: ActorNetwork, store: Store, steps: Array) -> torch.Tensor:
    """Of a network without history."""
    return torch.cat([outputs_of(network, piece, network.device) for piece in observations_at(store, steps)])
