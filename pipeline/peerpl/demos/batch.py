"""Labelled observations, from a file or from another agent."""

from typing import NamedTuple

from peerpl.envs.spaces import Array


class Batch(NamedTuple):
    """(n, ...) observations as the demonstrator saw them, and (n,) int64 labels from 0."""

    observations: Array
    labels: Array
