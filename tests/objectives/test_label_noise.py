"""The statistics of held-out predictions, on probabilities that need no training."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from peerpl.objectives.confusion import biased_confusion, symmetric_confusion
from peerpl.objectives.evidence import doubt_about
from peerpl.objectives.label_floors import choose_xi, label_floors
from peerpl.objectives.neighbours import nearest_elsewhere
from peerpl.objectives.noise_estimate import estimate_noise


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def drawn(probabilities, rng):
    return (rng.random((len(probabilities), 1)) > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)


def binary(chance):
    return np.column_stack([1 - chance, chance])


def through(confusion, steps, rng):
    """What a clone that is unsure near its boundaries predicts, and the labels."""
    scores = rng.normal(size=(steps, len(confusion)))
    return softmax(3 * scores, axis=1) @ confusion, drawn(confusion[scores.argmax(axis=1)], rng)


def overwritten(size, rate):
    return biased_confusion(rate * np.eye(size)[1])


def nearby(states, labels):
    return labels[nearest_elsewhere(states[:, None], np.arange(len(states)) % 5)]


def xi_of(probabilities, labels, states=None):
    neighbours = np.full_like(labels, -1) if states is None else nearby(states, labels)
    return choose_xi(probabilities[:, None], labels[:, None], neighbours[:, None])


def test_floors_are_the_rates_of_biased_noise(rng):
    floors = label_floors(*through(biased_confusion(np.array([0.1, 0.4, 0])), 20_000, rng))
    assert floors.rates == pytest.approx([0.1, 0.4, 0], abs=0.015)


@pytest.mark.parametrize("size", [2, 3, 5])
@pytest.mark.parametrize("rate", [0.4, 0.6])
def test_biased_noise_gets_the_peer_term(size, rate, rng):
    assert xi_of(*through(overwritten(size, rate), 1000, rng)) >= 0.75


def test_one_biased_dimension_is_enough(rng):
    dimensions = [through(confusion, 2000, rng) for confusion in (np.eye(5), overwritten(5, 0.5))]
    probabilities, labels = (np.stack(arrays, axis=1) for arrays in zip(*dimensions, strict=True))
    assert choose_xi(probabilities, labels, np.full_like(labels, -1)) >= 0.75


def test_clean_labels_that_the_clones_fit_badly_are_not_taken_for_biased_ones(rng):
    states = rng.normal(size=3000)
    clone = binary(0.5 + 0.5 * expit(5 * states))
    assert xi_of(clone, (states > 0) | drawn(binary(np.full(3000, 0.5)), rng), states) > 0
    assert xi_of(clone, ((states > 0) | (10 * states % 1 < 0.5)).astype(int), states) == 0


@pytest.mark.parametrize(("size", "rate"), [(2, 0), (21, 0), (2, 0.3), (5, 0.5)])
def test_clean_labels_and_symmetric_noise_keep_plain_bc(size, rate, rng):
    assert xi_of(*through(symmetric_confusion(rate, size), 5000, rng)) == 0


@pytest.mark.parametrize("band", [(0.92, 1), (0.75, 0.92), (0.8, 1)])
@pytest.mark.parametrize("steps", [1000, 20_000])
def test_a_rare_action_with_noisy_labels_keeps_plain_bc(band, steps, rng):
    states = rng.random(steps)
    chance = np.abs((states > 0.92) - 0.35 * ((band[0] < states) & (states < band[1])))
    blurred = binary(0.8 * chance + 0.05 * states)
    assert xi_of(blurred, drawn(binary(chance), rng)) == 0


def test_unpredictable_labels_and_tiny_files_keep_plain_bc(rng):
    assert xi_of(binary(rng.uniform(0.1, 0.4, 2000)), (rng.random(2000) < 0.25).astype(int)) == 0
    assert xi_of(*through(overwritten(2, 0.6), 100, rng)) == 0


@pytest.mark.parametrize(
    "confusion",
    [
        [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.0, 0.4, 0.6]],
        [[0.4, 0.6, 0.0], [0.0, 1.0, 0.0], [0.0, 0.6, 0.4]],  # the most frequent label is always 1
    ],
)
def test_the_matrix_is_recovered_from_true_probabilities(confusion, rng):
    confusion, intended = np.array(confusion), rng.choice(3, 30_000, p=[0.5, 0.3, 0.2])
    labels = drawn(confusion[intended], rng)
    estimate = estimate_noise(confusion[intended], labels)
    np.testing.assert_allclose(estimate.confusion, confusion, atol=0.02)
    assert estimate.priors == pytest.approx([0.5, 0.3, 0.2], abs=0.02)
    assert estimate.rate == pytest.approx((labels != intended).mean(), abs=0.01)


def test_thousands_of_actions_get_rows_only_where_there_is_evidence():
    labels = np.arange(100) % 2 * 7
    estimate = estimate_noise(np.float32(labels[:, None] == np.arange(4096)), labels)
    assert (estimate.known.tolist(), estimate.confusion.shape, estimate.rate) == ([0, 7], (2, 4096), 0)


@pytest.mark.parametrize("count", [1, 20, 600])
def test_a_label_that_nothing_predicts_is_never_the_likely_action(count, rng):
    labels = (rng.permutation(2000) < count).astype(int)
    estimate = estimate_noise(binary(rng.uniform(0.5, 1.5, 2000) * count / 2000), labels)
    assert not estimate.intended.any()
    assert estimate.rate is None or estimate.rate < 0.001


def doubt(states, probabilities, labels, halved=0.0):
    """`halved` is how much higher the rate of the weaker clones is."""
    estimate = estimate_noise(probabilities, labels)
    return doubt_about(estimate, estimate.rate + halved, probabilities, labels, nearby(states, labels))


def test_a_stochastic_expert_has_a_rate_unless_the_clones_are_at_fault(rng):
    states = rng.normal(size=3000)
    labels = drawn(expert := binary(expit(1.5 * states)), rng)
    assert doubt(states, expert, labels) is None
    assert doubt(states, expert, labels, halved=0.08) == "unsettled"
    assert doubt(states, binary(expit(0.2 * states)), labels) == "unsettled"
    assert doubt(states, binary(expit(10 * states)), labels) == "memorised"


def test_a_pattern_that_the_clones_missed_is_not_noise(rng):
    states = rng.normal(size=3000)
    clone = binary(expit(1.5 * states))
    labels = (clone[:, 1] > 10 * states % 1).astype(int)  # as frequent as the clone says, but no chance
    assert doubt(states, clone, labels) == "pattern"


def test_a_neighbour_is_the_nearest_of_another_group():
    points = np.array([[0.0], [0.1], [1], [5]])
    assert nearest_elsewhere(points, np.array([0, 0, 1, 2])).tolist() == [2, 2, 1, 2]
    assert nearest_elsewhere(points, np.zeros(4)).tolist() == [-1] * 4
