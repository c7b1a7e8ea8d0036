"""Holding episodes out. Steps of one episode are too alike to put on both sides, and so are its copies."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.runtime.seeds import Stream, generator

# A shorter episode recurs by chance, as a bandit's do. Its copies may be all that is known of a state.
SHORTEST_COPY = 5
_COPIES_TO_SPARE = 20  # of such an episode, from which on some can be held out


_NONE = np.zeros(0, np.int64)


class Split(NamedTuple):
    """Ascending numbers of episodes: to learn from, to validate or select on, and to report on."""

    train: Array
    held_out: Array
    reporting: Array = _NONE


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
        needed: if all episodes are too long for that, hold out the shortest all the same. Short ones that
            recur then count as the separate draws that they are.
    """
    if needed:
        is_own_draw = lengths < SHORTEST_COPY
    else:
        _, kinds, copies = np.unique(digests, return_inverse=True, return_counts=True)
        is_own_draw = (lengths < SHORTEST_COPY) & (copies[kinds] >= _COPIES_TO_SPARE)
    digests = np.where(is_own_draw, -1 - np.arange(len(lengths)), digests)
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


def split_file(store: Store, share: float, seed: int, *, reporting: bool = False) -> Split:
    """With `reporting`, the same share is first set aside for that, and no part may be empty."""
    rest, aside = np.arange(len(store.lengths)), _NONE
    if reporting:
        rest, aside, _ = split_episodes(
            rest, store.lengths, store.digests, share, generator(seed, Stream.REPORT), needed=True
        )
    train, held_out, _ = split_episodes(
        rest, store.lengths, store.digests, share, generator(seed, Stream.SPLIT), needed=reporting
    )
    if reporting and not (aside.size and held_out.size):
        raise PeerPLError(
            "offline selection needs different episodes to learn from, to select on and to report on, and "
            "validation above 0. A lone episode is split into blocks of time only from 320 steps on"
        )
    return Split(train, held_out, aside)


def spread(steps: Array, most: int) -> Array:
    """Up to `most` of `steps`, evenly spaced."""
    return steps[:: max(1, -(-len(steps) // most))]
