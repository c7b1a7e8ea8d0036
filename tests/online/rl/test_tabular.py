import numpy as np
import pytest
import safetensors.numpy

import peerpl
from builders import QUIET
from peerpl import PeerPLError, RLConfig
from peerpl.envs.finite import finite_mdp
from peerpl.envs.random_mdp import RandomMDP
from peerpl.envs.registry import resolve

NOISE = {"e_minus": 0.1, "e_plus": 0.3, "xi": 1, "gamma": 0.7}


def optimal_policy(table, gamma):
    """Value iteration, written out on the environment's own table."""
    values = np.zeros(len(table))
    for _ in range(200):
        q = np.array(
            [[sum(p * (r + gamma * values[s]) for p, s, r, _ in pair) for pair in row] for row in table]
        )
        values = q.max(axis=1)
    return q.argmax(axis=1), np.diff(np.sort(q)[:, -2:]).min()


@pytest.mark.parametrize("mdp_seed", [6, 18])
@pytest.mark.parametrize(("algo", "steps"), [("q-learning", 15_000), ("phased-vi", 1_500_000)])
def test_peer_rewards_reach_the_optimal_policy_of_a_continuing_mdp(tmp_path, algo, steps, mdp_seed):
    kwargs = {"states": 5, "actions": 2, "seed": mdp_seed}
    best, margin = optimal_policy(RandomMDP(**kwargs).P, NOISE["gamma"])
    assert margin > 0.2  # the best action is no toss-up anywhere
    explore = {"epsilon": 0.9} if algo == "q-learning" else {}
    config = RLConfig(
        env="RandomMDP-v0", env_kwargs=kwargs, algo=algo, steps=steps, seeds=2, **NOISE, **explore
    )
    metrics = peerpl.train_rl(tmp_path, config, runtime=QUIET)
    assert metrics["value_gap"]["per_seed"] == [0, 0]
    for seed in (0, 1):
        actions, _ = peerpl.load_policy(tmp_path / f"seed-{seed}.safetensors").predict(
            range(5), deterministic=True
        )
        np.testing.assert_array_equal(actions, best)


def test_phased_values_are_the_true_ones_scaled_and_shifted(tmp_path):
    """Lemma A1: Q = (1 - e- - e+)(Q* - mean r / (1 - gamma))."""
    config = RLConfig(env="RandomMDP-v0", algo="phased-vi", phases=20, steps=3_000_000, **NOISE)
    peerpl.train_rl(tmp_path, config, runtime=QUIET)
    q = safetensors.numpy.load_file(tmp_path / "seed-0.safetensors")["actor.0.weight"].T
    mdp = finite_mdp(resolve("RandomMDP-v0", {}))
    expected = 0.6 * (mdp.action_values(mdp.values(0.7), 0.7) - mdp.rewards.mean() / 0.3)
    np.testing.assert_allclose(q, expected, atol=0.04)


@pytest.mark.parametrize("algo", ["q-learning", "phased-vi"])
def test_toy_text(tmp_path, algo):
    steps = 6000 if algo == "q-learning" else 64 * 50
    config = RLConfig(
        env="FrozenLake-v1", env_kwargs={"is_slippery": False}, algo=algo, reward="true", steps=steps
    )
    assert peerpl.train_rl(tmp_path, config, runtime=QUIET)["r_avg"]["mean"] >= 0.6
    assert peerpl.evaluate(tmp_path / "seed-0.safetensors", runtime=QUIET).greedy.mean == 1


def test_q_learning_needs_no_table_and_phased_vi_does(tmp_path):
    config = RLConfig(env="Match-v0", algo="q-learning", steps=2000, levels=(0, 1), noise=0.1, gamma=0)
    peerpl.train_rl(tmp_path, config, runtime=QUIET)
    assert peerpl.evaluate(tmp_path / "seed-0.safetensors", runtime=QUIET).greedy.mean == 20
    with pytest.raises(PeerPLError, match="needs a transition table"):
        peerpl.train_rl(tmp_path, config.replace(algo="phased-vi"), runtime=QUIET)
