"""Checking a log against what its environment, or its schema, says of its values."""

import math

import numpy as np

from peerpl.envs.spaces import Array, BoxSpace, DictSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.importers.draft import Draft, numbers_in
from peerpl.importers.infer.survey import Survey

_LEAST_OUTSIDE = 50  # rows. Fewer may be one stumble.
_OFTEN = 0.05  # of the rows. A task that ends on crossing a bound oversteps it in fewer.


def fits(env: EnvSpec, survey: Survey) -> bool:
    seen = sum(math.prod(extent.shape) for extent in survey.observations.values())
    return seen == numbers_in(env)


def _widened(low: Array, high: Array) -> tuple[Array, Array]:
    """By as much as a log's rounding may add."""
    return low - 1e-4 * (1 + np.abs(low)), high + 1e-4 * (1 + np.abs(high))


def _shares_outside(what: str, low: Array, high: Array, survey: Survey, draft: Draft) -> Array:
    """Of the rows, for each coordinate, by more than a tenth of its range."""
    sample, reach = survey.samples[what].parts, np.nan_to_num((high - low) / 10, posinf=0)
    if draft.config.keep_outside or not sample:
        return np.zeros(len(low))
    values, (floor, ceiling) = np.concatenate(sample), _widened(low - reach, high + reach)
    shares = np.mean((values < floor) | (values > ceiling), axis=0)
    return np.where(shares * survey.steps >= _LEAST_OUTSIDE, shares, 0)


def check_observations(env: EnvSpec, survey: Survey, draft: Draft) -> None:
    """Some environments overstep their own bounds, but a column that is often outside is in another unit."""
    space, names = env.observation_space, survey.names.observations
    if not isinstance(space, BoxSpace | DictSpace) or not fits(env, survey) or not survey.vectors:
        return
    declared = [part.limits() for part in (space.vectors if isinstance(space, DictSpace) else [space])]
    low, high = np.hstack([np.reshape(pair, (2, -1)) for pair in declared])
    (least, most), (floor, ceiling) = survey.limits("observations"), _widened(low, high)
    if not (outside := np.flatnonzero((least < floor) | (most > ceiling))).size:
        return
    shares = _shares_outside("observations", low, high, survey, draft) * bool(draft.config.env)
    at = int(shares.argmax()) if shares.max() >= _OFTEN else outside[0]
    name = f"'{names[at]}', " if names else ""
    fault = (
        f"{name}coordinate {at} of the observations (from 0) reaches "
        f"{least[at] if least[at] < floor[at] else most[at]:.4g}, "
        f"outside {env.name}'s bounds of {low[at]:.4g} to {high[at]:.4g}"
    )
    if shares[at] < _OFTEN:
        draft.warn(f"{fault}{f', like {outside.size - 1:,} more' * (outside.size > 1)}. The values are kept")
        return
    swaps = (floor[at] <= least) & (most <= ceiling[at]) & (floor <= least[at]) & (most[at] <= ceiling)
    if names and swaps.any() and not draft.config.observations:
        raise PeerPLError(
            f"'{names[at]}' is often outside the bounds that {env.name} has for coordinate {at}, and "
            f"'{names[swaps.argmax()]}' would fit there. Check its unit, and list the columns in the "
            "environment's order with --observations; or add --keep-outside"
        )
    raise PeerPLError(
        f"{fault}, in {shares[at]:.0%} of the rows. Check its unit, and the order of --observations; "
        "if the environment does give such values, add --keep-outside"
    )


def check_actions(env: EnvSpec, survey: Survey, draft: Draft) -> None:
    """An environment clips its actions as cloning does. A schema's bounds clip nothing but the labels."""
    if not isinstance(space := env.action_space, BoxSpace) or survey.actions.low.size != math.prod(
        space.shape
    ):
        return
    (least, most), (low, high) = survey.limits("actions"), (end.ravel() for end in space.limits())
    if not ((least < low - 1e-4) | (most > high + 1e-4)).any():
        return
    if env.inferred and (shares := _shares_outside("actions", low, high, survey, draft)).max() >= _OFTEN:
        at = int(shares.argmax())
        name = f"'{env.names.actions[at]}'" if env.names.actions else f"entry {at} of its actions"
        raise PeerPLError(
            f"{name} lies from {least[at]:.6g} to {most[at]:.6g}, and is outside the schema's bounds of "
            f"{low[at]:.6g} to {high[at]:.6g} in {shares[at]:.0%} of the rows; widen those, or add "
            "--keep-outside to clip it"
        )
    draft.warn("some actions lie outside the space's bounds. They are kept, and cloning clips them")


def check_step_limit(survey: Survey, draft: Draft) -> None:
    """The episodes are as the log marks them, which may have been with another limit."""
    if draft.step_limit and (longest := survey.lengths.max()) > draft.step_limit + 1:
        draft.warn(
            f"an episode has {longest:,} steps, and rollouts will stop at {draft.step_limit:,}; "
            "--env-kwargs '{max_episode_steps: N}' sets the limit that it was recorded with"
        )
