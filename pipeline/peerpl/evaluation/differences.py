"""How a policy's actions differ from another's, or from a log's, in the user's own names."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from peerpl.envs.fields import field_names
from peerpl.envs.spaces import Array, BoxSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.policies.header import Mode
from peerpl.runtime.records import Record

_MOST_ACTIONS, _MOST_FIELDS, _MOST_SOUGHT, _BANDS = 20, 5, 1000, 5
_APART = 0.5  # of the other's standard deviation, for continuous actions to count as different
_STANDARD_ERRORS = 4  # as the best of many bands is taken, and the steps of an episode are alike

Shares = list[dict[int, float]]  # for each dimension, of each choice


class Trace(NamedTuple):
    """An episode's actions, and the observations and any masks before the first so many."""

    observations: Array
    actions: Array
    masks: Array | None = None


class Mix(Record):
    """An action's share of the steps, or the mean of one dimension of a continuous action."""

    action: str
    is_share: bool
    policy: float
    other: float


class Band(Record):
    """The values of a field, from `low` to `high`, at which the two disagree most.

    Attributes:
        share: of all the steps, those in the band.
        disagreement: the share of those at which the actions differ.
        policy, other: what each typically does at the steps where they do.
    """

    field: str
    low: float
    high: float
    share: float
    disagreement: float
    policy: str
    other: str


class Differences(Record):
    """`disagreement` is over `steps` of the other's steps, and None if the policy was not asked at them.

    Against a log, `mode` is the one that the policy's `mix` is of.
    """

    mix: list[Mix]
    mode: Mode | None = None
    steps: int = 0
    disagreement: float | None = None
    fields: list[Band] = []


def _dimensions(env: EnvSpec) -> list[str]:
    size = math.prod(env.action_space.shape)
    return list(env.names.actions) or (["action"] if size == 1 else [f"action[{one}]" for one in range(size)])


def _choice(env: EnvSpec, dimension: int, value: int) -> str:
    if isinstance(env.action_space, DiscreteSpace) and env.names.choices:
        return env.names.choices[value - env.action_space.start]
    return f"{_dimensions(env)[dimension]} = {value}"


def _columns(actions: Array) -> Array:
    return actions.reshape(len(actions), -1).T


def _shares(actions: Array) -> Shares:
    counted = (np.unique(column, return_counts=True) for column in _columns(actions))
    return [dict(zip(values.tolist(), counts / len(actions), strict=True)) for values, counts in counted]


def mix_of(env: EnvSpec, ours: Array | Shares, theirs: Array) -> list[Mix]:
    """In the actions' order. Of too many, those that differ most."""
    if isinstance(env.action_space, BoxSpace):
        means = (_columns(np.asarray(one)).mean(axis=1, dtype=float) for one in (ours, theirs))
        rows = [
            Mix(action=name, is_share=False, policy=own, other=other)
            for name, own, other in zip(_dimensions(env), *means, strict=True)
        ]
    else:
        pairs = zip(ours if isinstance(ours, list) else _shares(ours), _shares(theirs), strict=True)
        rows = [
            Mix(
                action=_choice(env, number, value),
                is_share=True,
                policy=own.get(value, 0),
                other=other.get(value, 0),
            )
            for number, (own, other) in enumerate(pairs)
            for value in sorted({*own, *other})
        ]
    kept = sorted(range(len(rows)), key=lambda row: -abs(rows[row].policy - rows[row].other))[:_MOST_ACTIONS]
    return [rows[row] for row in sorted(kept)]


def _bands(column: Array, *, is_state: bool) -> Iterator[Array]:
    """Each value, where there are few or they have no order, or else fifths of the steps."""
    values, groups = np.unique(column, return_inverse=True)
    if len(values) > 2 * _BANDS and not is_state:
        edges = np.quantile(column, np.arange(1, _BANDS) / _BANDS, method="lower")
        groups = np.searchsorted(edges, column)
    return (groups == group for group in np.unique(groups))


def _typical(env: EnvSpec, ours: Array, theirs: Array, apart: Array) -> dict[str, str]:
    """In the dimension that differs most often: the commonest pair of choices, or the two medians."""
    dimension = int(apart.sum(axis=0).argmax())
    pairs = np.stack([one[apart[:, dimension], dimension] for one in (ours, theirs)], axis=1)
    if isinstance(env.action_space, BoxSpace):
        words = [f"{_dimensions(env)[dimension]} = {value:.3g}" for value in np.median(pairs, axis=0)]
    else:
        distinct, counts = np.unique(pairs, axis=0, return_counts=True)
        words = [_choice(env, dimension, value) for value in distinct[counts.argmax()].tolist()]
    return {"policy": words[0], "other": words[1]}


def differences_of(env: EnvSpec, fields: Array, ours: Array, theirs: Array) -> Differences:
    """Of two sets of actions at the same steps. `fields` is `env.state`, or the Discrete observation."""
    ours, theirs = ours.reshape(len(ours), -1), theirs.reshape(len(ours), -1)
    apart = ours != theirs
    if isinstance(env.action_space, BoxSpace):
        spread = theirs.std(axis=0, dtype=float)
        apart = ~np.isclose(ours.astype(float), theirs, atol=_APART * spread + 1e-6)
    differ, is_state = apart.any(axis=1), isinstance(env.observation_space, DiscreteSpace)
    overall, found = float(differ.mean()), []
    names = [next(iter(env.names.observations), "observation")] if is_state else field_names(env)
    for name, column in zip(names[:_MOST_SOUGHT], fields.T, strict=False):
        # How far each band's rate is above the rate of all the steps, in standard errors.
        scored = [
            (
                (differ[band].mean() - overall) * math.sqrt(band.sum() / max(overall * (1 - overall), 1e-9)),
                band,
            )
            for band in _bands(column, is_state=is_state)
        ]
        for excess, band in sorted(scored, key=lambda pair: -pair[0])[: _MOST_FIELDS if is_state else 1]:
            if excess > _STANDARD_ERRORS:
                where = {"field": name, "low": float(column[band].min()), "high": float(column[band].max())}
                words = _typical(env, ours[band], theirs[band], apart[band])
                found.append(
                    (excess, Band(**where, share=band.mean(), disagreement=differ[band].mean(), **words))
                )
    bands = [band for _, band in sorted(found, key=lambda pair: -pair[0])[:_MOST_FIELDS]]
    return Differences(mix=mix_of(env, ours, theirs), steps=len(ours), disagreement=overall, fields=bands)
