"""Any observation as a short vector, so that judging a camera file costs no more than judging a table."""

import numpy as np
import torch
from torch.nn import functional

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array, DiscreteSpace, is_bytes
from peerpl.offline.points import point_size, points_of
from peerpl.offline.predicting import observations_at
from peerpl.policies.cameras import frames_of

_SIDE = 12  # of a frame in a sketch
_CODE = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 32))
_FURTHEST = 10  # standard deviations
_MOST_STATE, _MOST_PIXELS = 128, 32


def coded(numbers: Array) -> Array:
    """A vector for each category. Unlike a one-hot vector, it is short however many there are."""
    return np.asarray(np.sin(numbers.reshape(-1, 1) * _CODE[0] + _CODE[1]))


def sketch(store: Store, observations: Array) -> Array:
    """The standardised state, and then each image at a few pixels a side."""
    space, parts = store.env.observation_space, []
    if isinstance(space, DiscreteSpace):
        parts.append(coded(observations))
    if store.scale:
        parts.append(points_of(store, store.env.state(observations)).clip(-_FURTHEST, _FURTHEST))
    for frames in frames_of(store.env, torch.from_numpy(observations)):
        images = frames.float().permute(0, 3, 1, 2)
        small = functional.adaptive_avg_pool2d(images, _SIDE).flatten(1).numpy()
        parts.append(small / 255 if store.env.cameras or is_bytes(space) else small)
    return np.concatenate(parts, axis=1, dtype=np.float32)


def sketches_at(store: Store, steps: Array) -> Array:
    return np.concatenate([sketch(store, piece) for piece in observations_at(store, steps)])


def _principal(values: Array, most: int) -> Array:
    """The `most` directions of the largest spread, scaled so that the first has a spread of 1."""
    if values.shape[1] <= most:
        return values
    centred = torch.from_numpy(values - values.mean(0))
    torch.manual_seed(0)
    projected = (centred @ torch.svd_lowrank(centred, min(most, len(values)))[2]).numpy()
    return np.asarray(projected / (projected[:, 0].std() or 1))


def shortened(store: Store, sketches: Array) -> Array:
    """As a small network's inputs. This draws from torch's own generator, so it belongs in `computing`."""
    state, others = np.split(sketches, [point_size(store.env)], axis=1)
    return np.concatenate([_principal(state, _MOST_STATE), _principal(others, _MOST_PIXELS)], axis=1)
