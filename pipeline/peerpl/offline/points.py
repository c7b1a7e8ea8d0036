"""States as points whose distances mean something, for the checks that compare steps and learn nothing."""

import numpy as np

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.runtime.records import given

_CODE = 4
_WAVES = np.random.default_rng(0).uniform(1, 1000, (2, _CODE))


def point_size(env: EnvSpec) -> int:
    return env.state_size + sum(field.may_be_missing + _CODE * bool(field.values) for field in env.fields)


def points_of(store: Store, states: Array) -> Array:
    """The numbers are standardised, and a missing one has a flag.

    A category gets a few arbitrary numbers, which put any two of its values about as far apart as two steps
    usually are in one number.
    """
    scale, fields = given(store.scale), store.env.fields
    points = (states - scale.mean) / np.where(scale.std, scale.std, 1)
    if not (optional := [column for column, field in enumerate(fields) if field.may_be_missing]):
        return np.asarray(points)
    missing, categories = np.isnan(points), store.env.categories
    codes = np.sin(points[:, categories, None] * _WAVES[0] + _WAVES[1]) / np.sqrt(2)
    points[:, categories] = 0
    codes = codes.reshape(len(points), _CODE * len(categories))
    return np.asarray(np.nan_to_num(np.hstack([points, missing[:, optional], codes])))
