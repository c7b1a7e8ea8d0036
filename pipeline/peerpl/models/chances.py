"""The chance that a log takes a given action in each of its states, and where it never does."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.model_selection import GroupKFold

from peerpl.envs.spaces import Array

RAREST = 0.01  # a smaller fitted chance cannot be told from none
_MISSED = 5  # times that an action should have occurred, for its absence to be no chance
_FOLDS, _LEAST_OF_A_KIND = 3, 10


def untried(chances: Array, rarest: float, usual: float) -> Array:
    """The steps with no chance of the policy's action, if at the `usual` least one some would have had it."""
    is_untried = chances < rarest
    return np.asarray(is_untried & ((is_untried.sum() * usual >= _MISSED) | is_untried.all()))


def fitted_chances(inputs: Array, matches: Array, episodes: Array) -> Array:
    """Each by trees that have not seen its episode, and then set to the share that such rows really have."""
    chances = np.full(len(matches), matches.mean())
    if len(np.unique(episodes)) >= _FOLDS:
        for training, held in GroupKFold(_FOLDS).split(inputs, groups=episodes):
            if np.bincount(matches[training], minlength=2).min() >= _LEAST_OF_A_KIND:
                trees = HistGradientBoostingClassifier(
                    learning_rate=0.3,
                    max_leaf_nodes=8,
                    l2_regularization=1,
                    early_stopping=True,
                    random_state=0,
                )
                chances[held] = trees.fit(inputs[training], matches[training]).predict_proba(inputs[held])[
                    :, 1
                ]
    return np.asarray(IsotonicRegression().fit_transform(chances, matches.astype(float)))


def untried_by_fit(chances: Array) -> Array:
    """In a short log, a few rows at the edge of a fixed rule look like exploration."""
    rarest = float(np.clip(2 * _MISSED / len(chances), RAREST, 5 * RAREST))
    return untried(chances, rarest, chances[chances >= rarest].min(initial=1))
