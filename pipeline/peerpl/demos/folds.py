"""Cutting a file's steps into equal folds for cross-validation."""

import numpy as np
from numpy.random import Generator

from peerpl.demos.splits import SHORTEST_COPY
from peerpl.envs.spaces import Array


def folds_of(lengths: Array, digests: Array, folds: int, rng: Generator) -> Array:
    """The fold of each step of episodes with these lengths. `digests` are equal for identical episodes.

    The episodes are laid end to end in a random order, each copy on top of its original, and that line is
    cut evenly. Neighbouring steps are alike, so an episode stays whole unless it would unbalance its fold.
    """
    by_chance = lengths < SHORTEST_COPY
    keys = np.where(by_chance, -1 - np.arange(len(lengths)), digests)
    _, kinds = np.unique(keys, return_inverse=True)
    kinds = rng.permutation(kinds.max() + 1)[kinds]
    sizes = np.bincount(kinds, lengths)
    starts, sizes, total = (np.cumsum(sizes) - sizes)[kinds], sizes[kinds], lengths.sum()
    fold_of = np.repeat(((starts + sizes / 2) * folds // total).astype(np.uint8), lengths)
    ends = np.cumsum(lengths)
    for index in np.flatnonzero(sizes > total / folds / 2):
        places = starts[index] + (np.arange(lengths[index]) + 0.5) * sizes[index] / lengths[index]
        fold_of[ends[index] - lengths[index] : ends[index]] = places * folds // total
    return fold_of
