"""Holding episodes out. Steps of one episode are too alike to put on both sides, and so are its copies."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from peerpl.envs.spaces import Array

# A shorter episode recurs by chance, as a bandit's do. Its copies may be all that is known of a state.
SHORTEST_COPY = 5


class Split(NamedTuple):
    """Ascending numbers of episodes."""

    train: Array
    held_out: Array


def split_episodes(
    episodes: Array, lengths: Array, digests: Array, share: float, rng: Generator, *, needed: bool = False
) -> Split:
    """Hold out about `share` of the steps of `episodes`, and never more than twice that.

    Args:
        episodes: those to split, as indices of the next two.
        lengths: the steps in each episode of the file.
        digests: equal for identical episodes.
        share: of the steps.
        rng: chooses the episodes.
        needed: if all episodes are too long for that, hold out the shortest all the same.
    """
    _, firsts, kinds, copies = np.unique(
        digests[episodes], return_index=True, return_inverse=True, return_counts=True
    )
    steps = np.bincount(kinds, lengths[episodes])
    order = np.argsort(firsts)[rng.permutation(len(firsts))]
    order = order[(copies[order] == 1) | (steps[order] >= SHORTEST_COPY * copies[order])]
    total, held, chosen = steps.sum(), 0.0, []
    for kind, size in zip(order.tolist(), steps[order].tolist(), strict=True):
        if size < 2 * (share * total - held) and held + size < total:  # it brings the share nearer
            held += size
            chosen.append(kind)
    if needed and share and not chosen and len(order) and steps[order].min() <= total / 2:
        chosen.append(order[steps[order].argmin()])
    is_held = np.isin(kinds, chosen)
    return Split(episodes[~is_held], episodes[is_held])
