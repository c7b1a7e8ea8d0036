"""Checking a log against what its environment is known to do."""

import math

import numpy as np

from peerpl.demos.importers.source import Context
from peerpl.demos.importers.survey import Survey
from peerpl.envs.spaces import (
    BoxSpace,
    DictSpace,
)
from peerpl.envs.spec import EnvSpec


def fits(env: EnvSpec, survey: Survey) -> bool:
    seen = sum(math.prod(extent.shape) for extent in survey.observations.values())
    return seen == math.prod(env.observation_space.shape)


def check_bounds(env: EnvSpec, survey: Survey, context: Context) -> None:
    """Only a warning, as some environments overstep their own bounds."""
    space = env.observation_space
    if not isinstance(space, BoxSpace | DictSpace) or not fits(env, survey):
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
