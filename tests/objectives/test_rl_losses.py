import numpy as np
import pytest
import torch

from peerpl.objectives.exploration import Boltzmann, EpsilonGreedy
from peerpl.objectives.rl_losses import discounted_returns, policy_gradient_loss
from peerpl.online.rl.reinforce import peer_indices


def test_returns_discount_the_future():
    assert discounted_returns([1, -1, 4], 0.5) == [1.5, 1, 4]


def test_the_gradient_of_equation_24():
    """Two steps with pi = (1/4, 3/4): grad log pi(0) = (3/4, -3/4) and grad log pi(1) = (-1/4, 1/4).

    With q = (2, 1) and xi = 1/2, and (j, k) = (1, 0) at both steps, the first component is the mean of
    2 * 3/4 - 1/2 * 2 * -1/4 = 7/4 and 1 * -1/4 - 1/2 * 2 * -1/4 = 0.
    """
    logits = torch.tensor([1.0, 3.0]).log().requires_grad_()
    j, k = torch.tensor([1, 1]), torch.tensor([0, 0])
    policy_gradient_loss(logits.log_softmax(0), torch.tensor([2.0, 1.0]), j, k, 0.5).backward()
    assert (-logits.grad).tolist() == pytest.approx([7 / 8, -7 / 8])


def test_peer_indices_differ_and_are_uniform():
    rng, counts = np.random.default_rng(0), np.zeros((3, 3))
    for _ in range(2000):
        np.add.at(counts, peer_indices(rng.random((3, 2))), 1)
    np.testing.assert_allclose(counts / 6000, (1 - np.eye(3)) / 6, atol=0.015)


def test_exploration():
    assert Boltzmann(temperature=2).probabilities(np.log([1, 9]) + 1000) == pytest.approx([0.25, 0.75])
    assert EpsilonGreedy(epsilon=0.3).probabilities(np.array([1, 0, 1])) == pytest.approx([0.45, 0.1, 0.45])
