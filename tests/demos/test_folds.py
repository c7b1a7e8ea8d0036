import numpy as np
import pytest

from peerpl.demos.folds import folds_of


def by_episode(lengths, digests, seed=0):
    folds = folds_of(np.array(lengths), np.array(digests, np.uint32), 5, np.random.default_rng(seed))
    return np.split(folds, np.cumsum(lengths)[:-1])


@pytest.mark.parametrize("lengths", [[5000] + [20] * 30, [1000], [100] * 7, [37] * 100])
def test_folds_hold_equally_many_steps(lengths):
    sizes = np.bincount(np.concatenate(by_episode(lengths, range(len(lengths)))))
    assert sizes == pytest.approx([sum(lengths) / 5] * 5, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_episodes_stay_whole_and_with_their_copies(seed):
    folds = by_episode([20] * 60 + [900] * 2, [*range(30), *range(30), 99, 99], seed)
    assert all(len(set(folds[i]) | set(folds[i + 30])) == 1 for i in range(30))
    assert folds[-1].tolist() == folds[-2].tolist()


def test_short_episodes_that_recur_by_chance_are_spread():
    assert np.bincount(np.concatenate(by_episode([1] * 100, [7] * 100))).tolist() == [20] * 5
