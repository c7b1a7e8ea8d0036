"""The critic and the peer ratio, against exact values."""

import numpy as np
import pytest
import torch
from scipy.optimize import brentq

import peerpl
from builders import QUIET, reach, scripted_demos, stopping_at, store_of, tabular_demos, write_demos
from peerpl import BCConfig, PeerPLError
from peerpl.demos.episode import Episode
from peerpl.envs.spaces import DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.objectives.advantages import advantage_weights
from peerpl.offline.learners import critic
from peerpl.offline.pairs import TrainingData
from peerpl.offline.weighers import draws_for
from peerpl.runtime.compute import torch_threads

# In state 0, action 0 stops for 3 and action 1 goes on. In state 1, action 0 pays 1 and stays, and action 1
# stops for nothing. Every stay is cut off, which must not count as an end.
STEPS = [
    (0, 0, 3, 0, "terminated"),
    (0, 1, 0, 1, "truncated"),
    (1, 0, 1, 1, "truncated"),
    (1, 1, 0, 0, "terminated"),
]
TABLE = EnvSpec(id=None, observation_space=DiscreteSpace(n=2), action_space=DiscreteSpace(n=2))


def expectile(values, tau=0.7):
    return brentq(lambda v: np.sum(np.where(values > v, tau, 1 - tau) * (values - v)), -1e3, 1e3)


def test_the_critic_finds_the_exact_values_of_a_small_mdp(tmp_path):
    q = np.zeros((2, 2))
    for _ in range(60):
        v = [expectile(row) for row in q]
        for state, action, reward, after, ending in STEPS:
            q[state, action] = reward + 0.99 * v[after] * (ending == "truncated")
    episodes = [
        Episode(
            stored=np.array([s, after]), actions=np.array([a]), rewards=np.array([r], float), ending=ending
        )
        for s, a, r, after, ending in STEPS
    ]
    with peerpl.open_demos(write_demos(tmp_path / "d", TABLE, episodes)) as reader, torch_threads(1):
        data = TrainingData(store_of(reader), np.arange(4), None, QUIET, clone_steps=100)
        found_q, found_v = critic.Critic(data, 0.99, 0.7, torch.device("cpu")).learn()
    assert q[1, 0] > 3  # it would be 1 if being cut off were an end
    assert found_q == pytest.approx(q.ravel(), abs=0.05)
    assert found_v[[0, 2]] == pytest.approx(v, abs=0.05)


@pytest.mark.parametrize(
    ("declared", "ended"),
    [({}, [1, 1, 0, 1]), ({"step_limit": 4}, [0, 1, 0, 1]), ({"unflagged": "truncated"}, [0, 0, 0, 1])],
)
def test_an_episode_ends_as_it_is_flagged_or_else_as_the_file_declares(tmp_path, declared, ended):
    episodes = [
        Episode(stored=np.zeros(n, int), actions=np.zeros(n, int), rewards=np.eye(n)[-1], ending=ending)
        for n, ending in ((4, None), (2, None), (4, "truncated"), (4, "terminated"))
    ]
    with peerpl.open_demos(
        write_demos(tmp_path / "d", TABLE.model_copy(update=declared), episodes)
    ) as reader:
        assert store_of(reader).is_terminal.tolist() == ended


def test_the_last_reward_counts_where_a_cut_off_episode_has_no_final_observation(tmp_path):
    actions = np.random.default_rng(0).integers(2, size=(100, 2))
    episodes = [
        Episode(stored=np.arange(2), actions=own, rewards=own * [0.0, 1.0], ending="truncated")
        for own in actions
    ]
    with peerpl.open_demos(write_demos(tmp_path / "d", TABLE, episodes)) as reader, torch_threads(1):
        config = BCConfig(weights=["advantage"], xi=0, steps=60).for_data(TABLE, 200)
        (draws,) = draws_for(store_of(reader), np.arange(200), [config], QUIET)
    assert np.average(actions[:, 1], weights=draws.weights[1::2]) > 0.9


@pytest.mark.parametrize(
    ("progress", "successes", "best"),
    [(False, [None] * 3, 60), (True, [None] * 3, 20), (True, [False, True, True], 40)],
)
def test_the_quick_are_best_only_where_rewards_are_declared_progress(tmp_path, progress, successes, best):
    episodes = [
        Episode(
            stored=np.zeros(n, int),
            actions=np.zeros(n, int),
            rewards=np.linspace(0, 1, n),
            ending="terminated",
            success=success,
        )
        for n, success in zip((20, 40, 60), successes, strict=True)
    ]
    env = TABLE.model_copy(update={"progress": progress})
    with peerpl.open_demos(write_demos(tmp_path / "d", env, episodes)) as reader:
        config = BCConfig(xi=0, top=0.3, steps=1)
        assert len(draws_for(store_of(reader), np.arange(120), [config], QUIET)[0].steps) == best


