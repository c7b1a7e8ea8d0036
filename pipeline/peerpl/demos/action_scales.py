"""What a file's continuous actions say about the bins, or the scale, that a head should have."""

import math

import numpy as np

from peerpl.demos.moments import Moments
from peerpl.demos.store import Store
from peerpl.envs.actions import Bins
from peerpl.envs.spaces import Array, BoxSpace, are_choices
from peerpl.objectives.binning import bin_values


def ordinary_actions(store: Store) -> Array:
    """A bounded (n, dimensions) sample, led by the two ends of its range, with wild values clipped to those.

    A far value is no glitch where the environment's declared bounds show that it is an action.
    """
    space = store.env.action_space
    moments = Moments(len(store.actions), math.prod(space.shape))
    moments.add(store.actions)
    limits = np.reshape(space.limits(), (2, -1))
    vouched = np.isfinite(limits) & (moments.range.clip(*limits) == moments.range) & (not store.env.inferred)
    ends = np.where(vouched, moments.range, moments.action_range()).clip(*limits)
    ends = np.where(are_choices(space), limits, ends)
    return np.concatenate([ends, moments.sample.clip(*ends)])


def bins_for(store: Store, count: int) -> Bins | None:
    """At most `count` values for each dimension of a continuous action, where the file needs them."""
    if not isinstance(store.env.action_space, BoxSpace):
        return None
    return Bins.at([bin_values(column, count) for column in ordinary_actions(store).T])
