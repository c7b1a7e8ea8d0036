"""The last pass over a source: episodes take the shapes and types of the chosen spaces."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from peerpl.demos.episode import Episode, StreamedEpisode
from peerpl.envs.names import MAX_NAME_LENGTH
from peerpl.envs.spaces import Array, BoxSpace, DictSpace, DiscreteSpace, Space
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError, printable
from peerpl.importers.batches import Batch
from peerpl.importers.columns import as_matrix, side_by_side
from peerpl.importers.masking import Legality
from peerpl.importers.source import Context
from peerpl.importers.survey import is_one_hot


def _shaped(values: Array, space: Space, what: str, env: EnvSpec, context: Context) -> Array:
    found, wanted = values.shape[1:], space.shape
    if found != wanted and len(found) == 3:
        for source, target in ((3, 1), (1, 3)):
            if (moved := np.moveaxis(values, source, target)).shape[1:] == wanted:
                context.decide(f"images: channels moved from {found} to {wanted}")
                return moved
    # Axes of one entry come and go, and a flat row has only one reading.
    same_sides = [side for side in found if side > 1] == [side for side in wanted if side > 1]
    if same_sides or (len(found) == 1 and math.prod(found) == math.prod(wanted)):
        return values.reshape(len(values), *wanted)
    if isinstance(space, DiscreteSpace) and found == (space.n,) and is_one_hot(values):
        context.decide(f"{what}: one-hot")
        return np.asarray(values.argmax(axis=1) + space.start)
    raise PeerPLError(
        f"its {what} have the shape {found}, and {env.name} has {space}; check --env, "
        f"or in a table name their columns with --{what}"
    )


def _typed(values: Array, space: Space, what: str, env: EnvSpec, batch: Batch) -> Array:
    dtype = np.dtype(space.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype, copy=False)
    if converted is values and isinstance(space, BoxSpace | DictSpace):
        return values
    wrong = ~np.isfinite(converted) if dtype.kind == "f" else converted != values
    if not isinstance(space, BoxSpace | DictSpace):
        first, last = space.limits()
        wrong |= (converted < first) | (converted > last)
    if wrong.any():
        place = batch.place(what, int(np.argwhere(wrong)[0][0]))
        raise PeerPLError(f"{place} has {values[wrong].flat[0]:g} in its {what}, and {env.name} has {space}")
    return converted


def conform(batch: Batch, env: EnvSpec, legality: Legality, context: Context) -> Iterator[Episode]:
    def fitted(values: Array, space: Space, what: str) -> Array:
        return _typed(_shaped(values, space, what, env, context), space, what, env, batch)

    parts, space = batch.observations, env.observation_space
    if "" not in parts and isinstance(space, DictSpace):
        vectors = [fitted(parts[part.key], part, "observations") for part in space.vectors]
        seen = np.hstack([as_matrix(values) for values in vectors or parts.values()])
    else:
        seen = side_by_side(list(parts.values()))
    seen = seen.astype(np.float32) if env.cameras else fitted(seen, space, "observations")
    stored = seen[:, -1] if env.frame_stack else seen
    actions = fitted(batch.actions, env.action_space, "actions")
    if isinstance(env.action_space, BoxSpace) and not env.inferred:
        low, high = env.action_space.limits()
        if ((actions < low - 1e-4) | (actions > high + 1e-4)).any():
            context.warn("some actions lie outside the space's bounds. They are kept, and cloning clips them")
    masks = legality.masks(batch, actions)
    rewards = None if batch.rewards is None else batch.rewards.astype(np.float64, copy=False)
    steps, rows = (itertools.pairwise(edges.tolist()) for edges in (batch.edges, batch.seen_edges))
    for episode, (start, stop), (first, last) in zip(batch.episodes, steps, rows, strict=True):
        kind = partial(StreamedEpisode, frames=episode.cameras) if env.cameras else Episode
        yield kind(
            stored=stored[first:last],
            actions=actions[start:stop],
            rewards=None if rewards is None else rewards[start:stop],
            action_masks=None if masks is None else masks[start:stop],
            ending=episode.ending,
            frame_stack=env.frame_stack,
            name=episode.name and printable(episode.name)[:MAX_NAME_LENGTH],
            demonstrator=episode.demonstrator and printable(episode.demonstrator)[:MAX_NAME_LENGTH],
            episode_index=episode.episode_index,
        )
