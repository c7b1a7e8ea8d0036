"""What a file says about a policy's history and chunks: how long a chunk should be, and both their scales."""

import numpy as np
import torch

from peerpl.demos.action_scales import ordinary_actions
from peerpl.demos.sampler import window
from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array, BoxSpace
from peerpl.policies.encoders import FlatEncoder
from peerpl.policies.header import Architecture, ChunkScale

_SAMPLE_STEPS, _SAMPLE_VALUES = 8192, 2**22
# A chunk is played without looking, so it lasts only while the actions stay correlated, and an episode must
# hold several.
_LONGEST_CHUNK, _LEAST_CORRELATION, _CHUNKS_PER_EPISODE = 64, 0.6, 6
_LEAST_EXPLAINED = 0.8  # of an action's variance, by the coordinate that it is measured from


def _sample(store: Store, width: int) -> Array:
    return spread(np.arange(len(store.actions)), min(_SAMPLE_STEPS, max(64, _SAMPLE_VALUES // max(1, width))))


def clipped_actions(store: Store) -> Array:
    """Of every step. Continuous ones are rows, without their wild values."""
    if not isinstance(store.env.action_space, BoxSpace):
        return store.actions
    return np.asarray(store.actions.reshape(len(store.actions), -1).clip(*ordinary_actions(store)[:2]))


def chunk_for(store: Store) -> int:
    """As many steps as the actions take for their correlation with the first to fall below 0.6.

    That suits any rate of control, and gives single steps where the demonstrator reacts at each.
    """
    actions = clipped_actions(store)
    steps = _sample(store, actions[0].size)
    first = actions[steps].astype(float)
    if not (varies := np.ptp(first, axis=0) > 0).any():
        return 1
    longest = int(np.clip(np.median(store.lengths) // _CHUNKS_PER_EPISODE, 1, _LONGEST_CHUNK))
    for lag, later in enumerate(window(store, steps, 1, longest).T, 1):
        change = np.square(actions[later] - first).mean(axis=0)[varies]
        if 1 - np.mean(change / (2 * first.var(axis=0)[varies])) < _LEAST_CORRELATION:
            return lag
    return longest


def _vectors(store: Store, architecture: Architecture, steps: Array) -> Array:
    """The features that no weight decides."""
    if not architecture.vector_inputs(env := store.env):
        return np.zeros((len(steps), 0))
    numbers = store.states(steps) if env.state_size else store.observations(steps)
    features = FlatEncoder(env, architecture).forward(torch.tensor(numbers)).detach()
    return features[:, : architecture.vector_inputs(env)].double().numpy()


def _motion(store: Store, architecture: Architecture) -> dict[str, object]:
    """The size of each coordinate's change in a step, and the periods of those that wrap around.

    Such a coordinate leaps from one end of its range to the other, and otherwise moves little.
    """
    steps = _sample(store, architecture.vector_inputs(store.env))
    now, before = (_vectors(store, architecture, one) for one in (steps, window(store, steps, -1, 0)[:, 0]))
    change, span = np.abs(now - before), np.ptp(now, axis=0)
    leaps, strides = ((change > share * span).sum(axis=0) for share in (0.8, 0.3))
    is_switch = (np.abs(now - now.min(axis=0) - span / 2) > 0.499 * span).mean(axis=0) > 0.5
    wraps = (leaps >= 2) & (leaps > 0.8 * strides) & ~is_switch
    change = np.where(wraps, np.minimum(change, span - change), change)
    size = np.sqrt(np.square(change.clip(max=np.quantile(change, 0.98, axis=0))).mean(axis=0))
    return {
        "change_scale": tuple(np.where(size > 1e-4, size, 1).tolist()),
        "periods": {column: float(span[column]) for column in np.flatnonzero(wraps).tolist()},
    }


def _chunk_scale(store: Store, architecture: Architecture) -> ChunkScale:
    """An action that closely follows a coordinate, as a target follows a position, is measured from it."""
    assert architecture.action_scale is not None
    width = architecture.vector_inputs(store.env) + architecture.chunk * store.actions[0].size
    steps, scale = _sample(store, width), architecture.action_scale
    chunks = (clipped_actions(store)[window(store, steps, 0, architecture.chunk)] - scale.mean) / scale.std
    vectors = _vectors(store, architecture, steps)
    columns, slopes = np.zeros(len(scale.mean), int), np.zeros(len(scale.mean))
    if vectors.shape[1]:
        variances = vectors.var(axis=0)[:, None].clip(min=1e-8)
        covariances = (vectors - vectors.mean(axis=0)).T @ chunks[:, 0] / len(steps)
        explained = covariances**2 / variances
        columns, own = explained.argmax(axis=0), np.arange(len(slopes))
        slopes = np.where(
            explained.max(axis=0) >= _LEAST_EXPLAINED, (covariances / variances)[columns, own], 0
        )
        chunks = chunks - (vectors[:, columns] * slopes)[:, None]
    return ChunkScale(
        columns=columns.tolist(),
        slopes=slopes.tolist(),
        mean=chunks.mean(axis=0).ravel().tolist(),
        std=chunks.std(axis=0).clip(min=0.01).ravel().tolist(),
    )


def with_scales(store: Store, architecture: Architecture) -> Architecture:
    scales: dict[str, object] = {}
    if (architecture.history > 1 or architecture.is_flow) and architecture.standardisation:
        scales |= _motion(store, architecture)
    if architecture.is_flow:
        scales["chunk_scale"] = _chunk_scale(store, architecture)
    return architecture.model_copy(update=scales)
