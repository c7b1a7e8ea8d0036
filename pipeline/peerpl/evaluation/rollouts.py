"""Playing numbered episodes. What happens in one depends on the seed and its number, not on the others."""

import hashlib
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from peerpl.demos.episode import Ending, Episode
from peerpl.envs.atari import games_in_flight
from peerpl.envs.registry import make_simulator
from peerpl.envs.simulator import DEFAULT_STEP_CAP, Simulator
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.objectives.sampling import sample
from peerpl.policies.actor import Actor, outputs_of
from peerpl.policies.heads import Head
from peerpl.policies.memory import Memory, chunks_of
from peerpl.policies.networks import Network
from peerpl.policies.stacked import Population
from peerpl.runtime.seeds import Stream, draw_seed, generator

_MOST_LANES = 160  # for a whole population
_DRAWS_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How episodes are played.

    Attributes:
        lanes: the most that one actor plays at once.
        noise: a confusion matrix for each dimension of the chosen action. It always reaches the label.
        execute_noise: whether the noisy action is also the one executed.
        measure: whether to note the policy's certainty, and what each episode saw.
        keep: whether to keep observations. That also fixes the size of the network's batch, because the
            size changes how it rounds, and a resumed recording must match an uninterrupted one.
    """

    stream: Stream
    greedy: bool
    max_steps: int | None
    lanes: int = 1
    noise: Sequence[Array] = ()
    execute_noise: bool = False
    measure: bool = False
    keep: bool = False


class Rollout:
    """Episode `index` of actor `member`, as it is played. Those that saw the same share a `digest`."""

    def __init__(
        self, member: int, index: int, seed: int, env: EnvSpec, simulator: Simulator, rules: Rules
    ) -> None:
        self.member, self.index, self.simulator = member, index, simulator
        self._env, self._rules, self._notes_observations = env, rules, rules.keep or rules.measure
        self._cap = rules.max_steps or simulator.step_limit or DEFAULT_STEP_CAP
        self.rng = generator(seed, rules.stream, index)
        self.ending: Ending | None = None
        self.succeeded: bool | None = None  # at any step, if the environment says
        self.rewards: list[float] = []
        self.entropy = self.top_probability = 0.0
        self.digest = hashlib.sha256()
        self._stored = bytearray()
        self.actions: list[tuple[Any, Any]] = []  # before and after injected noise
        self.observation = simulator.reset(draw_seed(self.rng))
        self._note()
        self.start = self.digest.digest()

    def _note(self) -> None:
        stored = (self.observation[-1] if self._env.frame_stack else self.observation).tobytes()
        self.digest.update(stored)
        if self._rules.keep:
            self._stored += stored

    def observe(self) -> None:
        self.observation, reward, terminated, truncated = self.simulator.receive()
        if self._notes_observations:
            self._note()
        self.rewards.append(reward)
        if (succeeded := self.simulator.succeeded) is not None:
            self.succeeded = self.succeeded or succeeded
        if terminated:
            self.ending = "terminated"
        elif truncated or len(self.rewards) >= self._cap:
            self.ending = "truncated"

    def episode(self) -> Episode:
        env = self._env
        clean, labels = (
            np.array(column, env.action_space.dtype) for column in zip(*self.actions, strict=True)
        )
        return Episode(
            stored=np.frombuffer(self._stored, env.observation_space.dtype).reshape(-1, *env.stored_shape),
            actions=labels,
            clean_actions=clean if self._rules.noise else None,
            rewards=np.array(self.rewards),
            ending=self.ending,
            frame_stack=env.frame_stack,
        )


def lanes_for(episodes: int, most: int) -> int:
    """The fewest parallel environments that play `episodes` in as few rounds as `most` would."""
    return math.ceil(episodes / math.ceil(episodes / most))


def _chunks_for(
    actors: Sequence[Actor], rules: Rules
) -> Callable[[Array, Array, Array], tuple[torch.Tensor, Array]]:
    """From all lanes' observations and draws, and the numbers of some, to the latter's outputs and chunks."""
    first, device = actors[0], actors[0].network.device
    network: Callable[[torch.Tensor], torch.Tensor] = first.network
    if len(actors) > 1:
        population = Population([actor.network for actor in actors if isinstance(actor.network, Network)])

        def network(observations: torch.Tensor) -> torch.Tensor:
            return population.forward(observations.view(len(actors), -1, *observations.shape[1:])).flatten(
                0, 1
            )

    def chunks(observations: Array, draws: Array, lanes: Array) -> tuple[torch.Tensor, Array]:
        before, after = (slice(None), lanes) if rules.keep or len(actors) > 1 else (lanes, slice(None))
        outputs = outputs_of(network, observations[before], device)
        return outputs[after], chunks_of(first, outputs, None if rules.greedy else draws[before])[after]

    return chunks


def _corrupted(head: Head, actions: Array, noise: Sequence[Array], draws: Array) -> Array:
    assert head.coding is not None
    labels = head.coding.labels(actions).reshape(len(actions), -1)
    columns = [sample(matrix[labels[:, d]], draws[:, d]) for d, matrix in enumerate(noise)]
    return head.coding.actions(np.stack(columns, axis=1))


class Simulators:
    """Copies of one environment, made as they are needed and kept for the next actors."""

    def __init__(
        self, env: EnvSpec, threads: int, *, render: bool = False, for_selection: bool = False
    ) -> None:
        self.env, self._in_flight = env, games_in_flight(threads) if env.atari else 1
        self._options = {"render": render, "for_selection": for_selection}
        self._made: dict[int, Simulator] = {}

    def __getitem__(self, lane: int) -> Simulator:
        if lane not in self._made:
            self._made[lane] = make_simulator(self.env, **self._options)
        return self._made[lane]

    def close(self) -> None:
        while self._made:
            self._made.popitem()[1].close()

    def play(
        self, actors: Sequence[Actor], seeds: Sequence[int], indices: Sequence[int], rules: Rules
    ) -> Iterator[Rollout]:
        """Each actor plays these episodes of its seed, which are yielded as they end.

        Several play in lock step, and must be MLPs of one architecture.
        """
        return itertools.chain.from_iterable(self._rounds(actors, seeds, indices, rules))

    def film(self, actor: Actor, seed: int, rules: Rules) -> Iterator[Array]:
        """The screen after each step of episode 0. The simulators must have been made with `render`."""
        return (self[0].render() for _ in self._rounds([actor], [seed], [0], rules))

    def _rounds(
        self, actors: Sequence[Actor], seeds: Sequence[int], indices: Sequence[int], rules: Rules
    ) -> Iterator[list[Rollout]]:
        """Step every lane, and yield the episodes that ended. Episode i always takes the same lane."""
        each = rules.lanes if len(actors) == 1 else lanes_for(rules.lanes, max(1, _MOST_LANES // len(actors)))
        waiting: list[deque[int]] = [deque() for _ in range(len(actors) * each)]
        for member, index in itertools.product(range(len(actors)), indices):
            waiting[member * each + index % each].append(index)
        head, memory = actors[0].head, Memory.blank(actors[0], len(waiting))
        # Two for each action of a chunk at each step, used or not, so that label noise leaves the trajectory
        # as it was.
        draws = np.zeros(
            (len(waiting), max(1, _DRAWS_AT_ONCE // head.chunk), 2, head.chunk * head.dimensions)
        )
        certainty, everyone = np.zeros((len(waiting), head.chunk, 2)), np.arange(len(waiting))
        chunks_at = _chunks_for(actors, rules)
        running: dict[int, Rollout] = {}
        free = list(range(len(waiting)))
        while True:
            for lane in (lane for lane in free if waiting[lane]):
                member, memory.ages[lane] = lane // each, 0
                running[lane] = Rollout(
                    member, waiting[lane].popleft(), seeds[member], self.env, self[lane], rules
                )
            if not running:
                return
            lanes, rollouts = np.fromiter(running, int, len(running)), list(running.values())
            due = memory.see(lanes, np.array([rollout.observation for rollout in rollouts]))
            places = memory.ages % draws.shape[1]
            for lane in lanes[places[lanes] == 0].tolist():
                running[lane].rng.random(out=draws[lane])
            now = draws[everyone, places]
            if due.size:
                outputs, chunks = chunks_at(memory.observations, now[:, 0], due)
                memory.queue(due, chunks)
                if rules.measure:
                    certainty[due] = torch.stack(head.certainty(head.by_step(outputs)), -1).cpu().numpy()
            if rules.measure:
                figures = certainty[lanes, memory.ages[lanes] % head.replan].tolist()
                for rollout, (entropy, top) in zip(rollouts, figures, strict=True):
                    rollout.entropy += entropy
                    rollout.top_probability += top
            self._step(rollouts, head, memory.take(lanes), now[lanes, 1], rules)
            free = [lane for lane, rollout in running.items() if rollout.ending]
            yield [running.pop(lane) for lane in free]

    def _step(self, rollouts: list[Rollout], head: Head, clean: Array, draws: Array, rules: Rules) -> None:
        labels = _corrupted(head, clean, rules.noise, draws) if rules.noise else clean
        if rules.keep:
            for rollout, pair in zip(
                rollouts, zip(clean.tolist(), labels.tolist(), strict=True), strict=True
            ):
                rollout.actions.append(pair)
        # Each Atari game steps on a thread of its own, so this is what limits the threads at work.
        in_flight: deque[Rollout] = deque()
        for rollout, action in zip(
            rollouts, (labels if rules.execute_noise else clean).tolist(), strict=True
        ):
            if len(in_flight) == self._in_flight:
                in_flight.popleft().observe()
            rollout.simulator.send(action)
            in_flight.append(rollout)
        for rollout in in_flight:
            rollout.observe()
