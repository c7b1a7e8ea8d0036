"""Atari games on ALE's native vector interface, which preprocesses frames in C++."""

import functools
import math
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ale_py import Action, roms
from pydantic import ValidationError

from peerpl.compat import ale_vector_interface
from peerpl.envs.simulator import Transition
from peerpl.envs.spaces import Array, BoxSpace, DiscreteSpace
from peerpl.envs.spec import ATARI_SCREEN, AtariSettings, EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.records import explain
from peerpl.runtime.seeds import draw_seed

STICKY = 0.25
_TWO_PLAYER_ONLY = {"combat", "joust", "maze_craze", "warlords"}


class AtariId(NamedTuple):
    id: str
    game: str
    repeat_action_probability: float


@functools.cache
def atari_ids() -> dict[str, AtariId]:
    """Every accepted name. Whatever the name, four frames make a step, and they are skipped only once."""
    names = {}
    for game in sorted(set(roms.get_all_rom_ids()) - _TWO_PLAYER_ONLY):
        name = game.title().replace("_", "")
        for env_id, sticky in (
            (f"{name}NoFrameskip-v4", 0.0),
            (f"{name}NoFrameskip-v0", STICKY),
            (f"ALE/{name}-v5", STICKY),
        ):
            names[env_id] = AtariId(env_id, game, sticky)
        names[name] = names[f"{name}NoFrameskip-v4"]
    return names


def atari_spec(name: str, kwargs: Mapping[str, Any]) -> EnvSpec:
    env_id, game, sticky = atari_ids()[name]
    if "game" in kwargs:
        raise PeerPLError("env_kwargs cannot change the game; name it with --env")
    try:
        settings = AtariSettings.model_validate({"game": game, "repeat_action_probability": sticky, **kwargs})
    except ValidationError as error:
        raise PeerPLError(f"env_kwargs of {env_id}: {explain(error, AtariSettings)}") from None
    return EnvSpec(
        id=env_id,
        kwargs=dict(kwargs),
        atari=settings,
        observation_space=BoxSpace(shape=settings.shape, dtype="uint8", low=0, high=255),
        action_space=DiscreteSpace(n=_action_count(game, settings.full_action_space)),
    )


@functools.cache
def _action_count(game: str, full: bool) -> int:
    return AtariGames(AtariSettings(game=game, full_action_space=full), count=1, threads=1).action_count


def games_in_flight(threads: int) -> int:
    """Games to step at once. With one more than the cores, none idles while a sleeping thread wakes."""
    return threads + 1 if threads > 1 else 1


class AtariStep(NamedTuple):
    """One row per game. Where a game ended, `observations` is already the next game's first."""

    observations: Array
    rewards: Array
    terminated: Array
    truncated: Array
    life_lost: Array
    final_observations: Array


class AtariGames:
    """Several copies of a game, with unclipped rewards and whole games as episodes.

    The action after a lost life is replaced by FIRE, which games such as Breakout wait for.
    """

    def __init__(self, settings: AtariSettings, *, count: int, threads: int, screen: bool = False) -> None:
        size = settings.screen_size
        view = {"img_height": size, "img_width": size, "stack_num": settings.frame_stack}
        if screen or settings.raw:
            view = {
                "img_height": ATARI_SCREEN[0],
                "img_width": ATARI_SCREEN[1],
                "stack_num": 1,
                "grayscale": False,
            }
        # Linux often wakes these threads on one core. Pinning cures that, if the run has them all.
        pinned = sys.platform == "linux" and 1 < threads == os.cpu_count() and threads <= count
        self._ale = ale_vector_interface()(
            rom_path=roms.get_rom_path(settings.game),
            num_envs=count,
            num_threads=threads if pinned else min(count, games_in_flight(threads)),
            thread_affinity_offset=0 if pinned else -1,
            frame_skip=settings.frameskip,
            maxpool=settings.frameskip > 1 and not settings.raw,
            noop_max=settings.noop_max,
            repeat_action_probability=settings.repeat_action_probability,
            full_action_space=settings.full_action_space,
            max_episode_steps=settings.max_num_frames_per_episode,
            reward_clipping=False,
            autoreset_mode="SameStep",
            **view,
        )
        actions = list(self._ale.get_action_set())
        self.action_count = len(actions)
        self._fire = actions.index(Action.FIRE) if Action.FIRE in actions else None
        self._shape = ATARI_SCREEN if screen else settings.shape
        self._paddle_strengths = [1.0] * count
        self._lives = np.zeros(count, dtype=np.int32)
        self._life_lost = np.zeros(count, dtype=bool)
        self.first_frames = np.zeros(count, dtype=np.int32)

    def reset(self, seeds: Sequence[int]) -> Array:
        observations, info = self._ale.reset(list(range(len(seeds))), list(seeds))
        self._lives, self.first_frames = info["lives"], info["episode_frame_number"]
        self._life_lost = np.zeros_like(self._life_lost)
        return np.reshape(observations, (-1, *self._shape))

    def send(self, actions: Array) -> None:
        if self._fire is not None:
            actions = np.where(self._life_lost, self._fire, actions)
        self._ale.send(actions.tolist(), self._paddle_strengths)

    def receive(self) -> AtariStep:
        observations, rewards, terminated, truncated, info = self._ale.recv()
        lives = info["lives"]
        # ALE's `life_loss_info` uses this rule too, but reports it with the same flag as game over.
        self._life_lost = (lives < self._lives) & (lives > 0) & ~(terminated | truncated)
        self._lives = lives
        observations = observations.reshape(-1, *self._shape)
        final = info.get("final_obs", observations).reshape(observations.shape)
        return AtariStep(observations, rewards, terminated, truncated, self._life_lost, final)


class AtariSimulator:
    """One game. The vector interface hides the screen, so filming plays a twin in colour beside it.

    With `late_starts`, every game begins after more no-ops than `settings` allow, so as no other game does.
    """

    succeeded = mask = None

    def __init__(self, settings: AtariSettings, *, render: bool = False, late_starts: bool = False) -> None:
        self._first_frame = max(settings.noop_max, 1) + 1 if late_starts else 0
        if late_starts:
            settings = settings.model_copy(
                update={"noop_max": settings.noop_max + max(settings.noop_max, 30)}
            )
        views = (False, True) if render else (False,)
        self._games = [AtariGames(settings, count=1, threads=1, screen=screen) for screen in views]
        self._latest: list[Array] = []
        self.info: dict[str, float] = {}
        self.step_limit = math.ceil(settings.max_num_frames_per_episode / settings.frameskip)
        self.frames_per_second = 60 / settings.frameskip

    @property
    def as_given(self) -> Array:
        return self._latest[0]

    def reset(self, seed: int) -> Array:
        others = np.random.default_rng(seed)
        while True:  # ALE draws the no-ops itself
            self._latest = [game.reset([seed])[0] for game in self._games]
            if self._games[0].first_frames[0] >= self._first_frame:
                return self._latest[0]
            seed = draw_seed(others)

    def send(self, action: int) -> None:
        for game in self._games:
            game.send(np.array([action]))

    def receive(self) -> Transition:
        steps = [game.receive() for game in self._games]
        terminated, truncated = bool(steps[0].terminated[0]), bool(steps[0].truncated[0])
        self._latest = [
            (s.final_observations if terminated or truncated else s.observations)[0] for s in steps
        ]
        return Transition(self._latest[0], float(steps[0].rewards[0]), terminated, truncated)

    def render(self) -> Array:
        return self._latest[1]

    def close(self) -> None:
        self._games.clear()
