"""Demonstrations as the transitions that reward-driven learners store."""

from typing import NamedTuple

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.masks import mask_size
from peerpl.envs.spaces import Array


class Transitions(NamedTuple):
    """(n, ...) arrays. `labels` and the executed `actions` are numbered from 0 if they are choices.

    A mask that the file does not have allows every action.
    """

    steps: Array
    observations: Array
    labels: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminated: Array
    truncated: Array
    masks: Array
    next_masks: Array


def sample_transitions(store: Store, steps: Array, most: int, *, observed: bool = True) -> Transitions:
    """All of `steps`, or `most` drawn from all over them. Unless `observed`, observations are empty.

    Where a final observation was not recorded, the one before stands in, so that the last reward counts.
    """
    steps = np.sort(np.random.default_rng(0).choice(steps, min(most, len(steps)), replace=False))
    first, last, episodes = (
        getattr(store.env.action_space, "start", 0),
        store.is_last(steps),
        store.episodes_of(steps),
    )
    if store.blocks:
        last &= ~store.blocks.goes_on[episodes]
    before, after = (
        store.observations(steps, after=after) if observed else np.zeros((len(steps), 0))
        for after in (False, True)
    )
    masks = np.ones((2, len(steps), mask_size(store.env.action_space)), bool)
    if store.masks is not None:
        masks[0], masks[1, ~last] = store.masks[steps], store.masks[steps[~last] + 1]
        stands_in = last & ~store.has_next[episodes]
        masks[1, stands_in] = masks[0, stands_in]
    return Transitions(
        steps=steps,
        observations=before,
        labels=store.actions[steps] - first,
        actions=store.executed[steps] - first,
        rewards=store.rewards[steps],
        next_observations=after,
        terminated=last & store.is_terminal[episodes],
        truncated=last & ~store.is_terminal[episodes],
        masks=masks[0],
        next_masks=masks[1],
    )
