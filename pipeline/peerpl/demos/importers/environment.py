"""The EnvSpec of imported data: the environment's if it is installed, else what is declared or seen."""

import math
from typing import Any

import numpy as np

from peerpl.demos.importers.source import Context, Source
from peerpl.demos.importers.survey import Extent, Survey
from peerpl.envs.atari import atari_ids
from peerpl.envs.registry import resolve
from peerpl.envs.spaces import (
    SMALLEST_IMAGE,
    ActionSpace,
    BoxSpace,
    DictSpace,
    DiscreteSpace,
    MultiDiscreteSpace,
    ObservationSpace,
    Part,
    bound_of,
    is_image_sized,
)
from peerpl.envs.spec import ATARI_SCREEN, MAX_ACTIONS, EnvSpec
from peerpl.errors import NotInstalledError, PeerPLError


def _box_fields(extent: Extent) -> dict[str, Any]:
    is_image = is_image_sized(extent.shape) and extent.dtype.kind in "iu"
    if (is_image or extent.dtype == np.uint8) and extent.low.min() >= 0 and extent.high.max() <= 255:
        return {"shape": extent.shape, "dtype": "uint8", "low": 0, "high": 255}
    return {"shape": extent.shape, "dtype": extent.dtype.name}


def _observations_seen(survey: Survey) -> ObservationSpace:
    if "" not in survey.observations:
        return DictSpace(
            parts=tuple(Part(key=key, **_box_fields(one)) for key, one in survey.observations.items())
        )
    extent = survey.observations[""]
    if not extent.shape and extent.whole and 0 <= extent.low <= extent.high < MAX_ACTIONS:
        return DiscreteSpace(n=int(extent.high) + 1)
    return BoxSpace(**{**_box_fields(extent), "shape": extent.shape or (1,)})


def _actions_seen(extent: Extent, continuous: bool | None) -> ActionSpace:
    low, high = (np.ravel(end).astype(float) for end in (extent.low, extent.high))
    if continuous or (continuous is None and not extent.whole):
        dtype: Any = extent.dtype.name if extent.dtype.kind == "f" else "float32"
        return BoxSpace(shape=extent.shape or (1,), dtype=dtype, low=bound_of(low), high=bound_of(high))
    start = np.minimum(np.floor(low), 0)
    if (sizes := np.ceil(high) - start + 1).max() > MAX_ACTIONS:
        raise PeerPLError(
            f"its actions are whole numbers from {low.min():g} to {high.max():g}, past the limit of "
            f"{MAX_ACTIONS:,} choices; add --action-type continuous"
        )
    if len(sizes) == 1:
        return DiscreteSpace(n=int(sizes[0]), start=int(start[0]))
    return MultiDiscreteSpace(nvec=tuple(map(int, sizes)), start=tuple(map(int, start)))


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


def _fits(env: EnvSpec, survey: Survey) -> bool:
    seen = sum(math.prod(extent.shape) for extent in survey.observations.values())
    return seen == math.prod(env.observation_space.shape)


def _check_bounds(env: EnvSpec, survey: Survey, context: Context) -> None:
    """Only a warning, as some environments overstep their own bounds."""
    space = env.observation_space
    if not isinstance(space, BoxSpace | DictSpace) or not _fits(env, survey):
        return
    declared = [part.limits() for part in (space.parts if isinstance(space, DictSpace) else [space])]
    seen = [(extent.low, extent.high) for extent in survey.observations.values()]
    (low, high), (least, most) = (
        np.hstack([np.reshape(pair, (2, -1)) for pair in pairs]) for pairs in (declared, seen)
    )
    below, above = (
        past & ~np.isclose(value, bound, rtol=1e-4, atol=1e-4)
        for past, value, bound in ((least < low, least, low), (most > high, most, high))
    )
    if (outside := np.flatnonzero(below | above)).size:
        at, others = outside[0], f", like {outside.size - 1:,} more" * (outside.size > 1)
        context.warn(
            f"coordinate {at} of the observations (from 0) reaches {(least if below[at] else most)[at]:.4g}, "
            f"outside {env.name}'s bounds of {low[at]:.4g} to {high[at]:.4g}{others}. "
            "The values are kept; check their order and units"
        )


def choose_environment(source: Source, survey: Survey, context: Context) -> EnvSpec:
    config = context.config
    name = config.env or source.env
    same = name == source.env or (name in atari_ids() and source.env in atari_ids())
    kwargs = {**(source.env_kwargs if same else {}), **config.env_kwargs}
    if name is None and kwargs:
        raise PeerPLError("--env-kwargs needs --env")
    env = _installed(name, kwargs, survey, context) if name else None
    if env and not config.env and not _fits(env, survey):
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
        _check_bounds(env, survey, context)
        return env
    asked = None if config.action_type == "auto" else config.action_type == "continuous"
    declared = source.action_space if asked is None else None
    context.decide(f"spaces: {'as the file declares them' if declared else 'inferred from the data'}")
    return EnvSpec(
        id=name,
        kwargs=kwargs,
        observation_space=source.observation_space or _observations_seen(survey),
        action_space=declared or _actions_seen(survey.actions, source.continuous if asked is None else asked),
        inferred=declared is None,
    )
