import numpy as np
import pytest
import torch

from peerpl.objectives.peer_loss import peer_loss


def loss_of(logits, actions, frequencies, xi):
    return peer_loss(logits, actions[:, None], frequencies, xi, [logits.shape[1]])


def minimiser(counts, frequencies, xi):
    """The policy that minimises the loss in one state whose labels come in these counts."""
    actions = torch.repeat_interleave(torch.arange(len(counts)), torch.tensor(counts))
    logits = torch.zeros(len(counts), dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.Adam([logits], lr=0.05)
    for _ in range(1200):
        optimizer.zero_grad()
        loss_of(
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
    parts = loss_of(logits, actions, torch.bincount(actions, minlength=4).double() / 9, 0.3)
    assert parts.peer.item() == pytest.approx(np.mean(pairs))
    assert parts.loss.item() == pytest.approx(parts.cross_entropy.item() - 0.3 * np.mean(pairs))


def test_epsilon_bounds_the_peer_term_only():
    parts = loss_of(torch.tensor([[0.0, -200.0]]), torch.tensor([1]), torch.tensor([0.0, 1.0]), 1.0)
    assert parts.cross_entropy.item() == pytest.approx(200)
    assert parts.peer.item() == pytest.approx(-np.log(1e-8))
