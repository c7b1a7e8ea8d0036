"""What a policy with history or chunks carries from one step of an episode to the next."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from peerpl_serve.fields import Array


class Memory(NamedTuple):
    """For episodes that run side by side, each in a lane.

    Attributes:
        observations: (lanes, history, ...), oldest first. An episode's first stands in for those before it.
        actions: (lanes, replan, ...), the part of the latest chunk that is played.
        ages: the steps that each has taken. Setting one to 0 starts a new episode in its lane.
    """

    observations: Array
    actions: Array
    ages: Array

    def see(self, lanes: Array, observations: Array, *, masked: bool = False) -> Array:
        """Take in these lanes' observations. Gives the lanes that need a new chunk.

        Under masks all do, as an action that was planned earlier may no longer be legal.
        """
        if self.observations.shape[1] > 1:
            self.observations[lanes, :-1] = self.observations[lanes, 1:]
            is_new = self.ages[lanes] == 0
            self.observations[lanes[is_new]] = observations[is_new, None]
        self.observations[lanes, -1] = observations
        return lanes if masked else np.asarray(lanes[self.ages[lanes] % self.actions.shape[1] == 0])

    def queue(self, lanes: Array, chunks: Array) -> None:
        """Each chunk starts at its lane's next step."""
        if (length := self.actions.shape[1]) == 1:
            self.actions[lanes] = chunks[:, :1]
        else:
            slots = (self.ages[lanes, None] + np.arange(length)) % length
            self.actions[lanes[:, None], slots] = chunks[:, :length]

    def take(self, lanes: Array) -> Array:
        """These lanes' next actions."""
        actions: Array = self.actions[lanes, self.ages[lanes] % self.actions.shape[1]]
        self.ages[lanes] += 1
        return actions

    def drop_queued(self) -> None:
        """Every lane plans anew at its next step, and keeps its history."""
        self.ages[:] += -self.ages % self.actions.shape[1]

    def step(self, observations: Array, plan: Callable[[Array], Array], *, masked: bool) -> Array:
        """The next action in every lane. `plan` gives a chunk for each of a batch of histories."""
        lanes = np.arange(len(observations))
        if (due := self.see(lanes, observations, masked=masked)).size:
            self.queue(due, plan(self.observations[due]))
        return self.take(lanes)
