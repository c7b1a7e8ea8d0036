"""An observation as a program hands it over, made into the array that a network takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from peerpl.envs.masks import MASK_KEY, as_masks, fitted_to, mask_size, masks_in, playable
from peerpl.envs.spaces import Array, DictSpace, DiscreteSpace, fault_in
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError, did_you_mean

Observation = ArrayLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def _is_record(value: Any, env: EnvSpec) -> bool:
    """pandas' tables and rows are records too, where they and the policy both have names."""
    if isinstance(value, Mapping):
        return True
    has_names = bool(env.names.observations) or isinstance(env.observation_space, DictSpace)
    return has_names and hasattr(value, "keys") and any(isinstance(key, str) for key in value.keys())  # noqa: SIM118


def _by_name(record: Any, env: EnvSpec) -> Array:
    """The values may be those of one observation, or columns of them. Other names are ignored."""
    space, names = env.observation_space, env.names.observations
    missing = [name for name in names if name not in record]
    if names and not missing and not env.cameras:
        columns = [np.asarray(record[name]) for name in names]
        if isinstance(space, DictSpace):  # a key of one number may keep its own axis
            single = {part.key for part in space.parts if part.shape == (1,)}
            columns = [
                c[..., 0] if n in single and c.shape[-1:] == (1,) else c
                for n, c in zip(names, columns, strict=True)
            ]
        return np.stack(columns, axis=-1).reshape((*columns[0].shape, *space.shape))
    if isinstance(space, DictSpace):
        numbers = [part.key for part in space.parts if part.shape == (1,) and part.key in record]
        plain = {
            key: np.asarray(record[key])[..., None] for key in numbers if np.shape(record[key])[-1:] != (1,)
        }
        return space.join({**record, **plain})
    if names:
        near = did_you_mean(missing[0], map(str, record.keys()))
        raise PeerPLError(f"the observation has no '{missing[0]}'{near}")
    raise PeerPLError(f"an observation of {env.name} is {space}, and the policy has no names for its entries")


def as_batch(observation: Observation, env: EnvSpec) -> tuple[Array, bool]:
    """A checked batch, and whether that was a single observation."""
    space = env.observation_space
    is_row = isinstance(observation, np.ndarray) and observation.dtype == np.uint8
    try:
        if _is_record(observation, env):
            observation = _by_name(observation, env)
        elif isinstance(observation, list | tuple) and observation and _is_record(observation[0], env):
            observation = np.stack([_by_name(record, env) for record in observation])
        elif env.cameras and not is_row:
            raise PeerPLError(f"an observation of {env.name} is a dictionary: {space}")
        array = np.array(observation, order="C")
        array = array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise PeerPLError(
            f"the observation is not made of numbers in the shape {space.shape}: {error}"
        ) from None
    single = array.shape == space.shape
    if not single and array.shape[1:] != space.shape:
        raise PeerPLError(f"an observation of {env.name} has the shape {space.shape}, not {array.shape}")
    batch = array[None] if single else array
    if fault := fault_in(batch, space):
        columns = zip(env.names.observations, env.state(batch).T, strict=False)
        name = next((f"'s '{name}'" for name, column in columns if fault_in(column)), "")
        raise PeerPLError(f"the observation{name} holds {fault}")
    return batch, single


def masks_for(batch: Array, observation: Observation, given: ArrayLike | None, env: EnvSpec) -> Array | None:
    """A checked mask for each of the batch: those `given`, or else those that the observations hold."""
    space, is_list = env.action_space, isinstance(observation, list | tuple)
    records: Any = observation if is_list else [observation]
    if given is None and mask_size(space) and all(isinstance(r, Mapping) and MASK_KEY in r for r in records):
        given = [record[MASK_KEY] for record in records] if is_list else records[0][MASK_KEY]
    if given is None and (given := masks_in(batch, env)) is None:
        return None
    if (
        env.inferred
        and isinstance(space, DiscreteSpace)
        and not space.levels
        and space.start >= 0
        and np.ndim(given)
    ):
        # The data may not have shown every action that the mask has a flag for.
        flags = np.shape(given)[-1]
        space = DiscreteSpace(n=flags) if flags >= space.start + space.n else space
    masks = as_masks(given, space, "action_masks")
    if len(masks := masks.reshape(-1, masks.shape[-1])) not in (1, len(batch)):
        raise PeerPLError(f"action_masks has {len(masks):,} masks for {len(batch):,} observations")
    masks = fitted_to(playable(masks, space, "action_masks"), space, env.action_space)
    return masks.repeat(len(batch) // len(masks), axis=0)
