"""An observation as a program hands it over, made into the array that a network takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from peerpl.envs.masks import MASK_KEY, as_masks, fitted_to, mask_size, masks_in, playable
from peerpl.envs.raw_records import rows_of
from peerpl.envs.spaces import Array, DiscreteSpace, fault_in
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError

Observation = ArrayLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def as_batch(observation: Observation, env: EnvSpec) -> tuple[Array, bool]:
    """A checked batch, and whether that was a single observation."""
    space = env.observation_space
    try:
        array = np.array(rows_of(observation, env), order="C")
        array = array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise PeerPLError(
            f"the observation is not made of numbers in the shape {space.shape}: {error}"
        ) from None
    single = array.shape == space.shape
    if not single and array.shape[1:] != space.shape:
        raise PeerPLError(f"an observation of {env.name} has the shape {space.shape}, not {array.shape}")
    batch = array[None] if single else array
    if env.fields:
        if fault := env.fault_in(batch):
            raise PeerPLError(f"the observation holds {fault}")
    elif fault := fault_in(batch, space):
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
