"""The EnvSpec of imported data: the environment's if it is installed, else what is declared or seen."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from pydantic import TypeAdapter

from peerpl.envs.atari import atari_ids
from peerpl.envs.gym import with_masks_known
from peerpl.envs.registry import resolve
from peerpl.envs.spaces import ActionSpace, BoxSpace, DictSpace, ObservationSpace
from peerpl.envs.spec import ATARI_SCREEN, EnvSpec
from peerpl.envs.wrappers import UnknownWrapperError, unknown_among
from peerpl.errors import PeerPLError, UnplayableError
from peerpl.importers.checks.bounds import check_observations, fits
from peerpl.importers.draft import Draft
from peerpl.importers.infer.survey import Survey
from peerpl.importers.source import Source
from peerpl.runtime.env_kwargs import EnvKwargs
from peerpl_serve.cameras import SMALLEST_IMAGE

_VERSION = re.compile(r"-v\d+$")


class _AnotherTaskError(PeerPLError):
    """The environment starts, but it is not the task that the data shows."""


def _atari_view(survey: Survey) -> dict[str, Any] | None:
    """The settings under which our Atari gives observations like these, if there are any."""
    extent = survey.observations.get("")
    if extent is None or extent.dtype.kind not in "iu" or len(shape := extent.shape) not in (2, 3):
        return None
    if sorted(shape) == sorted(ATARI_SCREEN):
        return {"raw": True}
    stack, height, width = sorted(shape) if len(shape) == 3 else (1, *shape)
    if height != width or not SMALLEST_IMAGE <= height <= 160 or stack > 16:
        return None
    view = {"frame_stack": stack, "screen_size": height}
    return {} if (stack, height) == (4, 84) else view


def _recorded_in(name: str, source: Source) -> str | None:
    """The id to use if the user's `name` means the source's own environment, as Pendulum does Pendulum-v1."""
    if name in atari_ids() and source.env in atari_ids():
        return name if atari_ids()[name].game == atari_ids()[source.env].game else None
    if source.env is None or name not in (source.env, _VERSION.sub("", source.env)):
        return None
    versions = [one for one in gymnasium.registry if _VERSION.sub("", one) == name]
    return name if versions and source.env not in versions else source.env


def _task(source: Source, draft: Draft) -> Source:
    """The source, with the environment and the arguments that the user's settings leave it."""
    config = draft.config
    task = replace(source)
    if config.env and (same := _recorded_in(config.env, source)):
        task.env = same
    elif config.env:
        task = replace(task, env=config.env, env_kwargs={}, wrappers=(), unplayable=None, registration=None)
    if task.env is None:
        if config.env_kwargs:
            raise PeerPLError("--env-kwargs needs --env")
        return replace(task, env_kwargs={}, unplayable=None)
    kwargs = {**task.env_kwargs, **config.env_kwargs}
    task.env_kwargs = {name: value for name, value in kwargs.items() if _can_be_stored(value)}
    if lost := [name for name in kwargs if name not in task.env_kwargs]:
        task.unplayable = f"its argument {lost[0]} is infinite, NaN or nested too deeply to be stored"
    return task


def _can_be_stored(value: object) -> bool:
    try:
        json.dumps(TypeAdapter(EnvKwargs).validate_python({"": value}), allow_nan=False)
    except ValueError:
        return False
    return True


def _started(task: Source, name: str, survey: Survey) -> EnvSpec:
    if name not in atari_ids():
        return resolve(name, task.env_kwargs, task.wrappers)
    if (view := _atari_view(survey)) is None:
        raise _AnotherTaskError("PeerPL's Atari cannot give observations like its own")
    env = resolve(name, {**view, **task.env_kwargs})
    return env.model_copy(update={"whole_stacks": bool(env.frame_stack) and not survey.stacks_slide})


def _check_action_bounds(env: EnvSpec, task: Source) -> None:
    """Other bounds mean other units, which the values alone would not show."""
    declared, actual = task.action_space, env.action_space
    if task.inferred or not isinstance(declared, BoxSpace) or not isinstance(actual, BoxSpace):
        return
    ours, theirs = np.array(declared.limits()), np.array(actual.limits())
    # Whether ClipAction leaves bounds depends on Gymnasium's version.
    if ours.shape == theirs.shape and np.isfinite([ours, theirs]).all() and not np.allclose(ours, theirs):
        raise _AnotherTaskError(f"it declares other bounds for its actions than those of {env.name}")


