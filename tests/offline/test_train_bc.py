import csv

import h5py
import numpy as np
import pytest
import torch
from imitation.algorithms.bc import BC
from imitation.util import logger
from stable_baselines3.common.policies import ActorCriticPolicy

import peerpl
from builders import QUIET, store_of, tabular_demos, under_our_names, write_policy
from peerpl import BCConfig, PeerPLError
from peerpl.demos.reader import DemosReader
from peerpl.demos.sampler import Draws
from peerpl.envs.gym_spaces import gym_space
from peerpl.envs.sb3_spaces import sb3_observations
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.networks import new_network, weights_of
from peerpl.policies.upgrade import renamed, sb3_names


def train(demos, out, log=None, runtime=QUIET, **settings):
    return peerpl.train_bc(demos, out, BCConfig(**{"xi": 0.5, **settings}), log=log, runtime=runtime)


def learnt_table(tmp_path, counts, xi):
    demos = tabular_demos(tmp_path / "d", counts)
    policy = train(demos, tmp_path / "p", xi=xi, hidden=(), steps=700, lr=0.05, batch_size=np.sum(counts))
    return peerpl.load_policy(policy).probabilities(np.arange(len(counts)))


@pytest.mark.parametrize("xi", [0, 0.5, 1.2])
def test_the_stage_reaches_the_closed_form(tmp_path, xi):
    counts = np.array([[12, 6, 2], [2, 11, 7], [8, 2, 10]])
    expected = np.maximum(counts / 20 - xi * counts.sum(axis=0) / 60, 0)
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(learnt_table(tmp_path, counts, xi), expected, atol=0.02)


def test_xi_one_cancels_a_bias_that_defeats_greedy_bc(tmp_path):
    counts = [[9, 11, 0], [0, 20, 0], [0, 11, 9]]  # state s wants action s, and 1 overwrites 55% of labels
    assert learnt_table(tmp_path, counts, xi=0).argmax(axis=1).tolist() == [1, 1, 1]
    np.testing.assert_allclose(learnt_table(tmp_path, counts, xi=1), np.eye(3), atol=0.01)


@pytest.mark.parametrize("xi", [0, 0.5])
def test_imitations_bc_with_our_loss_trains_the_weights_that_we_do(demos, tmp_path, xi):
    settings = {"steps": 40, "batch_size": 32, "lr": 1e-3, "lr_schedule": "constant", "seed": 4}
    header, ours = load_checkpoint(
        train(demos, tmp_path / "p", xi=xi, validation=0, standardise=False, **settings)
    )
    with DemosReader(demos) as reader:
        store, trajectories = store_of(reader), peerpl.to_trajectories(demos)
    steps = Draws(np.arange(reader.steps), 4).between(0, 40 * 32).reshape(40, 32)
    spaces = sb3_observations(store.env), gym_space(store.env.action_space)
    policy, names = ActorCriticPolicy(*spaces, lambda _: 0), sb3_names(2)
    start = weights_of(new_network(store.env, header.architecture, seed=4))
    policy.load_state_dict(
        {name: start.get(renamed(name, names), one) for name, one in policy.state_dict().items()}
    )
    stock = BC(
        observation_space=spaces[0],
        action_space=spaces[1],
        policy=policy,
        demonstrations=[{"obs": store.observations(own), "acts": store.actions[own]} for own in steps],
        ent_weight=0,
        rng=np.random.default_rng(0),
        device="cpu",
        custom_logger=logger.configure(tmp_path, []),
    )
    if xi:
        stock.loss_calculator = peerpl.PeerLossCalculator(xi, trajectories)
    stock.train(n_batches=40, progress_bar=False)
    theirs = under_our_names(policy)
    torch.testing.assert_close(weights_of(ours), {name: theirs[name] for name in start}, atol=1e-5, rtol=0)


def test_bytes_depend_on_the_seed_and_nothing_else(demos, tmp_path):
    first = train(demos, tmp_path / "a", steps=30).read_bytes()
    torch.manual_seed(99)
    state = torch.get_rng_state()
    assert train(demos, tmp_path / "b", steps=30, runtime=QUIET.replace(save_every=0)).read_bytes() == first
    assert torch.equal(state, torch.get_rng_state())
    assert train(demos, tmp_path / "c", steps=30, seed=1).read_bytes() != first


def test_curves_hold_the_loss_parts_and_follow_the_schedule(demos, tmp_path):
    policy = train(
        demos,
        tmp_path / "p",
        tmp_path / "log.csv",
        steps=250,
        xi=0.4,
        xi_schedule="window",
        xi_span=(0.4, 0.8),
    )
    curve = peerpl.inspect(policy)["curve"]
    with (tmp_path / "log.csv").open() as file:
        assert [{k: float(v) for k, v in row.items()} for row in csv.DictReader(file)] == curve
    assert [(point["step"], point["xi"]) for point in curve] == [(100, 0), (200, 0.4), (250, 0)]
    for point in curve:
        assert 0.3 < point["cross_entropy"] < 1
        for part in ("", "val_"):
            expected = point[f"{part}cross_entropy"] - point["xi"] * point[f"{part}peer"]
            assert point[f"{part}loss"] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("lr", [1e6, 1e38])
def test_divergence_stops_the_run_and_keeps_the_old_output(demos, tmp_path, lr):
    (tmp_path / "p").write_text("earlier")
    with pytest.raises(PeerPLError, match="diverged at step"):
        train(demos, tmp_path / "p", lr=lr, runtime=QUIET.replace(save_every=0, force=True))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("p", "earlier")]


def test_channel_last_images_are_learnt_by_the_cnn(tmp_path):
    """A random demonstrator whose labels are then set to the lit channel."""
    config = peerpl.RecordConfig(episodes=6)
    demos = peerpl.record(write_policy(tmp_path / "random", "Lamp-v0"), tmp_path / "d", config, runtime=QUIET)
    with h5py.File(demos, "r+") as file:
        lit = file["observations"][:, 0, 0].argmax(axis=1)
        file["actions"][:] = np.delete(lit, file["episodes/observations_end"][:] - 1)
    policy = train(demos, tmp_path / "p", steps=20, batch_size=16, lr=1e-3)
    assert peerpl.inspect(policy)["architecture"]["encoder"] == "nature-cnn"
    assert peerpl.evaluate(policy, peerpl.EvaluateConfig(episodes=3), runtime=QUIET).greedy.mean == 10
