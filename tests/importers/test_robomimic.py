"""robomimic's environment arguments, forms of actions and names."""

import json

import h5py
import numpy as np
import pytest

from builders import imported
from peerpl import PeerPLError

STEPS = np.arange(4.0)[:, None] / 10


def robomimic(path, keys=("actions",), **env_kwargs):
    with h5py.File(path, "w") as file:
        for name in ("demo_10", "demo_2"):
            file[f"data/{name}/obs/flat"] = np.tile(STEPS, 3)
            file[f"data/{name}/dones"] = np.ones(4)
            for offset, key in enumerate(keys):
                file[f"data/{name}/{key}"] = STEPS + offset
        file["data"].attrs["env_args"] = json.dumps({"env_name": "Pendulum-v1", "env_kwargs": env_kwargs})
    return path


@pytest.mark.parametrize("env", [None, "Pendulum", "Pendulum-v1"])
def test_the_arguments_reach_the_environment_and_episodes_keep_their_names(tmp_path, env):
    facts, episodes = imported(robomimic(tmp_path / "d", g=2.0), tmp_path, env=env)
    assert (facts["env"], facts["env_spec"]["kwargs"], facts["warnings"]) == ("Pendulum-v1", {"g": 2.0}, [])
    assert [(one.name, one.ending) for one in episodes] == [("demo_2", None), ("demo_10", None)]


def test_other_actions_can_be_chosen_but_not_played_with_the_same_controller(tmp_path):
    source = robomimic(tmp_path / "d", ("actions", "actions_abs", "action_dict/pos", "action_dict/grip"))
    facts, episodes = imported(source, tmp_path)
    np.testing.assert_allclose(episodes[0].actions, STEPS)
    assert facts["env_spec"]["unplayable"] is None
    facts, episodes = imported(source, tmp_path, actions="actions_abs")
    np.testing.assert_allclose(episodes[0].actions, STEPS + 1)
    assert "not for actions_abs" in facts["env_spec"]["unplayable"]
    _, episodes = imported(source, tmp_path, actions="action_dict/pos,action_dict/grip")
    np.testing.assert_allclose(episodes[1].actions, STEPS + np.array([2, 3]))


def test_a_file_without_the_usual_key_names_the_flag(tmp_path):
    with pytest.raises(PeerPLError, match=r"--actions.* actions_abs"):
        imported(robomimic(tmp_path / "d", ("actions_abs",)), tmp_path)


@pytest.mark.parametrize("value", [float("inf"), json.loads("[" * 40 + "]" * 40)], ids=["infinite", "deep"])
def test_an_argument_that_cannot_be_stored_is_not_silently_changed(tmp_path, value):
    spec = imported(robomimic(tmp_path / "d", g=value), tmp_path)[0]["env_spec"]
    assert (spec["kwargs"], "its argument g" in spec["unplayable"]) == ({}, True)


def test_unwritten_chunks_read_as_the_fill_value_up_to_a_limit(tmp_path):
    with h5py.File(source := robomimic(tmp_path / "d"), "a") as file:
        file.create_dataset("data/demo_2/rewards", (4,), float, chunks=(1,), fillvalue=-1)[3] = 5
        file.create_dataset("data/demo_10/rewards", (4,), float)
    assert [one.rewards.tolist() for one in imported(source, tmp_path)[1]] == [[-1, -1, -1, 5], [0] * 4]
    with h5py.File(source, "a") as file:
        del file["data/demo_2/rewards"]
        file.create_dataset("data/demo_2/rewards", (4, 10**7), float, chunks=(1, 10**5))
    with pytest.raises(PeerPLError, match="does not hold; the limit is 256 MiB"):
        imported(source, tmp_path)
