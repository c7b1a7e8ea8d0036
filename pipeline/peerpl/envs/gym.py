"""Environments from Gymnasium's registry."""

import importlib
import math
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, redirect_stdout, suppress
from importlib.util import find_spec
from typing import Any

import gymnasium
import numpy as np
from pydantic import TypeAdapter, ValidationError

from peerpl.compat import restore_numpy_float_alias
from peerpl.envs.gym_spaces import describe_actions, describe_observations
from peerpl.envs.masks import MASK_KEY, are_dead_ends, as_masks, mask_size, stacked
from peerpl.envs.seeing import FieldReader
from peerpl.envs.simulator import Transition
from peerpl.envs.spaces import Array, BoxSpace, DictSpace, ObservationSpace
from peerpl.envs.spec import EnvSpec, Wrapper
from peerpl.envs.wrappers import wrapped
from peerpl.errors import USER_FAULTS, NotInstalledError, PeerPLError, fault_of
from peerpl.runtime.env_kwargs import scrubbed, with_secrets
from peerpl.runtime.records import explain


def _failure(env_id: str, kwargs: Mapping[str, Any], doing: str, error: BaseException) -> PeerPLError:
    lacks_package = isinstance(error, ImportError | gymnasium.error.DependencyNotInstalled)
    kind = NotInstalledError if lacks_package else PeerPLError
    fault = fault_of(error).partition(" was raised from the environment creator")[0]  # and all its arguments
    registered = getattr(gymnasium.registry.get(env_id), "kwargs", {})
    return kind(f"{env_id} failed to {doing}: {scrubbed(fault, {**registered, **kwargs})}")


def _close(env: gymnasium.Env[Any, Any], env_id: str) -> None:
    try:
        env.close()
    except USER_FAULTS as error:
        raise _failure(env_id, env.spec.kwargs if env.spec else {}, "close", error) from error


def register_extra(env_id: str) -> None:
    """PushT is one of PeerPL's extras, so it needs no --import."""
    if env_id.startswith("gym_pusht/") and find_spec("gym_pusht"):
        with redirect_stdout(sys.stderr):  # pygame greets
            importlib.import_module("gym_pusht")


def make_env(
    env_id: str, kwargs: Mapping[str, Any], wrappers: Sequence[Wrapper] = ()
) -> gymnasium.Env[Any, Any]:
    restore_numpy_float_alias()
    register_extra(env_id)
    kwargs = with_secrets(kwargs, env_id)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*is out of date")
            # Given a string, `make` would import the module in a `module:id` that a file supplied.
            env = gymnasium.make(gymnasium.registry[env_id], **{"disable_env_checker": True, **kwargs})
    except USER_FAULTS as error:
        raise _failure(env_id, kwargs, "start", error) from error
    try:
        return wrapped(env, wrappers) if wrappers else env
    except USER_FAULTS as error:
        _close(env, env_id)
        if isinstance(error, PeerPLError):
            raise
        raise _failure(env_id, kwargs, "take its wrappers", error) from error


def gym_spec(env_id: str, kwargs: Mapping[str, Any], wrappers: Sequence[Wrapper] = ()) -> EnvSpec:
    """Describe a registered environment by starting it once."""
    with ExitStack() as stack:
        env = make_env(env_id, kwargs, wrappers)
        stack.callback(_close, env, env_id)
        observations = describe_observations(env.observation_space)
        actions = describe_actions(env.action_space)
        if actions is None:
            raise PeerPLError(
                f"{env_id} has {type(env.action_space).__name__} actions; "
                "PeerPL needs Discrete, Box, or a vector that is MultiDiscrete or MultiBinary"
            )
        if observations is None:
            raise PeerPLError(
                f"{env_id} has {type(env.observation_space).__name__} observations; "
                "PeerPL needs an array, a Discrete, or a Dict of those"
            )
    try:
        return EnvSpec.model_validate(
            {
                "id": env_id,
                "kwargs": kwargs,
                "wrappers": wrappers,
                "observation_space": observations,
                "action_space": actions,
            }
        )
    except ValidationError as error:
        raise PeerPLError(f"{env_id} cannot be used: {explain(error, EnvSpec)}") from None


def _offered(env: gymnasium.Env[Any, Any]) -> ObservationSpace:
    described = describe_observations(env.observation_space)
    return TypeAdapter[ObservationSpace](ObservationSpace).validate_python(described)


def _attribute(env: gymnasium.Env[Any, Any], name: str) -> Any:
    """Of the outermost wrapper that has it."""
    try:
        return env.get_wrapper_attr(name)
    except AttributeError:
        return None


