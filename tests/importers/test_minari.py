"""Minari datasets are played in the task that they were recorded in, or not at all."""

import json
import shutil
import sys

import gymnasium
import h5py
import numpy as np
import pytest
from gymnasium import spaces
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from builders import imported
from peerpl import PeerPLError, open_demos
from peerpl.envs.registry import environment_for, make_simulator
from peerpl.errors import UnplayableError

SWING, TORQUE = spaces.Box(-1, 1, (3,)), spaces.Box(-2, 2, (1,))
SCREEN = spaces.Box(0, 255, (36, 36), np.uint8)


def batch(space, count):
    if isinstance(space, spaces.Dict):
        return {key: batch(part, count) for key, part in space.items()}
    return np.array([space.sample() for _ in range(count)])


def dataset(folder, spec, seen=SWING, actions=TORQUE, episodes=1, data_format="hdf5"):
    storage = MinariStorage.new(folder / "data", seen, actions, None, data_format, jpeg_encoding=False)
    flags = {"terminations": [False] * 2, "truncations": [False, True]}
    storage.update_episodes(
        EpisodeBuffer(observations=batch(seen, 3), actions=batch(actions, 2), rewards=[0.0, n], **flags)
        for n in range(episodes)
    )
    storage.update_metadata({"env_spec": json.dumps(spec)} if spec else {})
    return folder / "data"


def played_in(folder):
    with open_demos(folder / "imported.h5") as demos:
        return environment_for(demos.env, None, {}, sticky=False)


@pytest.mark.parametrize("name", [None, "Pendulum", "Pendulum-v1"])
def test_rollouts_have_the_sources_wrappers_and_arguments(tmp_path, name):
    env = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1", g=2.0), -1.0, 1.0)
    source = dataset(tmp_path, json.loads(env.spec.to_json()), actions=env.action_space)
    assert imported(source, tmp_path, env=name)[0]["warnings"] == []
    simulator, action = make_simulator(played_in(tmp_path)), np.float32([0.5])
    np.testing.assert_array_equal(simulator.reset(0), env.reset(seed=0)[0])
    simulator.send(action)
    np.testing.assert_array_equal(simulator.receive()[0], env.step(action)[0])


def test_another_environment_gets_none_of_them(tmp_path):
    spec = {"id": "Other-v0", "kwargs": {"size": 3}, "additional_wrappers": [{"name": "Blur"}]}
    found = imported(dataset(tmp_path, spec), tmp_path, env="Pendulum")[0]["env_spec"]
    assert (found["kwargs"], found["wrappers"], found["unplayable"]) == ({}, [], None)


def through(name, **kwargs):
    return {"additional_wrappers": [{"name": name, "kwargs": kwargs}]}


@pytest.mark.parametrize(
    ("spec", "seen", "actions", "reason"),
    [
        (through("NormalizeObservation"), SWING, TORQUE, "wrappers NormalizeObservation"),
        ({}, spaces.Box(-7, 7, (5,)), TORQUE, "observations are not those"),
        ({}, SWING, spaces.Box(-1, 1, (1,)), "other bounds"),
        ({}, SWING, spaces.Discrete(9), "actions are not those"),
        ({"id": "ALE/Pong-v5", "kwargs": {"mode": 1}}, SCREEN, spaces.Discrete(6), "mode=1"),
        ({"id": "ALE/Pong-v5", "kwargs": {"difficulty": 3}}, SCREEN, spaces.Discrete(6), "difficulty=3"),
        ({"id": "ALE/Pong-v5", "kwargs": {"frameskip": [2, 5]}}, SCREEN, spaces.Discrete(6), "random"),
        ({"id": "ALE/Pong-v5", **through("ClipReward")}, SCREEN, spaces.Discrete(6), "ClipReward"),
        ({"id": "ALE/Pong-v5"}, spaces.Box(0, 255, (128,), np.uint8), spaces.Discrete(6), "observations"),
    ],
)
def test_a_task_that_cannot_be_rebuilt_keeps_its_spaces_and_is_not_played(
    tmp_path, spec, seen, actions, reason
):
    source = dataset(tmp_path, {"id": "Pendulum-v1", **spec}, seen, actions)
    found = imported(source, tmp_path)[0]["env_spec"]
    assert (found["observation_space"]["high"], found["inferred"]) == (seen.high.max(), False)
    with pytest.raises(UnplayableError, match=f"cannot be played in .*{reason}"):
        played_in(tmp_path)


def test_an_unknown_wrapper_is_remembered_where_the_environment_is_not_installed_yet(tmp_path):
    facts, _ = imported(dataset(tmp_path, {"id": "Missing-v0", **through("Blur")}), tmp_path)
    assert "wrappers Blur" in facts["env_spec"]["unplayable"]


def test_ataris_default_mode_and_time_limit_are_played(tmp_path):
    spec = {"id": "ALE/Pong-v5", "max_episode_steps": 40, "kwargs": {"mode": 0, "difficulty": None}}
    imported(dataset(tmp_path, spec, SCREEN, spaces.Discrete(6)), tmp_path)
    assert played_in(tmp_path).atari.max_num_frames_per_episode == 160


def test_an_environment_that_is_not_installed_is_never_imported_and_keeps_its_keys(tmp_path):
    seen = spaces.Dict(joint_index_1=spaces.Box(-3, 3, (2,)))
    facts, _ = imported(dataset(tmp_path, {"id": "this:Door-v1", "entry_point": "this:x"}, seen), tmp_path)
    (part,) = facts["env_spec"]["observation_space"]["parts"]
    assert (part["key"], part["high"]) == ("joint_index_1", 3)
    with pytest.raises(PeerPLError, match="unknown environment 'this:Door-v1'"):
        played_in(tmp_path)
    assert "this" not in sys.modules


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_missing_episodes_are_refused_unless_the_rest_are_asked_for(tmp_path, data_format):
    source = dataset(tmp_path, None, episodes=3, data_format=data_format)
    if data_format == "hdf5":
        with h5py.File(source / "main_data.hdf5", "a") as file:
            del file["episode_0"]
    else:
        shutil.rmtree(source / "0")
    with pytest.raises(PeerPLError, match=r"lists 3 episodes, and it holds 2.* --partial"):
        imported(source, tmp_path)
    assert not (tmp_path / "imported.h5").exists()
    _, episodes = imported(source, tmp_path, partial=True)
    assert [(one.name, one.rewards.sum()) for one in episodes] == [("episode_1", 1), ("episode_2", 2)]


def test_the_blank_that_stands_for_a_final_observation_is_not_taken_for_one(tmp_path):
    seen = np.array([[0.5], [1.5], [np.nan]])
    facts, (episode,) = imported([{"observations": seen, "actions": [0, 1]}], tmp_path)
    assert (facts["final_observations"], episode.observations.tolist()) == (0, [[0.5], [1.5]])
