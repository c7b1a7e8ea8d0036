"""From the environment's reward to the one that a learner stores."""

from collections.abc import Sequence

import numpy as np

from peerpl.config.rl import RLConfig
from peerpl.envs.spaces import Array
from peerpl.objectives.rewards import surrogate_levels
from peerpl.objectives.sampling import sample
from peerpl.rewards.levels import Levels
from peerpl.rewards.votes import Votes


def needs_levels(config: RLConfig) -> bool:
    return config.reward == "surrogate" or (config.reward != "true" and config.has_noise)


class RewardChannel:
    """Injects each member's noise, and pays its surrogate if it has one. The peer term comes later.

    Attributes:
        votes: the estimators of the members that estimate their noise.
    """

    def __init__(self, members: Sequence[RLConfig], levels: Levels | None) -> None:
        self._rows = np.flatnonzero([needs_levels(member) for member in members])
        self.votes: dict[int, Votes] = {}
        self._levels = levels if len(self._rows) else None
        if self._levels is None:
            return
        size, values = len(self._levels), self._levels.values
        self._injected = np.tile(np.eye(size), (len(members), 1, 1))
        self._payments = np.tile(values, (len(members), 1))
        for row in self._rows.tolist():
            member = members[row]
            confusion = member.confusion(size)
            if member.inject:
                self._injected[row] = confusion
            if member.reward == "surrogate" and member.estimate_noise:
                self.votes[row] = Votes(size, member.vote_cell)
            elif member.reward == "surrogate":
                self._payments[row] = surrogate_levels(confusion, values)

    def __call__(self, rewards: Array, draws: Array, observations: Array, actions: Array) -> Array:
        """Every argument is (members, n, ...), for n steps of each member; `draws` are uniform."""
        paid = rewards.astype(np.float64)
        if self._levels is None:
            return paid
        rows = self._rows
        true = self._levels.indices(rewards[rows])
        seen = np.zeros(rewards.shape, np.int64)
        seen[rows] = sample(self._injected[rows[:, None], true], draws[rows])
        for row, votes in self.votes.items():
            for step in zip(observations[row], actions[row].tolist(), seen[row].tolist(), strict=True):
                votes.add(*step)
            self._payments[row] = surrogate_levels(votes.confusion(), self._levels.values)
        paid[rows] = self._payments[rows[:, None], seen[rows]]
        return paid
