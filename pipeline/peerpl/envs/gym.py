"""Environments from Gymnasium's registry."""

import math
import os
import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from pydantic import ValidationError

from peerpl.compat import restore_numpy_float_alias
from peerpl.config.base import explain
from peerpl.envs.simulator import Transition
from peerpl.envs.spaces import Array, fault_in
from peerpl.envs.spec import Bound, EnvSpec
from peerpl.errors import PeerPLError


def _failure(env_id: str, doing: str, error: Exception) -> PeerPLError:
    return PeerPLError(f"{env_id} failed to {doing}: {type(error).__name__}: {error}")


def _make(env_id: str, kwargs: Mapping[str, Any]) -> gymnasium.Env[Any, Any]:
    restore_numpy_float_alias()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*is out of date")
            # Given a string, `make` would import the module in a `module:id` that a file supplied.
            return gymnasium.make(gymnasium.registry[env_id], **{"disable_env_checker": True, **kwargs})
    except Exception as error:
        raise _failure(env_id, "start", error) from error


def _bound(values: Array) -> Bound:
    flat = values.ravel()
    listed = flat[:1] if (flat == flat[0]).all() else flat
    finite = tuple(value if math.isfinite(value) else None for value in map(float, listed))
    return finite[0] if len(finite) == 1 else finite


def _describe(space: gymnasium.Space[Any]) -> dict[str, Any] | None:
    if isinstance(space, gymnasium.spaces.Discrete):
        return {"type": "discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, gymnasium.spaces.Box):
        bounds = {"low": _bound(space.low), "high": _bound(space.high)}
        return {"type": "box", "shape": space.shape, "dtype": str(space.dtype), **bounds}
    return None


def gym_spec(env_id: str, kwargs: Mapping[str, Any]) -> EnvSpec:
    """Describe a registered environment by starting it once."""
    with _make(env_id, kwargs) as env:
        observations, actions = _describe(env.observation_space), _describe(env.action_space)
        if actions is None or actions["type"] != "discrete":
            raise PeerPLError(
                f"{env_id} has {type(env.action_space).__name__} actions; PeerPL needs Discrete"
            )
        if observations is None:
            kind = type(env.observation_space).__name__
            raise PeerPLError(f"{env_id} has {kind} observations; PeerPL needs Box or Discrete")
    try:
        return EnvSpec.model_validate(
            {"id": env_id, "kwargs": kwargs, "observation_space": observations, "action_space": actions}
        )
    except ValidationError as error:
        raise PeerPLError(f"{env_id} cannot be used: {explain(error, EnvSpec)}") from None


class GymSimulator:
    """A Gymnasium environment whose output is checked against its own spaces."""

    def __init__(self, spec: EnvSpec, *, render: bool = False) -> None:
        if render:
            os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
            os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        self._spec = spec
        self._env = _make(spec.id, {**spec.kwargs, "render_mode": "rgb_array"} if render else spec.kwargs)
        self._action = 0
        self.step_limit = self._env.spec.max_episode_steps if self._env.spec else None
        self.frames_per_second = float(self._env.metadata.get("render_fps") or 30)

    def reset(self, seed: int | None) -> Array:
        try:
            observation, _ = self._env.reset(seed=seed)
        except Exception as error:
            raise _failure(self._spec.id, "reset", error) from error
        return self._checked(observation)

    def send(self, action: int) -> None:
        self._action = action + self._spec.action_space.start

    def receive(self) -> Transition:
        try:
            observation, reward, terminated, truncated, _ = self._env.step(self._action)
            reward = float(reward)
        except Exception as error:
            raise _failure(self._spec.id, "step", error) from error
        if not math.isfinite(reward):
            raise PeerPLError(f"{self._spec.id} returned a reward that is NaN or infinite")
        return Transition(self._checked(observation), reward, bool(terminated), bool(truncated))

    def render(self) -> Array:
        try:
            frame = np.array(self._env.render())
        except Exception as error:
            raise _failure(self._spec.id, "render", error) from error
        if frame.ndim != 3 or frame.shape[2] < 3:
            raise PeerPLError(f"{self._spec.id} does not render RGB frames, so it cannot be filmed")
        return frame[..., :3].astype(np.uint8)

    def transition_table(self) -> Any:
        return getattr(self._env.unwrapped, "P", None)

    def close(self) -> None:
        self._env.close()

    def _checked(self, observation: Any) -> Array:
        space = self._spec.observation_space
        try:
            # A copy, since some environments write each observation into the same array.
            array = np.array(observation, dtype=space.dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise _failure(self._spec.id, f"give an observation in {space}", error) from error
        fault = f"the shape {array.shape}, not {space.shape}" if array.shape != space.shape else None
        if fault := fault or fault_in(array, space):
            raise PeerPLError(f"{self._spec.id} returned an observation with {fault}")
        return array
