"""Episodes in which a policy drives, and a supervisor labels its states or takes over."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from peerpl.demos.episode import Episode
from peerpl.envs.masks import fitted_to, stacked
from peerpl.envs.spaces import Array
from peerpl.evaluation.controllers import Controller
from peerpl.evaluation.players import Player
from peerpl.evaluation.rollouts import Simulators, corrupted
from peerpl.evaluation.running import Rollout, Rules
from peerpl.policies.actor import outputs_of
from peerpl.policies.memory import blank_memory, chunks_of

_LANE = np.zeros(1, np.int64)


def takes_over(supervisor: Player) -> bool:
    """Whether it chooses when to act. Any other supervisor labels every step, and never acts."""
    return isinstance(supervisor.actor, Controller) and supervisor.actor.sees_proposals


class Party(NamedTuple):
    player: Player
    greedy: bool


class _Acting:
    """One of the two, for the length of an episode."""

    def __init__(self, party: Party, rollout: Rollout, rng: Generator) -> None:
        self._actor, self._greedy, self._env = party.player.actor, party.greedy, party.player.env
        self._rollout, self._rng = rollout, rng
        if isinstance(self._actor, Controller):
            self._actor.reset()
        else:
            self._memory = blank_memory(self._actor, 1)

    def action(self, *, replan: bool) -> Array:
        """A chunk is of no use once another's action has been taken, so then it must `replan`."""
        actor, simulator = self._actor, self._rollout.simulator
        if isinstance(actor, Controller):
            return actor.act(simulator.as_given, simulator.mask)
        head, memory = actor.head, self._memory
        # As many as without a supervisor, so that one who only watches leaves the episode as it was.
        draws = self._rng.random((2, head.chunk * head.dimensions))[:1]
        if (masks := stacked([simulator.mask])) is not None:
            masks = fitted_to(masks, self._env.action_space, head.space)
        if memory.see(_LANE, self._rollout.observation[None], masked=replan or masks is not None).size:
            outputs = outputs_of(actor.network, memory.observations, actor.network.device)
            chunks = chunks_of(actor, head.restricted(outputs, masks), None if self._greedy else draws)
            memory.queue(_LANE, chunks)
        return np.asarray(memory.take(_LANE)[0]).reshape(self._env.action_space.shape)


def _supervised(rollout: Rollout, policy: Party, supervisor: Party, rules: Rules) -> Episode:
    own_rng, noise_rng = rollout.rng.spawn(2)
    driver, teacher = _Acting(policy, rollout, rollout.rng), _Acting(supervisor, rollout, own_rng)
    simulator, watcher, may_act = rollout.simulator, supervisor.player.actor, takes_over(supervisor.player)
    executed, marks = list[Array](), list[bool]()
    while not rollout.ending:
        proposed = driver.action(replan=any(marks[-1:]))
        if isinstance(watcher, Controller) and may_act:
            said = watcher.correct(simulator.as_given, simulator.mask, proposed)
        else:
            said = teacher.action(replan=True)
        clean = label = proposed if said is None else said
        if said is not None and rules.noise:
            draws, masks = noise_rng.random((1, said.size)), stacked([simulator.mask])
            label = corrupted(supervisor.player.coding, said[None], masks, rules.noise, draws)[0]
        rollout.actions.append((clean.tolist(), label.tolist()))
        rollout.masks.append(simulator.mask)
        marks.append(may_act and said is not None)
        executed.append((label if rules.execute_noise else clean) if may_act else proposed)
        simulator.send(executed[-1].tolist())
        rollout.observe()
    episode = rollout.episode()
    received = np.array(executed, episode.actions.dtype).reshape(episode.actions.shape)
    return replace(
        episode,
        executed_actions=None if np.array_equal(received, episode.actions) else received,
        interventions=np.array(marks) if may_act else None,
        success=rollout.succeeded,
    )


def play_supervised(
    simulators: Simulators, policy: Party, supervisor: Party, seed: int, indices: Sequence[int], rules: Rules
) -> Iterator[tuple[int, Episode]]:
    """One episode at a time, as a supervisor may keep state, or be a person."""
    for index in indices:
        rollout = Rollout(0, index, seed, simulators.env, simulators[0], rules)
        yield index, _supervised(rollout, policy, supervisor, rules)
