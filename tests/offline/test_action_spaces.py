"""Continuous and multi-discrete actions, dictionaries of observations, and standardisation."""

import numpy as np
import pytest
import torch

import peerpl
from builders import QUIET, imported, reach, scripted_demos
from peerpl import BCConfig, PeerPLError
from peerpl.envs.actions import ActionCoding, Bins
from peerpl.envs.spaces import BoxSpace
from peerpl.objectives.peer_loss import generalised_cross_entropy, peer_loss


def test_an_action_goes_to_its_nearest_bin_and_the_ends_are_exact():
    coding = ActionCoding(BoxSpace(shape=(2,), dtype="float32"), Bins(count=5, low=(-2, 3), high=(2, 3)))
    labels = coding.labels(np.array([[-9, 3], [-0.6, 3], [0.4, 3], [2, 3]]))
    assert labels.tolist() == [[0, 0], [1, 0], [2, 0], [4, 0]]
    assert coding.actions(labels).tolist() == [[-2, 3], [-1, 3], [0, 3], [2, 3]]


@pytest.mark.parametrize("sizes", [(3, 3), (2, 4)])
def test_the_loss_is_the_discrete_one_summed_over_dimensions(sizes):
    torch.manual_seed(0)
    logits, labels = torch.randn(7, 6), torch.stack([torch.randint(size, (7,)) for size in sizes], dim=1)
    shares = [torch.rand(size).softmax(0) for size in sizes]
    parts = [
        peer_loss(piece, labels[:, [d]], shares[d], 0.6, [sizes[d]])
        for d, piece in enumerate(logits.split(sizes, 1))
    ]
    expected = [first + second for first, second in zip(*parts, strict=True)]
    torch.testing.assert_close(list(peer_loss(logits, labels, torch.cat(shares), 0.6, sizes)), expected)


def test_generalised_cross_entropy_runs_from_cross_entropy_to_absolute_error():
    logits, labels = torch.tensor([[0.25, 0.75], [0.64, 0.36]]).log(), torch.tensor([[0], [0]])
    losses = [
        generalised_cross_entropy(logits, labels, torch.tensor(q), [2]).loss.item() for q in (1e-6, 0.5, 1)
    ]
    assert losses == pytest.approx([-np.log(0.25 * 0.64) / 2, (1 + 0.4) / 2, (0.75 + 0.36) / 2], abs=1e-5)


@pytest.mark.parametrize("head", [None, "bins"])
def test_a_clone_of_continuous_actions_on_dictionaries(tmp_path, head):
    demos = scripted_demos(tmp_path / "d", "Reach-v0", reach, episodes=100)
    policy = peerpl.train_bc(demos, tmp_path / "p", BCConfig(steps=400, xi=0, head=head), runtime=QUIET)
    assert peerpl.evaluate(policy, runtime=QUIET).greedy.mean > -1.5  # random actions cost 20
    seen, loaded = {"goal": [0.5, -0.5], "arm": {"heat": [1000]}}, peerpl.load_policy(policy)
    assert loaded.predict(seen, deterministic=True)[0] == pytest.approx([0.5, 1], abs=0.25)
    if head:
        assert loaded.probabilities({"goal": np.zeros((3, 2)), "arm/heat": np.ones((3, 1))}).shape == (
            3,
            2,
            21,
        )
    else:
        with pytest.raises(PeerPLError, match="--head bins"):
            loaded.probabilities(seen)
    with pytest.raises(PeerPLError, match="no key 'arm/heat'"):
        loaded.predict({"goal": [0, 0]})


def test_a_policy_that_learnt_from_some_keys_plays_with_those(tmp_path):
    goals = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    imported({"obs": {"goal": goals}, "actions": reach({"goal": goals})}, tmp_path)
    policy = peerpl.train_bc(
        tmp_path / "imported.h5", tmp_path / "p", BCConfig(steps=300, xi=0), runtime=QUIET
    )
    assert peerpl.evaluate(policy, peerpl.EvaluateConfig(env="Reach-v0"), runtime=QUIET).greedy.mean > -1.5


def test_every_stage_on_multi_discrete_actions(tmp_path):
    config = peerpl.ExpertConfig(env="Dials-v0", steps=3072, rollout_steps=32, lr=0.01, epochs=4)
    expert = peerpl.train_expert(tmp_path / "e", config, runtime=QUIET)
    demos = peerpl.record(expert, tmp_path / "d", peerpl.RecordConfig(greedy=True, noise=0.2), runtime=QUIET)
    facts = peerpl.inspect(demos)
    assert [len(counts) for counts in facts["action_counts"]] == [2, 4]
    assert facts["changed_labels"] == pytest.approx(0.2, abs=0.03)
    clone = peerpl.train_bc(demos, tmp_path / "p", BCConfig(steps=200, lr=0.01), runtime=QUIET)
    returns = [peerpl.evaluate(policy, runtime=QUIET).greedy.returns for policy in (expert, clone)]
    assert returns[0] == returns[1]
    assert np.mean(returns[0]) > 12  # random actions earn 7.5
    assert peerpl.load_policy(clone).probabilities([0, 0]).sum(axis=1) == pytest.approx([1, 1])


