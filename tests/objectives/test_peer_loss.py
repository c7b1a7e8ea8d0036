import numpy as np
import pytest
import torch
from imitation.algorithms.bc import BehaviorCloningLossCalculator

from peerpl.envs.registry import resolve
from peerpl.objectives.peer_loss import peer_loss
from peerpl.policies.header import architecture_for
from peerpl.policies.networks import build_network


def minimiser(counts, frequencies, xi):
    """The policy that minimises the loss in one state whose labels come in these counts."""
    actions = torch.repeat_interleave(torch.arange(len(counts)), torch.tensor(counts))
    logits = torch.zeros(len(counts), dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([logits], lr=0.05)
    for _ in range(1200):
        optimizer.zero_grad()
        peer_loss(
            logits.expand(len(actions), -1), actions, torch.tensor(frequencies).double(), xi
        ).loss.backward()
        optimizer.step()
    return logits.softmax(0).detach().numpy()


@pytest.mark.parametrize(
    ("counts", "frequencies", "xi"),
    [
        ([7, 2, 1], [1 / 3] * 3, 0.0),
        ([5, 3, 2], [1 / 3] * 3, 0.5),
        ([7, 2, 1], [1 / 3] * 3, 0.5),
        ([5, 4, 1], [0.2, 0.2, 0.6], 1.2),
    ],
)
def test_minimiser_is_the_closed_form(counts, frequencies, xi):
    expected = np.maximum(np.array(counts) / sum(counts) - xi * np.array(frequencies), 0)
    assert minimiser(counts, frequencies, xi) == pytest.approx(expected / expected.sum(), abs=2e-3)


def test_large_xi_removes_the_right_action_when_actions_are_skewed():
    assert minimiser([7, 2, 1], [0.9, 0.05, 0.05], 1.0) == pytest.approx([0, 0.75, 0.25], abs=2e-3)


def test_peer_term_is_the_mean_over_all_pairs():
    torch.manual_seed(0)
    logits, actions = torch.randn(9, 4).double(), torch.randint(4, (9,))
    pairs = [-torch.log(logits[j].softmax(0)[actions[k]] + 1e-8) for j in range(9) for k in range(9)]
    parts = peer_loss(logits, actions, torch.bincount(actions, minlength=4).double() / 9, 0.3)
    assert parts.peer.item() == pytest.approx(np.mean(pairs))
    assert parts.loss.item() == pytest.approx(parts.cross_entropy.item() - 0.3 * np.mean(pairs))


def test_epsilon_bounds_the_peer_term_only():
    parts = peer_loss(torch.tensor([[0.0, -200.0]]), torch.tensor([1]), torch.tensor([0.0, 1.0]), 1.0)
    assert parts.cross_entropy.item() == pytest.approx(200)
    assert parts.peer.item() == pytest.approx(-np.log(1e-8))


def test_xi_zero_is_imitations_loss():
    env = resolve("CartPole-v1", {})
    network = build_network(env, architecture_for(env, (16,)), initialise=False)
    observations, actions = torch.randn(32, 4), torch.randint(2, (32,))
    theirs = BehaviorCloningLossCalculator(ent_weight=0, l2_weight=0)(network, observations, actions).loss
    ours = peer_loss(network.logits(observations), actions, torch.tensor([0.3, 0.7]), 0.0).loss
    assert ours.item() == pytest.approx(theirs.item(), rel=1e-6)
