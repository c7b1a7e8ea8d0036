"""The actor-critic in a simulator, with half of each batch from a log (after RLPD; Ball et al., 2023).

It first learns from the log alone, pulled hard towards the policy that it starts from. So that policy may
have any head. The pull then fades as it plays. Without a log, the run's first steps take the log's place.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from peerpl.config.rl import RLConfig
from peerpl.envs.gym import GymSimulator, masks_of
from peerpl.envs.masks import fitted_to, mask_size
from peerpl.envs.simulator import DEFAULT_STEP_CAP
from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.objectives.sampling import sample
from peerpl.offline.learners.actor_critic import ActorCritic, reward_scale
from peerpl.offline.snapshot import State
from peerpl.online.rl.best_so_far import BestSoFar
from peerpl.online.rl.learner import Learner
from peerpl.online.rl.memory import Memory, Rows
from peerpl.online.rl.problem import Problem
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import Checkpoint
from peerpl.policies.header import MAX_RANGES, Architecture, Mode, Standardisation, architecture_for
from peerpl.policies.memory import act, blank_memory
from peerpl.policies.networks import Network, new_network
from peerpl.policies.stacked import Population
from peerpl.runtime.compute import Compute
from peerpl.runtime.seeds import Stream, draw_seed, generator

_BLOCK, _CHECKPOINTS = 100, 10
_STEPS_PER_LESSON, _STEPS_PER_OPENING = (
    8,
    15,
)  # of the run, for each update on the log, and for each in its place
_ALPHAS = 2.0, 0.03, 0.002  # at the first update, at the first with play, and at the last
_SPREAD, _NOISE, _EPSILON = (
    0.3,
    0.25,
    0.05,
)  # an action's scale as a share of its range, and noise in that scale


def _architecture(problem: Problem, config: RLConfig) -> Architecture:
    env, space = problem.env, problem.env.action_space
    own: dict[str, Any] = {"activation": "silu", "standardisation": problem.standardisation}
    if not isinstance(space, DiscreteSpace):
        low, high = np.reshape(space.limits(), (2, -1)).astype(float)
        is_bounded = high - low < np.finfo(np.float32).max
        low, high = np.where(is_bounded, low, -1), np.where(is_bounded, high, 1)
        scale = Standardisation.of((low + high) / 2, _SPREAD * (high - low), space.dtype, constant=1e-9)
        own |= {"head": "point", "action_scale": scale}
    return architecture_for(env, config.hidden, **own)


class Practice(Learner):
    mode: Mode = "greedy"

    def __init__(self, problem: Problem, members: Sequence[RLConfig], compute: Compute) -> None:
        super().__init__(problem, members, compute)
        config, init = self.config, problem.init
        network = new_network(problem.env, _architecture(problem, config), config.seed).to(compute.device)
        network.set_view(init.network.view_mask if init else None)
        self._actor, self._head, self._device = Population([network]), network.head, compute.device
        self._start = init and Actor.of(Checkpoint(init.header, init.network))
        self._opening = 0 if problem.transitions else -(-self.total_steps // _STEPS_PER_OPENING)
        self._lessons = self.total_steps // _STEPS_PER_LESSON if init or problem.transitions else 0
        self._updates, self._best = 0, BestSoFar(network, problem.env, config.seed)
        self._core = ActorCritic(self._actor, config.hidden, lambda _: config.lr, config.seed)
        self._memory, self._simulator = Memory(self._log(), self.total_steps), GymSimulator(problem.env)

    def _log(self) -> Rows:
        env, demos = self.problem.env, self.problem.transitions
        if demos is None:
            seen = np.zeros((0, *env.observation_space.shape), env.observation_space.dtype)
            actions, masks = (
                np.zeros((0, self._head.dimensions), np.float32),
                np.ones((0, mask_size(env.action_space)), bool),
            )
            numbers, flags = np.zeros(0, np.float32), np.zeros(0, bool)
            return Rows(seen, seen, actions, actions, numbers, masks, masks, numbers, flags, flags)
        first = getattr(env.action_space, "start", 0)
        return Rows(
            demos.observations,
            demos.next_observations,
            taken=self._head.targets(demos.actions + first).astype(np.float32),
            targets=self._head.targets(demos.labels + first).astype(np.float32),
            weights=np.ones(len(demos.rewards), np.float32),
            masks=demos.masks,
            next_masks=demos.next_masks,
            rewards=self.demonstrated_rewards()[0].astype(np.float32),
            terminal=demos.terminated,
            is_last=demos.terminated | demos.truncated | (np.diff(demos.steps, append=0) != 1),
        )

    @cached_property
    def _reward_scale(self) -> float:
        return reward_scale(self._memory.rows.rewards[: self._memory.logged + self._opening])

    def state(self) -> State:
        return {**self._core.state, **self._memory.played(), **self._best.state()}

    def values(self) -> dict[str, Any]:
        return super().values() | {"updates": self._updates}

    def start(self, saved: dict[str, Any] | None) -> None:
        super().start(saved)
        if saved:
            self._updates = saved["updates"]
            self._memory.rows.is_last[self._memory.logged + self.steps - 1] = True
        self._reset()

    def _reset(self) -> None:
        self._seen = self._simulator.reset(draw_seed(generator(self.config.seed, Stream.RESTART, self.steps)))
        self._return, self._length, self._recalled = 0.0, 0, self._start and blank_memory(self._start, 1)

    def _masks(self) -> Array:
        env = self.problem.env
        masks = masks_of([self._simulator], env)
        return np.ones((1, mask_size(env.action_space)), bool) if masks is None else masks

    @torch.no_grad()
    def _choose(self, masks: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The action that it means, and the one that it takes to explore, both as the head's targets."""
        head, start, is_opening = self._head, self._start, self.steps < self._opening
        if is_opening and start and self._recalled:
            legal = fitted_to(masks, head.space, start.head.space) if masks.size else None
            chosen = act(
                start, self._recalled, self._seen[None], rng if start.mode == "sampled" else None, legal
            )
            meant = head.targets(chosen)[0]
        else:
            outputs = self._actor(torch.tensor(self._seen, device=self._device)[None, None])[0]
            outputs = head.restricted(outputs, masks if masks.size else None).cpu().numpy()
            meant = outputs.argmax(axis=1) if masks.size else outputs[0]
        is_blind = is_opening and not start
        if masks.size:
            is_random = is_blind or rng.random() < _EPSILON
            return meant, sample(masks / masks.sum(), rng.random(1)) if is_random else meant
        noisy = meant + rng.normal(0, 1.5 if is_blind else _NOISE, meant.shape)
        return meant, noisy.clip(*head.get_buffer("scaled_limits").cpu().numpy())

    def _play(self, rng: np.random.Generator) -> None:
        head, masks = self._head, self._masks()
        meant, taken = self._choose(masks, rng)
        outputs = np.eye(head.width)[taken] if masks.size else taken[None]
        action = head.as_actions(head.mode(torch.from_numpy(outputs).to(self._device)))[0]
        self._simulator.send(action.tolist() if masks.size else action)
        after, reward, terminated, truncated = self._simulator.receive()
        ((paid,),) = self.channel(
            np.array([[reward]]), rng.random((1, 1)), self._seen[None, None], taken[None]
        )
        self._return, self._length = self._return + reward, self._length + 1
        ended = terminated or truncated or self._length >= (self._simulator.step_limit or DEFAULT_STEP_CAP)
        pulls = self.steps < self._opening and self._start is not None
        own = self._seen, after, taken, meant, pulls, masks[0], self._masks()[0], paid, terminated, ended
        self._memory.put(self.steps, Rows(*map(np.asarray, own)))
        self.steps, self._seen = self.steps + 1, after
        if ended:
            self.episodes[0].append((self.steps, self._return))
            self._reset()

    def _update(self, rng: np.random.Generator) -> None:
        marks = 0, self._lessons, self._lessons + self.total_steps - self._opening
        alpha = np.exp(np.interp(self._updates, marks, np.log(_ALPHAS)))
        batch = self._memory.batch(self.config.batch_size, self.steps, self.xi()[0], rng)
        batch["returns"] *= self._reward_scale
        batch["weights"] *= alpha / max(batch["weights"].mean(), 0.5)
        tensors = {
            name: torch.from_numpy(one[None]).to(self._device) for name, one in batch.items() if one.size
        }
        self._core.update(tensors, self._updates)
        self._updates += 1

    def advance(self) -> None:
        rng, before = generator(self.config.seed, Stream.ACTING, self.steps + self._updates), self.steps
        for _ in range(_BLOCK):
            if self.steps < self._opening:
                self._play(rng)
            elif self._updates < self._lessons:
                self._update(rng)
            elif self.steps < self.total_steps:
                self._play(rng)
                self._update(rng)
        is_due = before * _CHECKPOINTS // self.total_steps < self.steps * _CHECKPOINTS // self.total_steps
        if is_due and not self.diverged():
            self._best.offer(self._actor.member(0))

    def diverged(self) -> list[int]:
        return [] if all(one.isfinite().all() for one in self._actor.parameters()) else [0]

    @cached_property
    def _outcome(self) -> tuple[bool, dict[str, float | None]]:
        return self._best.against(self._start) if self._start else (True, {})

    def ranges(self) -> tuple[tuple[float, float], ...]:
        seen, size = self._memory.rows.observations, self.problem.env.state_size
        if not 0 < size <= MAX_RANGES:
            return ()
        seen = np.ma.masked_invalid(seen.reshape(len(seen), size))
        ends = np.stack([seen.min(axis=0).filled(0), seen.max(axis=0).filled(0)], axis=1).astype(float)
        if self.problem.init and (known := np.array(self.problem.init.header.ranges)).size:
            ends = np.c_[np.minimum(ends[:, 0], known[:, 0]), np.maximum(ends[:, 1], known[:, 1])]
        return tuple(map(tuple, ends.tolist()))

    def figures(self, member: int) -> dict[str, float | None]:
        return self._outcome[1]

    def policy(self, member: int) -> tuple[Architecture, Network]:
        network = self._best.network
        if self.problem.init and not self._outcome[0]:
            network, self.mode = self.problem.init.network, self.problem.init.header.mode
        return network.architecture, network

    def close(self) -> None:
        self._simulator.close()
