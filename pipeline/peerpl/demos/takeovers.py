"""Where a file marks that a supervisor took over."""

from typing import NamedTuple

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array


class Takeovers(NamedTuple):
    """Runs of marked steps, in order. One ends with its episode, and goes on across a series' blocks.

    Attributes:
        starts, ends: the first step of each, and the step after its last.
        episodes: the episode of `store.file` that has it.
    """

    starts: Array
    ends: Array
    episodes: Array


def takeovers_in(store: Store) -> Takeovers:
    edges = store.file.edges
    marked = np.flatnonzero([] if store.interventions is None else store.interventions)
    starts = marked[~np.isin(marked - 1, marked) | np.isin(marked, edges)]
    ends = 1 + marked[~np.isin(marked + 1, marked) | np.isin(marked + 1, edges)]
    return Takeovers(starts, ends, edges.searchsorted(starts, side="right") - 1)


def steps_until(store: Store, targets: Array) -> Array:
    """From each step to the next of the ascending `targets` in its episode: 0 at one, infinite after all."""
    steps, file = np.arange(store.file.steps), store.file
    following = np.append(targets, np.inf)[targets.searchsorted(steps)]
    return np.where(following < np.repeat(file.edges[1:], file.lengths), following - steps, np.inf)
