import numpy as np
import pytest

from peerpl.demos.moments import Moments

ROWS = 5000
RNG = np.random.default_rng(0)
NORMAL, CHANCE = RNG.normal(size=ROWS), RNG.random(ROWS)
FLAG = (CHANCE > 0.99).astype(float)
FAULTS = {
    "one cell": (0, 1e30),
    "sentinel": (CHANCE < 0.05, -999),
    "both": ([*range(100), 200], [9999] * 100 + [-1e6]),
    "a few": ([5, 6, 7], [40, 700, -12345.6]),
}


def moments_of(values, pieces=7):
    moments = Moments(len(values), 1)
    for piece in np.array_split(values, pieces):
        moments.add(piece)
    return moments


def spoilt(values, fault):
    values, (rows, wild) = values.copy(), FAULTS[fault]
    values[rows] = wild
    return values


@pytest.mark.parametrize(
    "values",
    [NORMAL, FLAG, 1000 * FLAG * NORMAL, 1.7e9 + CHANCE, np.where(CHANCE < 0.05, NORMAL, 1e-6 * NORMAL)],
    ids=["normal", "flag", "sparse", "times", "mostly at rest"],
)
def test_ordinary_columns_get_their_exact_figures(values):
    mean, std, fences = moments_of(values).scale()
    assert (mean[0], std[0], fences) == (pytest.approx(values.mean()), pytest.approx(values.std()), None)


@pytest.mark.parametrize("fault", FAULTS)
def test_wild_values_move_neither_the_scale_nor_the_bins(fault):
    moments = moments_of(values := spoilt(NORMAL, fault))
    mean, std, fences = moments.scale()
    assert (mean[0], std[0]) == pytest.approx((0, 1), abs=0.03)
    assert (fences.wild(values) == (values != NORMAL)).all()
    assert 3 < np.abs(fences.limits()[0]).max() < 15
    clean = NORMAL[values == NORMAL]
    assert moments.action_range().ravel().tolist() == [clean.min(), clean.max()]


@pytest.mark.parametrize("fault", ["one cell", "sentinel"])
def test_a_sparse_flag_outlives_a_wild_value(fault):
    assert moments_of(spoilt(FLAG, fault)).scale().std[0] == pytest.approx(FLAG.std(), rel=0.05)


def test_a_heavy_tail_is_not_clipped_away():
    values = np.exp(2 * NORMAL)
    assert moments_of(values).scale().fences.wild(values).mean() < 0.005


@pytest.mark.parametrize("usual", [0 * NORMAL, 0.001 * NORMAL])
def test_a_rare_action_that_recurs_keeps_its_bin(usual):
    actions = np.where(CHANCE > 0.997, 5.0, usual)
    assert moments_of(actions).action_range()[1] == 5
    assert moments_of(spoilt(actions, "one cell")).action_range()[1] == 5


def test_the_sample_of_a_long_file_does_not_depend_on_the_pieces():
    values = np.tile(spoilt(NORMAL, "sentinel"), 20)
    assert moments_of(values, 1).scale()[:2] == moments_of(values, 300).scale()[:2]