def test_a_continuous_expert_acts_on_its_bins(tmp_path):
    config = peerpl.ExpertConfig(env="Pendulum-v1", steps=64, rollout_steps=8, bins=5)
    expert = peerpl.train_expert(tmp_path / "e", config, runtime=QUIET)
    with peerpl.open_demos(
        peerpl.record(expert, tmp_path / "d", peerpl.RecordConfig(episodes=1), runtime=QUIET)
    ) as demos:
        assert (demos[0].actions.shape, demos[0].actions.dtype) == ((200, 1), np.float32)
        assert np.unique(demos[0].actions).tolist() == [-2, -1, 0, 1, 2]


def test_stages_that_need_discrete_actions_say_so(tmp_path):
    with pytest.raises(PeerPLError, match="needs Discrete actions"):
        peerpl.cotrain(tmp_path, peerpl.CotrainConfig(env="Pendulum-v1"), runtime=QUIET)
    with pytest.raises(PeerPLError, match="needs Discrete actions"):
        peerpl.train_rl(tmp_path, peerpl.RLConfig(env="Dials-v0"), runtime=QUIET)


def test_the_units_of_observations_do_not_matter(tmp_path):
    seen = np.column_stack([np.random.default_rng(0).normal(size=(400, 2)), np.full(400, 7.0)])
    answers = []
    for rows in (seen, seen * [1e4, 1e-4, 1] + [1e5, 0, 0]):
        imported({"obs": rows, "actions": seen[:, 0] > seen[:, 1]}, tmp_path)
        policy = peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", BCConfig(steps=50), runtime=QUIET)
        answers.append(peerpl.load_policy(policy).probabilities(rows))
        kept = peerpl.inspect(policy)["architecture"]["standardisation"]
        assert kept == {
            "mean": pytest.approx(rows.mean(axis=0)),
            "std": pytest.approx([*rows.std(axis=0)[:2], 1]),
            "limits": {},
        }
    np.testing.assert_allclose(*answers, atol=1e-4)


def test_top_learns_from_the_best_episodes_alone(tmp_path):
    episodes = [
        {"obs": np.zeros((5, 1)), "acts": [number % 4] * 5, "rews": [number % 4] * 5} for number in range(8)
    ]
    imported(episodes, tmp_path)
    config = BCConfig(method="bc", top=0.5, validation=0, steps=300, lr=0.01)
    policy = peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", config, runtime=QUIET)
    assert peerpl.load_policy(policy).probabilities([0]) == pytest.approx([0, 0, 0.5, 0.5], abs=0.02)
    imported([{"obs": np.zeros((5, 1)), "acts": [0] * 5}], tmp_path)
    with pytest.raises(PeerPLError, match="top needs rewards"):
        peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", config, runtime=QUIET)


def test_episodes_that_tie_at_the_cut_count_alike(tmp_path):
    rewards = [2, 1, 1, 1, 1, 0]
    imported(
        [{"obs": np.zeros((5, 1)), "acts": [n] * 5, "rews": [r] * 5} for n, r in enumerate(rewards)], tmp_path
    )
    config = BCConfig(method="bc", top=0.5, validation=0, steps=300, lr=0.01)
    policy = peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", config, runtime=QUIET)
    assert peerpl.load_policy(policy).probabilities([0]) == pytest.approx([1 / 3, *[1 / 6] * 4, 0], abs=0.02)


def test_gce_reaches_its_closed_form(tmp_path):
    """Its minimiser is proportional to p^(1 / (1 - q))."""
    imported({"obs": np.zeros((100, 1)), "actions": np.repeat([0, 1, 2], [50, 30, 20])}, tmp_path)
    config = BCConfig(method="gce", q=0.5, steps=300, lr=0.01, batch_size=100)
    policy = peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", config, runtime=QUIET)
    assert peerpl.load_policy(policy).probabilities([0]) == pytest.approx(
        np.array([25, 9, 4]) / 38, abs=0.005
    )
    with pytest.raises(PeerPLError, match="xi belongs to the method peer"):
        BCConfig(method="gce", xi=0.5)