def _narrowed(space: DictSpace, name: str, survey: Survey, mismatch: type[PeerPLError]) -> DictSpace:
    """The parts that the data has, with its cameras at the size at which they are stored."""
    offered, keys = {part.key: part for part in space.parts}, [*survey.vectors, *survey.cameras]
    cameras = {camera.key: camera for camera in space.cameras}
    if missing := [key for key in keys if key not in offered or (key in cameras) != (key in survey.cameras)]:
        raise mismatch(f"its observations have the key '{missing[0]}', and {name} has {space}")
    for key, ours in survey.cameras.items():
        theirs, (height, width, channels) = offered[key], ours.shape
        if cameras[key].shape == ours.resized_from:
            shape = (
                (channels, height, width) if cameras[key].channels_first else ours.shape[: len(theirs.shape)]
            )
            offered[key] = ours.model_copy(update={"shape": shape, "resized_from": theirs.shape})
        elif cameras[key].shape != ours.shape:
            raise mismatch(f"its '{key}' has frames of {ours.shape}, and {name} has {space}; see --resize")
    return DictSpace(parts=tuple(offered[key] for key in keys))


def _installed(task: Source, name: str, survey: Survey, draft: Draft) -> EnvSpec:
    """Data that does not fit is the user's mistake if they named the environment, and is refused."""
    env, is_users = _started(task, name, survey), bool(draft.config.env)
    space, mismatch = env.observation_space, PeerPLError if is_users else _AnotherTaskError
    if "" not in survey.observations and isinstance(space, DictSpace):
        env = env.model_copy(update={"observation_space": _narrowed(space, name, survey, mismatch)})
    elif survey.cameras or env.cameras:
        raise mismatch(f"it has {'cameras' if survey.cameras else 'no cameras'}, and {name} observes {space}")
    if not is_users and not fits(env, survey):
        raise _AnotherTaskError(f"its observations are not those of {name}, {env.observation_space}")
    declared, actual = task.action_space, env.action_space
    if declared is None or task.inferred or declared.type == actual.type == "box":
        is_alike = math.prod(survey.actions.shape) == math.prod(actual.shape)
    else:
        is_alike = np.array_equal(declared.limits(), actual.limits()) and declared.type == actual.type
    if not is_users and not is_alike:
        raise _AnotherTaskError(f"its actions are not those of {name}, {actual}")
    _check_action_bounds(env, task)
    return env


def _playable(task: Source, survey: Survey, draft: Draft) -> EnvSpec | None:
    """The environment, if it starts and is the data's. Where it never will be, `task` is told why."""
    if task.env and not task.unplayable:
        try:
            return _installed(task, task.env, survey, draft)
        except (_AnotherTaskError, UnknownWrapperError) as error:
            task.unplayable = str(error)
        except PeerPLError as error:
            if not isinstance(error, UnplayableError) and (draft.config.env or draft.config.env_kwargs):
                raise
            task.unplayable = unknown_among(task.wrappers)
            if not task.unplayable:
                draft.warn(f"training will work, but rollouts will need the environment: {error}")
    if task.unplayable:
        draft.warn(f"training will work, but rollouts in {task.env} will be refused: {task.unplayable}")
    return None


def choose_environment(
    source: Source,
    survey: Survey,
    own_observations: Callable[[], ObservationSpace],
    own_actions: Callable[[], ActionSpace],
    draft: Draft,
) -> EnvSpec:
    """The schema's own spaces are asked for only where neither an environment nor the file declares any."""
    task, action_type = _task(source, draft), draft.config.action_type
    if env := _playable(task, survey, draft):
        if action_type not in (
            "auto",
            "continuous" if isinstance(env.action_space, BoxSpace) else "discrete",
        ):
            raise PeerPLError(f"--action-type is {action_type}, but {env.name} has {env.action_space}")
        draft.decide(f"spaces: those of {env.name}")
        check_observations(env, survey, draft)
        env = env if survey.mask_size else with_masks_known(env, may_act=False)
    else:
        declared = task.action_space if action_type == "auto" else None
        draft.decide(f"spaces: {'as the file declares them' if declared else 'from the schema'}")
        is_resized = draft.config.resize or any(part.resized_from for part in survey.cameras.values())
        env = EnvSpec(
            id=task.env,
            kwargs=task.env_kwargs,
            wrappers=task.wrappers,
            unplayable=task.unplayable,
            observation_space=(None if is_resized else task.observation_space) or own_observations(),
            action_space=declared or own_actions(),
            inferred=declared is None or task.inferred,
        )
    is_as_declared = (env.observation_space, env.action_space) == (task.observation_space, task.action_space)
    registration = task.registration if is_as_declared else None
    return env.model_copy(
        update={"registration": registration, "teleoperated": task.teleoperated, "fps": task.fps}
    )
