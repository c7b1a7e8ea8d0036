import numpy as np
import pandas as pd
import pytest

import peerpl
from builders import FORMATS, QUIET, edited_checkpoint, write_policy
from peerpl import PeerPLError
from peerpl.envs.names import Names
from peerpl.envs.registry import environment_for
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.spec import EnvSpec

NAMES = ["x", "speed", "angle", "spin"]
SEEN = np.random.default_rng(0).normal(size=(5, 4))


@pytest.mark.parametrize(("mode", "actions"), [("greedy", {1}), ("sampled", {0, 1})])
def test_predict_and_record_follow_the_mode_unless_they_are_told_otherwise(tmp_path, mode, actions):
    source = write_policy(tmp_path / "e", "CartPole-v1", [0.4, 0.6])
    path = edited_checkpoint(source, tmp_path / "p", lambda header, _: header.update(mode=mode))
    policy, seen = peerpl.load_policy(path, seed=0), np.zeros((50, 4))
    for greedy, expected in ((None, actions), (True, {1}), (False, {0, 1})):
        assert set(policy.predict(seen, deterministic=greedy)[0]) == expected
        config = peerpl.RecordConfig(episodes=2, greedy=greedy)
        with peerpl.open_demos(peerpl.record(path, tmp_path / "d", config, runtime=QUIET)) as demos:
            assert {action for episode in demos for action in episode.actions} == expected
            assert demos.provenance["config"]["greedy"] == (expected == {1})


def test_clones_are_greedy_and_experts_and_older_files_sample(expert, demos, tmp_path):
    clone = peerpl.train_bc(demos, tmp_path / "p", peerpl.BCConfig(xi=0, steps=1), runtime=QUIET)
    files = (clone, expert, FORMATS / "cartpole-v1.safetensors", FORMATS / "continuous-v2.safetensors")
    assert [peerpl.load_policy(file).mode for file in files] == ["greedy", "sampled", "sampled", "sampled"]


@pytest.fixture
def named(expert, tmp_path):
    def edit(header, _):
        header["env"]["names"]["observations"] = NAMES

    return peerpl.load_policy(edited_checkpoint(expert, tmp_path / "p", edit))


def test_records_are_read_by_name_in_any_order(named):
    table = pd.DataFrame(SEEN, columns=NAMES).assign(note="other")[["note", *sorted(NAMES)]]
    expected = named.probabilities(SEEN)
    for batch in (table, table.to_dict("records"), table.to_dict("list")):
        np.testing.assert_array_equal(named.probabilities(batch), expected)
    for one in (table.iloc[2], table.to_dict("records")[2]):
        assert named.probabilities(one) == pytest.approx(expected[2])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"spin": None}, "'spin' holds NaN"),
        ({"x": "left"}, "'x' should be a number"),
        ({}, "no 'spin' .did you mean spins"),
    ],
)
def test_a_faulty_record_is_named(named, changes, cause):
    record = dict.fromkeys(NAMES if changes else [*NAMES[:3], "spins"], 0) | changes
    with pytest.raises(PeerPLError, match=cause):
        named.predict(record)


def test_a_key_of_one_number_may_be_a_plain_number(tmp_path):
    def edit(header, _):
        header["env"]["observation_space"] = {
            "type": "dict",
            "parts": [{"key": key, "shape": [1], "dtype": "float32"} for key in NAMES],
        }

    policy = peerpl.load_policy(
        edited_checkpoint(write_policy(tmp_path / "e", "CartPole-v1"), tmp_path / "p", edit)
    )
    records = [dict(zip(NAMES, row, strict=True)) for row in SEEN.tolist()]
    assert policy.probabilities(records) == pytest.approx(policy.probabilities(SEEN), abs=1e-6)


def test_columns_meet_the_keys_of_an_environment_by_name():
    def played(*names):
        spaces = {"observation_space": BoxSpace(shape=(3,), dtype="float32")}
        spaces["action_space"] = BoxSpace(shape=(2,), dtype="float32")
        trained = EnvSpec(id=None, **spaces, names=Names(observations=names))
        return [
            part.key
            for part in environment_for(trained, "Reach-v0", {}, sticky=False).observation_space.parts
        ]

    assert played("goal_0", "goal_1", "arm_heat") == ["goal", "arm/heat"]
    assert played("arm.heat", "goal_x", "goal_y") == ["arm/heat", "goal"]
    with pytest.raises(PeerPLError, match="'warmth' is not, and no column is named 'arm/heat'"):
        played("goal_0", "goal_1", "warmth")
