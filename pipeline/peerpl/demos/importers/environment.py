"""The EnvSpec of imported data: the environment's if it is installed, else what is declared or seen."""

from typing import Any

from peerpl.demos.importers.inference import actions_seen, observations_seen
from peerpl.demos.importers.source import Context, Source
from peerpl.demos.importers.survey import Survey
from peerpl.demos.importers.witness import check_bounds, fits
from peerpl.envs.atari import atari_ids
from peerpl.envs.registry import resolve
from peerpl.envs.spaces import (
    SMALLEST_IMAGE,
    BoxSpace,
    DictSpace,
)
from peerpl.envs.spec import ATARI_SCREEN, EnvSpec
from peerpl.errors import NotInstalledError, PeerPLError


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


def _installed(name: str, kwargs: dict[str, Any], survey: Survey, context: Context) -> EnvSpec | None:
    if name in atari_ids():
        if (view := _atari_view(survey)) is None:
            context.warn(
                f"PeerPL cannot play {name} with observations like these, so only training will work"
            )
            return None
        env = resolve(name, {**view, **kwargs})
        return env.model_copy(update={"whole_stacks": bool(env.frame_stack) and not survey.stacks_slide})
    try:
        env = resolve(name, kwargs)
    except NotInstalledError as error:
        context.warn(f"training will work, but rollouts will need the environment: {error}")
        return None
    space = env.observation_space
    if "" in survey.observations or not isinstance(space, DictSpace):
        return env
    offered = {part.key: part for part in space.parts}
    if missing := [key for key in survey.observations if key not in offered]:
        raise PeerPLError(f"its observations have the key '{missing[0]}', and {name} has {space}")
    chosen = DictSpace(parts=tuple(offered[key] for key in survey.observations))
    return env.model_copy(update={"observation_space": chosen})


def choose_environment(source: Source, survey: Survey, context: Context) -> EnvSpec:
    config = context.config
    name = config.env or source.env
    same = name == source.env or (name in atari_ids() and source.env in atari_ids())
    kwargs = {**(source.env_kwargs if same else {}), **config.env_kwargs}
    if name is None and kwargs:
        raise PeerPLError("--env-kwargs needs --env")
    env = _installed(name, kwargs, survey, context) if name else None
    if env and not config.env and not fits(env, survey):
        context.warn(
            f"its observations are not those of {name} as it is installed, so only training will work"
        )
        env = None
    if env:
        if config.action_type not in (
            "auto",
            "continuous" if isinstance(env.action_space, BoxSpace) else "discrete",
        ):
            raise PeerPLError(f"--action-type is {config.action_type}, but {env.name} has {env.action_space}")
        context.decide(f"spaces: those of {env.name}")
        check_bounds(env, survey, context)
        return env
    asked = None if config.action_type == "auto" else config.action_type == "continuous"
    declared = source.action_space if asked is None else None
    context.decide(f"spaces: {'as the file declares them' if declared else 'inferred from the data'}")
    return EnvSpec(
        id=name,
        kwargs=kwargs,
        observation_space=source.observation_space or observations_seen(survey),
        action_space=declared or actions_seen(survey.actions, source.continuous if asked is None else asked),
        inferred=declared is None,
    )
