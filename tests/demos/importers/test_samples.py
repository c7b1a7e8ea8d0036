"""Real public files, which the project does not ship. PEERPL_SAMPLES names the folder that holds them."""

import os
from pathlib import Path

import pytest

import peerpl
from builders import QUIET, imported

SAMPLES = Path(os.environ.get("PEERPL_SAMPLES", ""))
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not SAMPLES.name, reason="PEERPL_SAMPLES is not set")]

FILES = {
    "sb2/expert_cartpole.npz": ("CartPole-v1", 100, 49_527, 495.27),
    "imitation/cartpole_final.npz": ("CartPole-v1", 57, 26_964, 473.05),
    "d3rlpy/cartpole_v1.1.0.h5": ("CartPole-v0", 1582, 99_866, 63.13),
    "d3rlpy/pendulum_v1.1.0.h5": ("Pendulum-v1", 500, 99_500, -180.48),
    "minari/door-human-v2": ("AdroitHandDoor-v1", 25, 6729, 802.81),
    "d4rl/expert_no_aug_5k.hdf5": ("NotInstalled-v0", 10, 5000, 240.13),
    "csv/acrobot_dataset.csv": ("Acrobot-v1", 30, 9804, -326.23),
    "made/cartpole-hdf5-v0": ("CartPole-v1", 12, 268, 22.33),
    "made/cartpole-arrow-v0": ("CartPole-v1", 12, 268, 22.33),
    "made/pong-jpeg-hdf5-v0": ("ALE/Pong-v5", 2, 80, 0),
    "made/d3rlpy-v2-cartpole.h5": ("CartPole-v1", 12, 188, 15.67),
    "made/sb2-atari/logs/expert.npz": ("PongNoFrameskip-v4", 2, 74, 0),
}


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("name", FILES)
def test_counts_and_returns(tmp_path, name, named):
    env, *expected = FILES[name]
    imported(SAMPLES / name, tmp_path, env=env if named else None)
    facts = peerpl.inspect(tmp_path / "imported.h5")
    assert [facts["episodes"], facts["steps"], round(facts["mean_return"], 2)] == expected
    policy = peerpl.train_bc(
        tmp_path / "imported.h5", tmp_path / "p", peerpl.BCConfig(steps=2, batch_size=4), runtime=QUIET
    )
    assert peerpl.inspect(policy)["training"]["demos"]["steps"] == expected[1]


@pytest.mark.parametrize(
    ("name", "least"),
    [
        ("sb2/expert_cartpole.npz", 450),
        ("csv/acrobot_dataset.csv", -326),
        ("d3rlpy/pendulum_v1.1.0.h5", -250),
    ],
)
def test_a_default_clone(tmp_path, name, least):
    imported(SAMPLES / name, tmp_path, env=FILES[name][0])
    scores = peerpl.evaluate(
        peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", runtime=QUIET), runtime=QUIET
    )
    print(f"{name}: sampled {scores.sampled.mean:.1f}, greedy {scores.greedy.mean:.1f}")
    assert scores.greedy.mean > least


@pytest.mark.parametrize(
    ("name", "env", "vecnormalize", "episodes", "expected"),
    [
        ("sb3/cartpole_model.zip", "CartPole-v1", None, 20, pytest.approx(500)),
        (
            "sb3/ppo-MountainCar-v0/MountainCar-v0.zip",
            "MountainCar-v0",
            None,
            20,
            pytest.approx(-103, abs=12),
        ),
        ("sb3/ppo-MountainCar-v0/MountainCar-v0.zip", "MountainCar-v0", "none", 20, pytest.approx(-200)),
        ("made/ppo-pong-weak.zip", "Pong", None, 2, pytest.approx(20, abs=2)),
    ],
)
def test_outside_experts(name, env, vecnormalize, episodes, expected):
    config, runtime = peerpl.EvaluateConfig(env=env, episodes=episodes), QUIET.replace(trust_pickle=True)
    scores = peerpl.evaluate(SAMPLES / name, config, vecnormalize=vecnormalize, runtime=runtime)
    print(f"{name}: sampled {scores.sampled.mean:.1f}, greedy {scores.greedy.mean:.1f}")
    assert scores.greedy.mean == expected
