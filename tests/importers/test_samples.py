"""Real public files, which the project does not ship. PEERPL_SAMPLES names the folder that holds them."""

import os
import re
from pathlib import Path

import av
import numpy as np
import pytest

import peerpl
from builders import QUIET, imported
from peerpl.envs.spec import EnvSpec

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
    ("name", "counts", "total"),
    [
        ("pusht/pusht_cchi_v7_replay.zarr", (206, 25_650, None), None),
        ("lerobot/pusht-v3-video", (4, 579, None), 286_518),
        ("lerobot/pusht-v3-images", (2, 316, 124.03), 157_042),
        ("lerobot/robot_sim.PickNPlace", (5, 2096, 1), None),
    ],
)
def test_peoples_and_robots_datasets(tmp_path, name, counts, total):
    facts, episodes = imported(SAMPLES / name, tmp_path)
    assert (facts["episodes"], facts["steps"], facts["mean_return"]) == pytest.approx(counts, abs=0.005)
    assert total in (None, sum(episode.actions.sum() for episode in episodes))
    assert (facts["env_spec"]["action_space"]["type"], facts["env_spec"]["teleoperated"]) == ("box", True)


@pytest.mark.parametrize("name", ["pusht-v3-video", "robot_sim.PickNPlace"])
def test_every_frame_is_that_of_its_video_decoded_from_the_start(tmp_path, name):
    episodes = imported(source := SAMPLES / "lerobot" / name, tmp_path)[1]
    for camera in episodes[0].space.cameras:
        ours = (frame for episode in episodes for frame in camera.frames(episode.observations))
        videos = map(av.open, sorted(source.glob(f"videos/**/{camera.key}/**/*.mp4")))
        theirs = (frame.to_ndarray(format="rgb24") for video in videos for frame in video.decode(video=0))
        assert all(np.array_equal(one, other) for one, other in zip(ours, theirs, strict=True))


@pytest.mark.parametrize("kind", ["video", "images"])
def test_each_frame_shows_the_pusher_where_the_state_of_its_step_has_it(tmp_path, kind):
    for episode in imported(SAMPLES / f"lerobot/pusht-v3-{kind}", tmp_path)[1]:
        frames, state = (
            episode.parts["observation.images.top"].astype(int),
            episode.parts["observation.state"],
        )
        blue = frames[..., 2] - frames[..., 0] > 90
        shows = blue.any(axis=(1, 2))  # unless the block hides it
        seen = np.array([np.argwhere(one).mean(axis=0)[::-1] + 0.5 for one in blue[shows]]) * 512 / 96
        errors = [np.abs(seen - np.roll(state, shift, 0)[shows])[1:-1].mean() for shift in (-1, 0, 1)]
        assert errors[1] < min(512 / 96 / 2, errors[0], errors[2])


CART, SWING = {"env": "CartPole-v1"}, {"env": "Pendulum-v1"}
CART_COUNTS, SWING_COUNTS, CLEAN_COUNTS = (6, 145, 24.17), (3, 600, -1081.15), (20, 2000, 100)
CART_LOGS = "not_done.npz autoreset_rows.npz unfilled_buffer.npz csv_per_episode array_per_key steps.jsonl"
SWING_LOGS = (
    "group_per_episode.h5 lerobot.csv lerobot.parquet time_limits_unflagged.npz episodes_first.npz "
    "terminal_two.npz"
)
CLEAN_LOGS = "clean clean_continuous totals_row timestamp timestamp_signal rare_once rare_random"


