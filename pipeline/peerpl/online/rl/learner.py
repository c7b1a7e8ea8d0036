"""What `train_rl` asks of an algorithm."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from peerpl.config.rl import RLConfig
from peerpl.envs.spaces import Array
from peerpl.offline.snapshot import State
from peerpl.online.rl.problem import Problem
from peerpl.policies.header import Architecture, Mode
from peerpl.policies.networks import Network
from peerpl.rewards.channel import RewardChannel
from peerpl.runtime.compute import Compute
from peerpl.runtime.records import given
from peerpl.runtime.seeds import Stream, generator

Episodes = list[tuple[int, float]]  # the step at which each episode ended, and its true return


class Learner:
    """Trains `members`, which differ only in their seed, their noise and their reward.

    Attributes:
        is_population: whether it can take more than one member.
        mode: how its policies act, unless they hold action values.
        config: the settings that the members share.
        episodes: the finished episodes of each member.
    """

    is_population: ClassVar[bool] = False
    mode: Mode = "sampled"

    def __init__(self, problem: Problem, members: Sequence[RLConfig], compute: Compute) -> None:
        self.problem, self.members, self.config = problem, members, members[0]
        self.channel = RewardChannel(members, problem.levels)
        self.steps, self.total_steps = 0, self.config.steps
        self.episodes: list[Episodes] = [[] for _ in members]
        self._xi = np.array([member.xi if member.reward == "peer" else 0.0 for member in members])
        self._scheduled = [
            (row, member)
            for row, member in enumerate(members)
            if member.reward == "peer" and member.xi_schedule != "constant"
        ]

    def xi(self) -> Array:
        """Each member's weight now; 0 for those without a peer term."""
        for row, member in self._scheduled:
            self._xi[row] = member.xi_at(self.steps / self.total_steps)
        return self._xi

    def draws(self, stream: Stream, *shape: int) -> Array:
        """(members, *shape) uniform numbers, each member's from its own seed and the current step alone."""
        return np.stack([generator(member.seed, stream, self.steps).random(shape) for member in self.members])

    def demonstrated_rewards(self) -> Array:
        """The (members, n) rewards of the demonstrations, after one pass through each member's channel."""
        demos = given(self.problem.transitions)
        rewards, observations, actions = (
            np.broadcast_to(array, (len(self.members), *array.shape))
            for array in (demos.rewards, demos.observations, demos.actions)
        )
        return self.channel(rewards, self.draws(Stream.DEMOS, len(demos.rewards)), observations, actions)

    def values(self) -> dict[str, Any]:
        """What a snapshot needs beside `state`."""
        votes = [estimator.tallies for estimator in self.channel.votes.values()]
        return {"steps": self.steps, "episodes": self.episodes, "votes": votes}

    def start(self, saved: dict[str, Any] | None) -> None:
        """Begin, or go on from `values` with new episodes. Called once, after `state` has been restored."""
        if saved:
            self.steps, self.episodes[:] = saved["steps"], saved["episodes"]
            for estimator, tallies in zip(self.channel.votes.values(), saved["votes"], strict=True):
                estimator.restore(tallies)
        elif self.problem.transitions:
            self.take_demonstrations()

    def take_demonstrations(self) -> None:
        """Fill the replay memory or the peer pool, if there is one."""

    def state(self) -> State:
        """The arrays that training changes."""
        raise NotImplementedError

    def advance(self) -> None:
        """Train for a short while."""
        raise NotImplementedError

    def diverged(self) -> list[int]:
        """The members whose weights or gradients are no longer finite."""
        return []

    def policy(self, member: int) -> tuple[Architecture, Network]:
        raise NotImplementedError

    def ranges(self) -> tuple[tuple[float, float], ...]:
        """Of each number of the observations that it learnt from, if it knows them."""
        return ()

    def figures(self, member: int) -> dict[str, float | None]:
        """Any that it has beside those of every algorithm."""
        return {}

    def close(self) -> None:
        pass
