"""Boosted trees, for a reward with corners and steps that a smooth regression gets wrong past its data."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from peerpl.envs.spaces import Array

LEAST_FOR_TREES = 500


def boosted(inputs: Array, targets: Array, leaves: int = 8, most: int = 100) -> HistGradientBoostingRegressor:
    trees = HistGradientBoostingRegressor(
        learning_rate=0.2, max_leaf_nodes=leaves, max_iter=most, early_stopping=True, random_state=0
    )
    return trees.fit(inputs, targets)


class Corners:
    """Trees for each column of `targets` that they predict better on the rows that are held out.

    `errors` are the absolute errors to beat on those, which rare penalties do not swamp.
    It predicts 0 for any other column.
    """

    def __init__(self, inputs: Array, targets: Array, is_held: Array, errors: Array) -> None:
        self._trees, self._width = {}, targets.shape[1]
        for at, own in enumerate(targets.T) if (~is_held).sum() >= LEAST_FOR_TREES and is_held.any() else ():
            trees = boosted(inputs[~is_held], own[~is_held], leaves=31, most=40)
            if np.abs(trees.predict(inputs[is_held]) - own[is_held]).sum() < errors[at]:
                self._trees[at] = trees

    def __call__(self, inputs: Array) -> Array:
        predicted = np.zeros((len(inputs), self._width))
        for at, trees in self._trees.items():
            predicted[:, at] = trees.predict(inputs)
        return predicted
