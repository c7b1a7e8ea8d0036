"""The second pass over a source: each episode takes the shapes and types of the chosen spaces."""

import math

import numpy as np

from peerpl.demos.episode import Episode
from peerpl.demos.importers.source import Context, RawEpisode
from peerpl.demos.importers.survey import first_fault
from peerpl.envs.spaces import Array, BoxSpace, DictSpace, DiscreteSpace, Space
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError


def _is_one_hot(rows: Array) -> bool:
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all())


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
    if isinstance(space, DiscreteSpace) and found == (space.n,) and _is_one_hot(values):
        context.decide(f"{what}: one-hot")
        return np.asarray(values.argmax(axis=1) + space.start)
    raise PeerPLError(
        f"its {what} have the shape {found}, and {env.name} has {space}; check --env, "
        f"or in a table name their columns with --{what}"
    )


def _typed(values: Array, space: Space, what: str, env: EnvSpec, episode: RawEpisode) -> Array:
    dtype = np.dtype(space.dtype)
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype, copy=False)
    wrong = ~np.isfinite(converted) if dtype.kind == "f" else converted != values
    if not isinstance(space, BoxSpace | DictSpace):
        first, last = space.limits()
        wrong |= (converted < first) | (converted > last)
    if wrong.any():
        step, value = first_fault(values, wrong)
        raise PeerPLError(f"{episode.place(step)} has {value} in its {what}, and {env.name} has {space}")
    return converted


def conform(episode: RawEpisode, env: EnvSpec, context: Context) -> Episode:
    def fitted(values: Array, space: Space, what: str) -> Array:
        return _typed(_shaped(values, space, what, env, context), space, what, env, episode)

    seen, space = episode.observations, env.observation_space
    if isinstance(seen, dict) and isinstance(space, DictSpace):
        seen = space.join({part.key: fitted(seen[part.key], part, "observations") for part in space.parts})
    elif isinstance(seen, dict):
        seen = np.concatenate([values.reshape(len(values), -1) for values in seen.values()], axis=1)
    observations = fitted(seen, space, "observations")
    actions = fitted(episode.actions, env.action_space, "actions")
    if isinstance(env.action_space, BoxSpace):
        low, high = env.action_space.limits()
        if ((actions < low - 1e-4) | (actions > high + 1e-4)).any():
            context.warn("some actions lie outside the space's bounds. They are kept, and cloning clips them")
    return Episode(
        stored=observations[:, -1] if env.frame_stack else observations,
        actions=actions,
        rewards=None if episode.rewards is None else episode.rewards.ravel().astype(np.float64),
        ending=episode.ending,
        frame_stack=env.frame_stack,
        name=episode.name,
    )
