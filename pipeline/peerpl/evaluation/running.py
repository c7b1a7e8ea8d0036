"""One episode while it is played, and the rules that it is played by."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from peerpl.demos.episode import Ending, Episode
from peerpl.demos.tasks import task_in
from peerpl.envs.masks import stacked
from peerpl.envs.simulator import DEFAULT_STEP_CAP, Simulator
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.seeds import Stream, draw_seed, generator


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How episodes are played.

    Attributes:
        lanes: the most that one actor plays at once.
        noise: a confusion matrix for each dimension of the chosen action. It always reaches the label.
        execute_noise: whether the noisy action is also the one executed.
        measure: whether to note the policy's certainty, and what each episode saw.
        info_keys: the numbers to take from each step's info.
        traced: of how many episodes to note observations, and of how many steps. If of any, all actions are.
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
    info_keys: Sequence[str] = ()
    traced: tuple[int, int] = (0, 0)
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
        self.masks: list[Array | None] = []  # under which they were chosen
        self.notes_actions = rules.keep or bool(rules.traced[0])
        self.seen: list[Array] = []
        self.figures: dict[str, list[float]] = {}  # by the keys of info that have occurred
        self.seed = draw_seed(self.rng)
        self.observation = simulator.reset(self.seed)
        self.task = task_in(self.observation, env)
        self._note()
        self.start = self.digest.digest()

    def _note(self) -> None:
        stored = (self.observation[-1] if self._env.frame_stack else self.observation).tobytes()
        self.digest.update(stored)
        if self._rules.keep:
            self._stored += stored
        if self.index < self._rules.traced[0] and len(self.seen) < self._rules.traced[1]:
            self.seen.append(self.observation.copy())

    def _take(self, key: str) -> None:
        value = np.asarray(given := self.simulator.info[key], object).ravel()
        if len(value) != 1 or not isinstance(value[0], Real | np.bool_) or not math.isfinite(value[0]):
            raise PeerPLError(
                f"--measure takes numbers, and '{key}' in {self._env.name}'s info is {given!r:.40}"
            )
        self.figures.setdefault(key, []).append(float(value[0]))

    def observe(self) -> None:
        self.observation, reward, terminated, truncated = self.simulator.receive()
        if self._notes_observations:
            self._note()
        self.rewards.append(reward)
        for key in self._rules.info_keys:
            if self.simulator.info.get(key) is not None:
                self._take(key)
        if (succeeded := self.simulator.succeeded) is not None:
            self.succeeded = self.succeeded or succeeded
        if terminated:
            self.ending = "terminated"
        elif truncated or len(self.rewards) >= self._cap:
            self.ending = "truncated"

    def episode(self) -> Episode:
        env = self._env
        clean, labels = (
            np.array(column, env.action_space.dtype).reshape(-1, *env.action_space.shape)
            for column in zip(*self.actions, strict=True)
        )
        return Episode(
            stored=np.frombuffer(self._stored, env.observation_space.dtype).reshape(-1, *env.stored_shape),
            actions=labels,
            clean_actions=clean if self._rules.noise else None,
            action_masks=stacked(self.masks),
            rewards=np.array(self.rewards),
            ending=self.ending,
            task=self.task,
            frame_stack=env.frame_stack,
        )
