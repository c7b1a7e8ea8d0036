from unittest import mock

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

import peerpl
from builders import IMAGES, QUIET, VECTORS, under_our_names
from peerpl import ExpertConfig, PeerPLError
from peerpl.online import ppo
from peerpl.online.ppo import PPORun
from peerpl.policies.checkpoint import load_checkpoint

SMALL = {"env": "CartPole-v1", "num_envs": 2, "rollout_steps": 64, "epochs": 2}


def train(out, **settings):
    return peerpl.train_expert(out, ExpertConfig(**{**SMALL, **settings}), runtime=QUIET)


def weights(path):
    return load_checkpoint(path)[1].state_dict()


def test_it_trains_the_weights_that_stock_sb3_does(tmp_path):
    ours = weights(train(tmp_path / "p", steps=384, seed=3, env_kwargs={"max_episode_steps": 20}))
    envs = make_vec_env("CartPole-v1", 2, env_kwargs={"max_episode_steps": 20})
    stock = PPO("MlpPolicy", envs, n_steps=64, n_epochs=2, seed=3, device="cpu")
    stock.set_logger(Logger(None, []))
    torch.testing.assert_close(ours, under_our_names(stock.learn(384).policy), atol=1e-5, rtol=0)


def test_same_seed_same_bytes(tmp_path):
    first, again, other = (
        train(tmp_path / str(i), steps=256, seed=s).read_bytes() for i, s in enumerate([0, 0, 1])
    )
    assert first == again != other


def test_kept_checkpoints_are_the_runs_that_stop_there(tmp_path):
    train(tmp_path / "long.safetensors", steps=640, schedule_steps=1024, keep_every=200)
    kept = sorted((tmp_path / "long-checkpoints").iterdir())
    assert [peerpl.inspect(path)["training"]["steps"] for path in kept] == [256, 512, 640]
    torch.testing.assert_close(
        weights(kept[0]), weights(train(tmp_path / "s", steps=256, schedule_steps=1024))
    )


def test_a_shorter_rerun_leaves_no_checkpoints_of_the_longer_run(tmp_path):
    for steps in (384, 128):
        train(tmp_path / "p", steps=steps, keep_every=128)
    assert [path.name for path in (tmp_path / "p-checkpoints").iterdir()] == ["step-000000128.safetensors"]


def test_the_schedule_is_apart_from_the_stopping_point(tmp_path, monkeypatch):
    used, update = [], PPORun.update
    monkeypatch.setattr(ppo, "clipped_surrogate_loss", loss := mock.Mock(wraps=ppo.clipped_surrogate_loss))

    def spy(run):
        update(run)
        used.append((run.optimizer.param_groups[0]["lr"], loss.call_args.args[2]))

    monkeypatch.setattr(PPORun, "update", spy)
    train(tmp_path / "p", steps=384, schedule_steps=512, lr=0.004, clip_range=0.2)
    np.testing.assert_allclose(used, [(0.004, 0.2), (0.003, 0.15), (0.002, 0.1)])


def test_it_learns_offset_discrete_spaces_and_stops_at_the_target(tmp_path):
    path = train(tmp_path / "p", env="Match-v0", target_return=14, lr=0.003)
    curve = peerpl.inspect(path)["curve"]
    assert curve[-1]["return"] >= 14 > max(point["return"] for point in curve[:-1])
    assert curve[-1]["entropy"] < curve[0]["entropy"] == pytest.approx(np.log(3), abs=0.01)
    assert peerpl.load_policy(path).predict([5, 6, 7], deterministic=True)[0].tolist() == [-1, 0, 1]


def test_a_missed_target_is_reported(tmp_path, capsys):
    train(tmp_path / "p", steps=128, target_return=400)
    assert "400 was not reached in 128 steps" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "images", "steps"),
    [
        ({}, False, 8192),
        ({}, True, 1_400_000),
        ({"schedule_steps": 4096}, False, 4096),
        ({"target_return": 0}, False, 1_000_000),
        ({"target_return": 0}, True, 10_000_000),
    ],
)
def test_default_stopping_points(settings, images, steps):
    assert ExpertConfig(env="any", **settings).resolved(IMAGES if images else VECTORS).steps == steps


def test_a_users_own_images(tmp_path):
    facts = peerpl.inspect(train(tmp_path / "p", env="Lamp-v0", steps=32, rollout_steps=16))
    assert facts["architecture"]["encoder"] == "nature-cnn"
    assert 0 < facts["curve"][0]["return"] < 10


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lr": 1e30}, "diverged at step"),
        ({"env": "Faulty-v0", "env_kwargs": {"fault": "nan"}}, "observation with NaN"),
        ({"env": "Faulty-v0", "env_kwargs": {"fault": "reward"}}, "reward that is NaN"),
        ({"env": "Faulty-v0", "env_kwargs": {"fault": "shape"}}, r"shape \(3,\), not \(2,\)"),
        ({"env": "Faulty-v0", "env_kwargs": {"fault": "raise"}}, "failed to step: ZeroDivisionError"),
    ],
)
def test_a_run_that_goes_wrong_says_why_and_writes_nothing(tmp_path, settings, cause):
    with pytest.raises(PeerPLError, match=cause):
        train(tmp_path / "p", steps=512, **settings)
    assert not list(tmp_path.iterdir())
