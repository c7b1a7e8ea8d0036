"""How a policy's actions differ from another's, or from a log's, in the user's own names."""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from peerpl.envs.field_types import Field
from peerpl.envs.fields import action_names, column_names, value_text
from peerpl.envs.spaces import Array, BoxSpace, DiscreteSpace, are_choices
from peerpl.envs.spec import EnvSpec
from peerpl.policies.header import Mode
from peerpl.runtime.records import Record

_MOST_ACTIONS, _MOST_FIELDS, _MOST_SOUGHT, _BANDS = 20, 5, 1000, 5
_APART = 0.5  # of the other's standard deviation, for continuous actions to count as different
_STANDARD_ERRORS = 4  # as the best of many bands is taken, and the steps of an episode are alike

Shares = list[dict[float, float]]  # for each dimension, of each choice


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


class Values(Record):
    """Of a field, from `low` to `high`. A category or a missing value has a `value` in words instead."""

    field: str
    low: float | None = None
    high: float | None = None
    value: str | None = None


class Band(Values):
    """Those at which the two disagree most.

    Attributes:
        share: of all the steps, those in the band.
        disagreement: the share of those at which the actions differ.
        policy, other: what each typically does at the steps where they do.
    """

    share: float
    disagreement: float
    policy: str
    other: str


class Differences(Record):
    """`disagreement` is over `steps` of the other's steps, and None if the policy was not asked at them.

    Against a log, `mode` is the one that the policy's `mix` is of. The rest is of its `asked_mode`.
    """

    mix: list[Mix]
    mode: Mode | None = None
    asked_mode: Mode = "greedy"
    steps: int = 0
    disagreement: float | None = None
    fields: list[Band] = []


def _action(env: EnvSpec, dimension: int, value: float) -> str:
    text = value_text(env, dimension, value)
    return text if env.names.choices else f"{action_names(env)[dimension]} = {text}"


def _columns(actions: Array) -> Array:
    return actions.reshape(len(actions), -1).T


def _shares(column: Array) -> dict[float, float]:
    values, counts = np.unique(column, return_counts=True)
    return dict(zip(values.tolist(), counts / len(column), strict=True))


def mix_of(env: EnvSpec, ours: Array | Shares, theirs: Array) -> list[Mix]:
    """In the actions' order. Of too many, those that differ most."""
    rows, is_choice = [], are_choices(env.action_space)
    for number, (name, column) in enumerate(zip(action_names(env), _columns(theirs), strict=True)):
        if not is_choice[number]:
            means = (one.mean(dtype=float) for one in (_columns(np.asarray(ours))[number], column))
            rows.append(Mix(action=name, is_share=False, policy=next(means), other=next(means)))
            continue
        own, other = (
            ours[number] if isinstance(ours, list) else _shares(_columns(ours)[number]),
            _shares(column),
        )
        for value in sorted({*own, *other}):
            shares = {"policy": own.get(value, 0), "other": other.get(value, 0)}
            rows.append(Mix(action=_action(env, number, value), is_share=True, **shares))
    kept = sorted(range(len(rows)), key=lambda row: -abs(rows[row].policy - rows[row].other))[:_MOST_ACTIONS]
    return [rows[row] for row in sorted(kept)]


def bands_of(column: Array, *, is_state: bool) -> Iterator[Array]:
    """Each value, where there are few or they have no order, or else fifths of the steps. NaN is one too."""
    values, groups = np.unique(column, return_inverse=True)
    if len(values) > 2 * _BANDS and not is_state:
        edges = np.nanquantile(column, np.arange(1, _BANDS) / _BANDS, method="lower")
        groups = np.where(np.isnan(column), _BANDS, np.searchsorted(edges, column))
    return (groups == group for group in np.unique(groups))


def band_limits(field: Field | None, values: Array) -> dict[str, Any]:
    if np.isnan(values[0]):
        return {"value": "missing"}
    if field and field.values:
        position = int(values[0])
        return {"value": f"'{field.values[position]}'" if position < len(field.values) else "not listed"}
    return {"low": float(values.min()), "high": float(values.max())}


def _typical(env: EnvSpec, ours: Array, theirs: Array, apart: Array) -> dict[str, str]:
    """In the dimension that differs most often: the commonest pair of choices, or the two medians."""
    dimension = int(apart.sum(axis=0).argmax())
    pairs = np.stack([one[apart[:, dimension], dimension] for one in (ours, theirs)], axis=1)
    if are_choices(env.action_space)[dimension]:
        distinct, counts = np.unique(pairs, axis=0, return_counts=True)
        typical = distinct[counts.argmax()]
    else:
        typical = np.median(pairs, axis=0)
    words = [_action(env, dimension, value) for value in typical.tolist()]
    return {"policy": words[0], "other": words[1]}


def differences_of(env: EnvSpec, fields: Array, ours: Array, theirs: Array) -> Differences:
    """Of two sets of actions at the same steps. `fields` is `env.state`, or the Discrete observation."""
    ours, theirs = ours.reshape(len(ours), -1), theirs.reshape(len(ours), -1)
    apart = ours != theirs
    if isinstance(env.action_space, BoxSpace):
        spread = theirs.std(axis=0, dtype=float)
        is_near = np.isclose(ours.astype(float), theirs, atol=_APART * spread + 1e-6)
        apart = np.where(are_choices(env.action_space), apart, ~is_near)
    differ, is_state = apart.any(axis=1), isinstance(env.observation_space, DiscreteSpace)
    overall, found = float(differ.mean()), []
    names = column_names(env)
    for name, column, field in zip(names[:_MOST_SOUGHT], fields.T, env.fields or repeat(None), strict=False):
        # How far each band's rate is above the rate of all the steps, in standard errors.
        scored = [
            (
                (differ[band].mean() - overall) * math.sqrt(band.sum() / max(overall * (1 - overall), 1e-9)),
                band,
            )
            for band in bands_of(column, is_state=is_state or bool(field and field.values))
        ]
        for excess, band in sorted(scored, key=lambda pair: -pair[0])[: _MOST_FIELDS if is_state else 1]:
            if excess > _STANDARD_ERRORS:
                where = {"field": name, **band_limits(field, column[band])}
                words = _typical(env, ours[band], theirs[band], apart[band])
                found.append(
                    (excess, Band(**where, share=band.mean(), disagreement=differ[band].mean(), **words))
                )
    bands = [band for _, band in sorted(found, key=lambda pair: -pair[0])[:_MOST_FIELDS]]
    return Differences(mix=mix_of(env, ours, theirs), steps=len(ours), disagreement=overall, fields=bands)
