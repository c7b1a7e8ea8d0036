"""Checking a log against what its environment is known to do."""

import math
from collections.abc import Callable

import numpy as np

from peerpl.envs.spaces import (
    BoxSpace,
    DictSpace,
)
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.importers.source import Context, numbers_in
from peerpl.importers.survey import Survey

_LEAST_STEPS = 50


def fits(env: EnvSpec, survey: Survey) -> bool:
    seen = sum(math.prod(extent.shape) for extent in survey.observations.values())
    return seen == numbers_in(env)


def _refuse_swapped(
    env: EnvSpec, survey: Survey, inside: Callable[[int, int], bool], at: int, context: Context
) -> None:
    """Where a column often breaks its bounds, and would fit if it changed places with another."""
    names, sample = survey.names.observations, survey.samples["observations"].parts
    is_our_order = names and not context.config.observations and survey.steps >= _LEAST_STEPS
    if not (is_our_order and sample and isinstance(space := env.observation_space, BoxSpace)):
        return
    low, high = space.limits()
    values, reach = np.concatenate(sample)[:, at], (high - low).flat[at] / 10
    if np.mean((values < low.flat[at] - reach) | (values > high.flat[at] + reach)) < 0.05:
        return
    for other in range(len(names)):
        if inside(other, at) and inside(at, other):
            raise PeerPLError(
                f"'{names[at]}' is often outside the bounds that {env.name} has for coordinate {at}, and "
                f"'{names[other]}' would fit there; list the columns in its order with --observations"
            )


def check_bounds(env: EnvSpec, survey: Survey, context: Context) -> None:
    """Mostly a warning, as some environments overstep their own bounds."""
    space = env.observation_space
    if not isinstance(space, BoxSpace | DictSpace) or not fits(env, survey) or not survey.vectors:
        return
    declared = [part.limits() for part in (space.vectors if isinstance(space, DictSpace) else [space])]
    low, high = np.hstack([np.reshape(pair, (2, -1)) for pair in declared])
    least, most = survey.limits("observations")
    floor, ceiling = low - 1e-4 * (1 + np.abs(low)), high + 1e-4 * (1 + np.abs(high))
    if not (outside := np.flatnonzero((least < floor) | (most > ceiling))).size:
        return
    at, others = outside[0], f", like {outside.size - 1:,} more" * (outside.size > 1)
    _refuse_swapped(
        env, survey, lambda own, slot: floor[slot] <= least[own] and most[own] <= ceiling[slot], at, context
    )
    name = f"'{survey.names.observations[at]}', " if survey.names.observations else ""
    context.warn(
        f"{name}coordinate {at} of the observations (from 0) reaches "
        f"{least[at] if least[at] < floor[at] else most[at]:.4g}, "
        f"outside {env.name}'s bounds of {low[at]:.4g} to {high[at]:.4g}{others}. "
        "The values are kept; check their order and units"
    )


def check_step_limit(survey: Survey, context: Context) -> None:
    """The episodes are as the log marks them, which may have been with another limit."""
    if context.step_limit and survey.longest > context.step_limit + 1:
        context.warn(
            f"an episode has {survey.longest:,} steps, and rollouts will stop at {context.step_limit:,}; "
            "--env-kwargs '{max_episode_steps: N}' sets the limit that it was recorded with"
        )
