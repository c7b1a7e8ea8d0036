"""Labelled observations, from a file or from another agent."""

from typing import NamedTuple

from peerpl.envs.spaces import Array


class Batch(NamedTuple):
    """(n, ...) observations as the demonstrator saw them, and their `ActionCoding` labels."""

    observations: Array
    labels: Array
