import numpy as np
import pytest

from peerpl import PeerPLError, RLConfig
from peerpl.objectives.rewards import peer_reward, surrogate_levels
from peerpl.rewards.channel import RewardChannel
from peerpl.rewards.levels import Levels
from peerpl.rewards.peer_pool import PeerPool

MATRIX = [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.0, 0.8]]


def pay(true, levels, states=None, bins=None, **settings):
    true = np.array(true, float)[None]
    states = np.zeros_like(true) if states is None else states[None]
    channel = RewardChannel([RLConfig(**settings)], Levels.of(levels, bins))
    return channel(true, np.random.default_rng(0).random(true.shape), states, np.zeros(true.shape, int))[0]


@pytest.mark.parametrize(
    ("noise", "expected"),
    [
        ({"noise": 0.2}, [[0.8, 0.2], [0.2, 0.8]]),
        ({"e_minus": 0.1, "e_plus": 0.3}, [[0.9, 0.1], [0.3, 0.7]]),
        ({"noise_rates": (0.1, 0.2, 0.3)}, [[0.5, 0.2, 0.3], [0.1, 0.6, 0.3], [0.1, 0.2, 0.7]]),
        ({"noise_matrix": MATRIX}, MATRIX),
    ],
)
def test_noise_follows_its_matrix(noise, expected):
    levels = range(len(expected))
    for level, row in zip(levels, expected, strict=True):
        seen = pay([level] * 20_000, levels, reward="noisy", **noise).astype(int)
        assert np.bincount(seen, minlength=len(row)) / 20_000 == pytest.approx(row, abs=0.012)


@pytest.mark.parametrize(
    ("levels", "noise", "signal"),
    [((-1, 2), {"e_minus": 0.1, "e_plus": 0.3}, 0.6), ((-1, 0, 2), {"noise_rates": (0.1, 0.15, 0.25)}, 0.5)],
    ids=["lemma 1", "multi-outcome"],
)
def test_the_peer_reward_is_the_true_one_scaled_whatever_the_visitation(levels, noise, signal):
    """E[peer reward] = (1 - e)(r - the mean of r over pairs), though one pair has 70% of the visits."""
    rng, members, steps = np.random.default_rng(1), 400, 600
    true = np.array([levels[-1], levels[0], levels[0], levels[1]], float)
    pairs = rng.choice(4, (members, steps), p=[0.7, 0.1, 0.1, 0.1])
    channel = RewardChannel([RLConfig(**noise)] * members, Levels.of(levels, None))
    noisy, pool = channel(true[pairs], rng.random(pairs.shape), pairs, pairs), PeerPool(members, pairs=4)
    paid = np.zeros(pairs.shape)
    for step in range(steps):
        paid[:, step] = peer_reward(noisy[:, step], pool.draw(rng.random((members, 1)))[:, 0], 1)
        pool.add(noisy[:, step, None], pairs[:, step, None])
    means = [paid[:, 100:][pairs[:, 100:] == pair].mean() for pair in range(4)]
    assert means == pytest.approx(signal * (true - true.mean()), abs=0.04)


def test_the_surrogate_is_unbiased():
    levels = np.array([-1.0, 0, 2])
    assert np.array(MATRIX) @ surrogate_levels(np.array(MATRIX), levels) == pytest.approx(levels)
    for level in levels:
        paid = pay([level] * 200_000, levels, reward="surrogate", noise_matrix=MATRIX)
        assert paid.mean() == pytest.approx(level, abs=0.02)


def test_votes_recover_the_noise_of_an_environment_that_is_noisy_already():
    rng = np.random.default_rng(0)
    states = rng.integers(10, size=30_000)
    true = states % 2
    seen = true ^ (rng.random(len(true)) < np.where(true, 0.3, 0.1))
    paid = pay(
        seen, (0, 1), states + rng.uniform(-0.1, 0.1, len(states)), reward="surrogate", estimate_noise=True
    )
    assert np.unique(paid) == pytest.approx([-0.1 / 0.6, 0.9 / 0.6], abs=0.03)


def test_noise_that_is_only_described_is_not_injected():
    assert pay([1] * 50, (-1, 1), reward="noisy", noise=0.4, inject=False).tolist() == [1] * 50
    assert pay([1, -1] * 25, (-1, 1), reward="surrogate", noise=0.25, inject=False).tolist() == [2, -2] * 25


def test_the_true_reward_and_a_reward_without_noise_pass_untouched():
    assert pay([0.3], (-1, 1), reward="true", noise=0.4).tolist() == pay([0.3], (-1, 1)).tolist() == [0.3]


def test_a_level_is_recognised_in_float32():
    assert pay([np.float32(100.1)], (0, 100.1), noise=1e-12).tolist() == [100.1]


def test_continuous_rewards_are_rounded_only_on_request():
    assert pay([-9, 0.2, 0.3, 0.8, 9], (0, 1), bins=3, noise=1e-12).tolist() == [0, 0, 0.5, 1, 1]
    with pytest.raises(PeerPLError, match=r"0\.2 is not one of the levels .*--bins"):
        pay([0, 0.2], (0, 1), noise=0.1)