class GymSimulator:
    """A Gymnasium environment whose output is checked against its own spaces."""

    def __init__(self, spec: EnvSpec, *, render: bool = False) -> None:
        if render:
            os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
            os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        self._spec = spec
        kwargs = {**spec.kwargs, "render_mode": "rgb_array"} if render else spec.kwargs
        self._env = make_env(spec.name, kwargs, spec.wrappers)
        self._reader = FieldReader(spec, _offered(self._env)) if spec.fields else None
        self._action: Any = None
        self.succeeded: bool | None = None
        self.as_given: Any = None
        self.info: Mapping[str, Any] = {}
        self.mask: Array | None = None
        self._has_choices = bool(mask_size(spec.action_space))
        self._action_masks = _attribute(self._env, "action_masks")
        shape = spec.observation_space.shape
        self._short_vector = shape if len(shape) == 1 and shape[0] <= 64 else None
        self._limits = spec.action_space.limits() if isinstance(spec.action_space, BoxSpace) else None
        self.step_limit = self._env.spec.max_episode_steps if self._env.spec else None
        self.frames_per_second = float(self._env.metadata.get("render_fps") or 30)

    def _failure(self, doing: str, error: BaseException) -> PeerPLError:
        return _failure(self._spec.name, with_secrets(self._spec.kwargs, self._spec.name), doing, error)

    def reset(self, seed: int | None) -> Array:
        try:
            observation, info = self._env.reset(seed=seed)
        except USER_FAULTS as error:
            raise self._failure("reset", error) from error
        info = info if isinstance(info, Mapping) else {}
        if self._has_choices:
            self._take_mask(observation, info, ended=False)
        return self._checked(observation, info, is_first=True)

    def send(self, action: Any) -> None:
        space = self._spec.action_space
        if self._limits:
            clipped = np.minimum(np.maximum(action, self._limits[0]), self._limits[1])
            self._action = clipped.astype(space.dtype).reshape(space.shape)
        else:
            self._action = np.array(action, space.dtype) if space.shape else action

    def receive(self) -> Transition:
        try:
            observation, reward, terminated, truncated, info = self._env.step(self._action)
            self.info = info if isinstance(info, Mapping) else {}
            flag = self.info.get("is_success", self.info.get("success"))
            self.succeeded = None if flag is None else bool(flag)
            reward = float(reward)
        except USER_FAULTS as error:
            raise self._failure("step", error) from error
        if not math.isfinite(reward):
            raise PeerPLError(f"{self._spec.name} returned a reward that is NaN or infinite")
        if self._has_choices:
            self._take_mask(observation, self.info, ended=terminated or truncated)
        return Transition(self._checked(observation, self.info), reward, bool(terminated), bool(truncated))

    def _take_mask(self, observation: Any, info: Mapping[str, Any], *, ended: bool) -> None:
        name, space, given = self._spec.name, self._spec.action_space, info.get(MASK_KEY)
        if callable(self._action_masks):
            try:
                given = self._action_masks()
            except USER_FAULTS as error:
                if not ended:  # after which there may be no state to ask about
                    raise self._failure("give its action_masks()", error) from error
        elif given is None and isinstance(observation, dict):
            given = observation.get(MASK_KEY)
        self.mask = None if given is None else as_masks(given, space, f"{name}'s action mask").ravel()
        if self.mask is not None and (self.mask.size != mask_size(space) or are_dead_ends(self.mask, space)):
            if not ended:
                raise PeerPLError(f"{name}'s action mask allows no action of {space}: {given!r:.60}")
            self.mask = None

    def render(self) -> Array:
        try:
            frame = np.array(self._env.render())
        except USER_FAULTS as error:
            raise self._failure("render", error) from error
        if frame.ndim != 3 or frame.shape[2] < 3:
            raise PeerPLError(f"{self._spec.name} does not render RGB frames, so it cannot be filmed")
        return frame[..., :3].astype(np.uint8)

    def unwrapped(self, name: str) -> Any:
        """An attribute of the bare environment. None under wrappers, which that knows nothing of."""
        return None if self._spec.wrappers else getattr(self._env.unwrapped, name, None)

    def close(self) -> None:
        _close(self._env, self._spec.name)

    def _checked(self, observation: Any, info: Mapping[str, Any], *, is_first: bool = False) -> Array:
        space, self.as_given = self._spec.observation_space, observation
        try:
            if self._reader:
                observation = self._reader.row(observation, info, is_first=is_first)
            elif isinstance(space, DictSpace):
                observation = space.join(observation)
            # A copy, since some environments write each observation into the same array.
            array = np.array(observation, dtype=space.dtype)
        except (TypeError, ValueError, OverflowError, PeerPLError) as error:
            raise self._failure(f"give an observation in {space}", error) from error
        if (
            array.shape == self._short_vector and abs(sum(array.tolist())) < 1e38
        ):  # a quarter of the time of fault_in
            return array
        fault = f"the shape {array.shape}, not {space.shape}" if array.shape != space.shape else None
        if fault := fault or self._spec.fault_in(array[None]):
            raise PeerPLError(f"{self._spec.name} returned an observation with {fault}")
        return array


def with_masks_known(spec: EnvSpec, *, may_act: bool = True) -> EnvSpec:
    """Start the environment to see whether it gives masks. Some give their first only after a step."""
    masked = False
    if mask_size(spec.action_space) and not spec.atari:
        # Whatever goes wrong is reported where the environment is really played.
        with suppress(PeerPLError), closing(GymSimulator(spec)) as simulator:
            simulator.reset(None)
            if may_act and simulator.mask is None:
                simulator.send(spec.action_space.limits()[0].tolist())
                simulator.receive()
            masked = simulator.mask is not None
    return spec.model_copy(update={"masked": masked})


def masks_of(simulators: Sequence[GymSimulator], spec: EnvSpec) -> Array | None:
    """For learners, whose memories have room for masks only if `with_masks_known` found some."""
    masks = stacked([simulator.mask for simulator in simulators])
    if masks is None and spec.masked:
        return np.ones((len(simulators), mask_size(spec.action_space)), bool)
    if masks is not None and not spec.masked:
        raise PeerPLError(f"{spec.name} gave an action mask only late; to learn in it, give one at reset too")
    return masks
