"""Playing numbered episodes. What happens in one depends on the seed and its number, not on the others."""

import hashlib
import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from peerpl.demos.episode import Ending, Episode
from peerpl.envs.atari import games_in_flight
from peerpl.envs.registry import make_simulator
from peerpl.envs.simulator import DEFAULT_STEP_CAP, Simulator
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.policies.actor import Actor, outputs_of
from peerpl.runtime.seeds import Stream, draw_seed, generator


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How episodes are played.

    Attributes:
        noise: a confusion matrix for each dimension of the chosen action. It always reaches the label.
        execute_noise: whether the noisy action is also the one executed.
        keep: whether to keep observations. That also fixes the size of the network's batch, because the
            size changes how it rounds, and a resumed recording must match an uninterrupted one.
    """

    seed: int
    stream: Stream
    greedy: bool
    max_steps: int | None
    noise: Sequence[Array] = ()
    execute_noise: bool = False
    keep: bool = False


class Rollout:
    """One episode as it is played. `digest` is the same for episodes that saw the same things."""

    def __init__(self, index: int, env: EnvSpec, simulator: Simulator, rules: Rules) -> None:
        self.index, self.simulator = index, simulator
        self._env, self._rules = env, rules
        self._cap = rules.max_steps or simulator.step_limit or DEFAULT_STEP_CAP
        self.rng = generator(rules.seed, rules.stream, index)
        self.ending: Ending | None = None
        self.rewards: list[float] = []
        self.entropy = self.top_probability = 0.0
        self.digest = hashlib.sha256()
        self._stored = bytearray()
        self._labels: list[Any] = []
        self._clean: list[Any] = []
        self._see(simulator.reset(draw_seed(self.rng)))

    def _see(self, observation: Array) -> None:
        self.observation = observation
        stored = (observation[-1] if self._env.frame_stack else observation).tobytes()
        self.digest.update(stored)
        if self._rules.keep:
            self._stored += stored

    def act(self, clean: Any, label: Any, entropy: float, top_probability: float) -> None:
        self.simulator.send(label if self._rules.execute_noise else clean)
        self._clean.append(clean)
        self._labels.append(label)
        self.entropy += entropy
        self.top_probability += top_probability

    def observe(self) -> None:
        observation, reward, terminated, truncated = self.simulator.receive()
        self._see(observation)
        self.rewards.append(reward)
        if terminated:
            self.ending = "terminated"
        elif truncated or len(self.rewards) >= self._cap:
            self.ending = "truncated"

    def episode(self) -> Episode:
        env = self._env
        dtype = env.action_space.dtype
        return Episode(
            stored=np.frombuffer(self._stored, env.observation_space.dtype).reshape(-1, *env.stored_shape),
            actions=np.array(self._labels, dtype),
            clean_actions=np.array(self._clean, dtype) if self._rules.noise else None,
            rewards=np.array(self.rewards),
            ending=self.ending,
            frame_stack=env.frame_stack,
        )


def lanes_for(episodes: int, most: int) -> int:
    """The fewest parallel environments that play `episodes` in as few rounds as `most` would."""
    return math.ceil(episodes / math.ceil(episodes / most))


class Arena:
    """An actor and the simulators that it plays in, one for each lane."""

    def __init__(
        self,
        actor: Actor,
        env: EnvSpec,
        *,
        lanes: int,
        threads: int,
        render: bool = False,
        for_selection: bool = False,
    ) -> None:
        self._actor, self.env, self._in_flight = actor, env, games_in_flight(threads)
        self._simulators = [
            make_simulator(env, render=render, for_selection=for_selection) for _ in range(lanes)
        ]

    def close(self) -> None:
        for simulator in self._simulators:
            simulator.close()

    def play(self, indices: Iterable[int], rules: Rules) -> Iterator[Rollout]:
        """Yield each episode when it ends."""
        return itertools.chain.from_iterable(self._rounds(indices, rules))

    def film(self, rules: Rules) -> Iterator[Array]:
        """The screen after each step of episode 0. The arena must have been made with `render`."""
        return (self._simulators[0].render() for _ in self._rounds([0], rules))

    def _rounds(self, indices: Iterable[int], rules: Rules) -> Iterator[list[Rollout]]:
        """Step every lane, and yield the episodes that ended. Episode i always takes the same lane."""
        waiting: list[deque[int]] = [deque() for _ in self._simulators]
        for index in indices:
            waiting[index % len(waiting)].append(index)
        space = self.env.observation_space
        observations = np.zeros((len(waiting), *space.shape), space.dtype)
        running: dict[int, Rollout] = {}
        while running or any(waiting):
            for lane, queue in enumerate(waiting):
                if queue and lane not in running:
                    running[lane] = Rollout(queue.popleft(), self.env, self._simulators[lane], rules)
            for lane, rollout in running.items():
                observations[lane] = rollout.observation
            lanes = list(running)
            if rules.keep:
                outputs = outputs_of(self._actor.network, observations)[lanes]
            else:
                outputs = outputs_of(self._actor.network, observations[lanes])
            self._step(list(running.values()), outputs, rules)
            yield [running.pop(lane) for lane in lanes if running[lane].ending]

    def _step(self, rollouts: list[Rollout], outputs: Array, rules: Rules) -> None:
        # Two draws for each dimension, used or not, so that label noise leaves the trajectory as it was.
        head = self._actor.head
        draws = np.array([rollout.rng.random((2, head.dimensions)) for rollout in rollouts])
        columns = head.choose(outputs, draws, rules.greedy, rules.noise)
        # Each Atari game steps on a thread of its own, so this is what limits the threads at work.
        in_flight: deque[Rollout] = deque()
        for rollout, *choice in zip(rollouts, *(column.tolist() for column in columns), strict=True):
            if len(in_flight) == self._in_flight:
                in_flight.popleft().observe()
            rollout.act(*choice)
            in_flight.append(rollout)
        for rollout in in_flight:
            rollout.observe()

    @property
    def frames_per_second(self) -> float:
        return self._simulators[0].frames_per_second