@pytest.mark.parametrize(("length", "glitch"), [(1, 0), (5, 0), (5, -9999)])
def test_the_advantage_follows_the_rewards_of_a_log_without_endings(tmp_path, length, glitch):
    """With no glitch, only the last step pays. Action 1 earns about 1 more than action 0."""
    rng = np.random.default_rng(0)
    actions = rng.integers(2, size=(100, length))
    states = np.int64(np.arange(length) == length - 1)
    rewards = (actions + rng.normal(0, 0.1, actions.shape)) * (1 if glitch else states)
    rewards[actions[:, 0].argmax(), 0] += glitch
    episodes = [Episode(stored=states, actions=a, rewards=r) for a, r in zip(actions, rewards, strict=True)]
    with peerpl.open_demos(write_demos(tmp_path / "d", TABLE, episodes)) as reader:
        config = BCConfig(xi=0, weights=["advantage"], steps=25)
        (draws,) = draws_for(store_of(reader), np.arange(actions.size), [config], QUIET)
    paid = slice(None) if glitch else slice(length - 1, None, length)
    assert np.average(actions.ravel()[paid], weights=draws.weights[paid]) > 0.9


def test_advantage_weights_are_capped():
    weights = advantage_weights(np.float32([-1, 0, 0.5, 1e30]), beta=2)
    assert weights == pytest.approx([np.exp(-2), 1, np.e, 20])


def test_the_peer_ratio_gives_peerbcs_minimiser(tmp_path):
    counts = np.array([[50, 40, 10], [20, 70, 10], [10, 50, 40]])
    wanted = (counts / 100 - 0.6 * counts.sum(0) / 300).clip(0) / 0.4
    config = BCConfig(xi=0.6, weights=["peer"], steps=400, lr=0.1, hidden=(), validation=0)
    policy = peerpl.train_bc(tabular_demos(tmp_path / "d", counts), tmp_path / "p", config, runtime=QUIET)
    found = peerpl.load_policy(policy).probabilities([0, 1, 2])
    assert found == pytest.approx(wanted / wanted.sum(1, keepdims=True), abs=0.04)


@pytest.fixture(scope="module")
def stuck(tmp_path_factory):
    """Reach-v0, where 60% of the actions are one and the same."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("stuck") / "d.h5"
    return scripted_demos(path, "Reach-v0", lambda seen: reach(seen) if rng.random() < 0.4 else [-1, 0], 60)


def test_a_point_head_selects_its_xi_as_weights(stuck, tmp_path):
    config = BCConfig(head="point", steps=150, hidden=(16,))
    policy = peerpl.train_bc(stuck, tmp_path / "p", config, runtime=QUIET)
    trained = peerpl.inspect(policy)["training"]["config"]
    assert (trained["head"], trained["weights"], trained["xi"] > 0) == ("point", ["peer"], True)
    assert peerpl.evaluate(policy, peerpl.EvaluateConfig(episodes=5), runtime=QUIET).greedy.mean > -8


def test_a_run_that_is_killed_in_its_critic_resumes_to_the_same_bytes(stuck, tmp_path):
    config = BCConfig(xi=0, weights=["advantage"], steps=5)
    with stopping_at(12), pytest.raises(KeyboardInterrupt):
        peerpl.train_bc(stuck, tmp_path / "a", config, runtime=QUIET.replace(save_every=0))
    assert any(tmp_path.glob(".a.resume-*/weigher-0/*/snapshot*"))
    a, b = (peerpl.train_bc(stuck, tmp_path / name, config, runtime=QUIET).read_bytes() for name in "ab")
    assert a == b


def test_the_advantage_needs_rewards(tmp_path, cli):
    demos = tabular_demos(tmp_path / "d", [[2, 1], [1, 2]])
    outcome = cli("train-bc --weights advantage", demos, "--out", tmp_path / "p")
    assert outcome.err.splitlines() == [f"Error: the advantage needs rewards, and {demos} lacks them"]
    unpaid = [Episode(stored=np.arange(2), actions=np.arange(2), rewards=np.zeros(2))]
    outcome = cli(
        "train-bc --weights advantage --xi 0",
        write_demos(tmp_path / "e", TABLE, unpaid),
        "--out",
        tmp_path / "p",
    )
    assert "needs rewards that differ" in outcome.err


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"beta": 2}, "beta belongs to --weights advantage"),
        ({"weights": ["peer"], "method": "gce"}, "takes the method peer"),
        ({"weights": ["peer"], "xi": 1, "xi_schedule": "linear"}, "one xi for the whole run"),
        ({"weights": ["top", "top"]}, "twice"),
    ],
)
def test_no_setting_is_ignored(settings, cause):
    with pytest.raises(PeerPLError, match=cause):
        BCConfig(**settings)
