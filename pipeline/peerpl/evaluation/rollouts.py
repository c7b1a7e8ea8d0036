"""Playing numbered episodes. What happens in one depends on the seed and its number, not on the others."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import cast

import numpy as np
import torch

from peerpl.envs.actions import ActionCoding
from peerpl.envs.atari import games_in_flight
from peerpl.envs.masks import fitted_to, stacked
from peerpl.envs.registry import make_simulator
from peerpl.envs.simulator import Simulator
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.controllers import Controller
from peerpl.evaluation.running import Rollout, Rules
from peerpl.objectives.legal import legal_noise
from peerpl.objectives.sampling import sample
from peerpl.policies.actor import Actor, outputs_of
from peerpl.policies.memory import blank_memory, chunks_of
from peerpl.policies.networks import Network
from peerpl.policies.stacked import Population

_MOST_LANES = 160  # for a whole population
_DRAWS_AT_ONCE = 64


def lanes_for(episodes: int, most: int) -> int:
    """The fewest parallel environments that play `episodes` in as few rounds as `most` would."""
    return math.ceil(episodes / math.ceil(episodes / most))


def lanes_of_each(actors: Sequence[Actor | Controller], rules: Rules) -> int:
    """The episodes that each of them plays at once."""
    if isinstance(actors[0], Controller):
        return 1
    return rules.lanes if len(actors) == 1 else lanes_for(rules.lanes, max(1, _MOST_LANES // len(actors)))


def _chunks_for(
    actors: Sequence[Actor], rules: Rules
) -> Callable[[Array, Array, Array, Array | None], tuple[torch.Tensor, Array]]:
    """From all lanes' observations and draws, and some lanes with their masks, to those lanes' results."""
    first, device = actors[0], actors[0].network.device
    network: Callable[[torch.Tensor], torch.Tensor] = first.network
    if len(actors) > 1:
        population = Population([actor.network for actor in actors if isinstance(actor.network, Network)])

        def network(observations: torch.Tensor) -> torch.Tensor:
            return population.forward(observations.view(len(actors), -1, *observations.shape[1:])).flatten(
                0, 1
            )

    def chunks(
        observations: Array, draws: Array, lanes: Array, masks: Array | None
    ) -> tuple[torch.Tensor, Array]:
        before, after = (slice(None), lanes) if rules.keep or len(actors) > 1 else (lanes, slice(None))
        outputs = outputs_of(network, observations[before], device)
        if masks is not None:
            outputs = first.head.restricted(outputs[after], masks)
            return outputs, chunks_of(first, outputs, None if rules.greedy else draws[lanes])
        return outputs[after], chunks_of(first, outputs, None if rules.greedy else draws[before])[after]

    return chunks


def corrupted(
    coding: ActionCoding | None, actions: Array, masks: Array | None, noise: Sequence[Array], draws: Array
) -> Array:
    assert coding is not None
    labels = coding.labels(actions).reshape(len(actions), -1).T
    rows = [matrix[own] for matrix, own in zip(noise, labels, strict=True)]
    if masks is not None:
        rows = list(map(legal_noise, rows, labels, coding.by_dimension(masks)))
    return coding.actions(np.stack(list(map(sample, rows, draws.T)), axis=1))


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
        self, actors: Sequence[Actor | Controller], seeds: Sequence[int], indices: Sequence[int], rules: Rules
    ) -> Iterator[Rollout]:
        """Each actor plays these episodes of its seed, which are yielded as they end.

        Several play in lock step, and must be MLPs of one architecture.
        """
        return itertools.chain.from_iterable(self._rounds(actors, seeds, indices, rules))

    def film(self, actor: Actor | Controller, seed: int, rules: Rules) -> Iterator[Array]:
        """The screen after each step of episode 0. The simulators must have been made with `render`."""
        return (self[0].render() for _ in self._rounds([actor], [seed], [0], rules))

    def _rounds(
        self, actors: Sequence[Actor | Controller], seeds: Sequence[int], indices: Sequence[int], rules: Rules
    ) -> Iterator[list[Rollout]]:
        """After each step of all that run, the episodes that ended."""
        if isinstance(actors[0], Controller):
            return self._in_turn(actors[0], seeds[0], indices, rules)
        return self._in_lanes(cast(Sequence[Actor], actors), seeds, indices, rules)

    def _in_turn(
        self, controller: Controller, seed: int, indices: Sequence[int], rules: Rules
    ) -> Iterator[list[Rollout]]:
        for index in indices:
            rollout = Rollout(0, index, seed, self.env, self[0], rules)
            rollout.entropy = rollout.top_probability = math.nan
            controller.reset()
            while not rollout.ending:
                action, masks = controller.act(self[0].as_given, self[0].mask)[None], stacked([self[0].mask])
                draws = rollout.rng.random((1, action.size))
                self._step([rollout], controller.coding, action, masks, draws, rules)
                yield [rollout] if rollout.ending else []

    def _in_lanes(
        self, actors: Sequence[Actor], seeds: Sequence[int], indices: Sequence[int], rules: Rules
    ) -> Iterator[list[Rollout]]:
        """Episode i always takes the same lane."""
        each = lanes_of_each(actors, rules)
        waiting: list[deque[int]] = [deque() for _ in range(len(actors) * each)]
        for member, index in itertools.product(range(len(actors)), indices):
            waiting[member * each + index % each].append(index)
        head, memory = actors[0].head, blank_memory(actors[0], len(waiting))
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
            if (masks := stacked([rollout.simulator.mask for rollout in rollouts])) is not None:
                masks = fitted_to(masks, self.env.action_space, head.space)
            due = memory.see(lanes, np.array([one.observation for one in rollouts]), masked=masks is not None)
            places = memory.ages % draws.shape[1]
            for lane in lanes[places[lanes] == 0].tolist():
                running[lane].rng.random(out=draws[lane])
            now = draws[everyone, places]
            if due.size:
                outputs, chunks = chunks_at(memory.observations, now[:, 0], due, masks)
                memory.queue(due, chunks)
                if rules.measure:
                    certainty[due] = torch.stack(head.certainty(head.by_step(outputs)), -1).cpu().numpy()
            if rules.measure:
                figures = certainty[lanes, memory.ages[lanes] % head.replan if masks is None else 0].tolist()
                for rollout, (entropy, top) in zip(rollouts, figures, strict=True):
                    rollout.entropy += entropy
                    rollout.top_probability += top
            self._step(rollouts, head.coding, memory.take(lanes), masks, now[lanes, 1], rules)
            free = [lane for lane, rollout in running.items() if rollout.ending]
            yield [running.pop(lane) for lane in free]

    def _step(
        self,
        rollouts: list[Rollout],
        coding: ActionCoding | None,
        clean: Array,
        masks: Array | None,
        draws: Array,
        rules: Rules,
    ) -> None:
        labels = corrupted(coding, clean, masks, rules.noise, draws) if rules.noise else clean
        if rules.keep or rules.traced[0]:
            for rollout, pair in zip(
                rollouts, zip(clean.tolist(), labels.tolist(), strict=True), strict=True
            ):
                if rollout.notes_actions:
                    rollout.actions.append(pair)
                    rollout.masks.append(rollout.simulator.mask)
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