@pytest.mark.parametrize(
    ("name", "settings", "counts"),
    [
        *((name, CART, CART_COUNTS) for name in CART_LOGS.split()),
        *((name, SWING, SWING_COUNTS) for name in SWING_LOGS.split()),
        *((f"{name}.csv", {}, CLEAN_COUNTS) for name in CLEAN_LOGS.split()),
        ("dummy_first_action.npz", {**SWING, "shift": True}, SWING_COUNTS),
        ("nan_first_action.npz", {**SWING, "shift": True}, SWING_COUNTS),
        ("episodes_first_no_rewards.npz", SWING, (3, 600, None)),
        ("parallel_envs.csv", CART, (10, 180, 18)),
        ("parallel_envs.npz", CART, (10, 180, 18)),
        ("prefixed_keys.npz", CART, (1, 145, None)),
        ("word_actions.csv", {**CART, "action_names": "left,right"}, CART_COUNTS),
        ("lander_operators.parquet", {"observations": "x..leg_r"}, (60, 8345, 40.87)),
        ("flags_inside_id.csv", {}, (6, 155, 25.83)),
        ("accented_ids.csv", {}, (2, 40, None)),
        ("wrapped_vector.csv", {}, (1, 120, None)),
        ("path_and_vector.csv", {"observations": 2, "actions": 3}, (1, 50, None)),
        ("newest_first.csv", {"reverse": True}, CLEAN_COUNTS),
        ("newest_first.csv", {}, CLEAN_COUNTS),
        ("three_nans.csv", {}, CLEAN_COUNTS),
        ("three_nans.csv", {"drop_missing": "episodes"}, (17, 1700, 100)),
    ],
)
def test_logs(tmp_path, name, settings, counts):
    facts, _ = imported(SAMPLES / "logs" / name, tmp_path, **settings)
    mean = facts["mean_return"] and round(facts["mean_return"], 2)
    assert ((facts["episodes"], facts["steps"], mean), facts["warnings"]) == (counts, [])


@pytest.mark.parametrize(
    ("name", "spaces"),
    [
        ("gripper.csv", "Box((2,), float64) Mixed(number, number, [0, 1])"),
        ("sensor_counts.csv", "Box((1,), float64) Discrete(2)"),
        ("servo_actions.csv", "Box((2,), float64) Box((1,), float64)"),
        ("one_hot_actions.csv", "Box((3,), float64) Discrete(3)"),
    ],
)
def test_the_spaces_of_logs(tmp_path, name, spaces):
    env = EnvSpec.model_validate(imported(SAMPLES / "logs" / name, tmp_path)[0]["env_spec"])
    assert f"{env.observation_space} {env.action_space}" == spaces


@pytest.mark.parametrize(
    ("name", "cell"),
    [("obs", "502 has 999999 .*'obs_0'"), ("cartpole", "501 has 9999 .*'obs_3'"), ("action", "502 has 2000")],
)
def test_the_glitches_in_logs(tmp_path, name, cell):
    (warning,) = imported(SAMPLES / "logs" / f"{name}_glitch.csv", tmp_path)[0]["warnings"]
    assert re.search(cell, warning)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("pair_actions.csv", {}, "two whole numbers"),
        ("pair_states.csv", {}, "two whole numbers"),
        ("path_and_vector.csv", {"observations": 1, "actions": 2}, "img/0000.jpg"),
        ("locale_driving.csv", {"observations": 7, "actions": "4..6"}, "decimal commas"),
        ("dummy_first_action.npz", SWING, "--shift"),
        ("nan_first_action.npz", SWING, "--shift"),
        ("state_column.csv", {}, "--observations"),
        ("unquoted_vector.csv", {}, "Put quotes"),
        ("word_actions.csv", CART, "--action-names"),
        ("next_equals_current.csv", {}, "repeats the current one"),
        ("missing_actions.csv", {}, "no end flags .2 actions blank"),
        ("float32_max.csv", {}, "finite but too large"),
        ("space_thousands.csv", {}, "'1 250.5'"),
    ],
)
def test_logs_that_are_refused(tmp_path, name, settings, cause):
    with pytest.raises(peerpl.PeerPLError, match=cause):
        imported(SAMPLES / "logs" / name, tmp_path, **settings)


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
