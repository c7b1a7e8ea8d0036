"""Files of every released format version. Add files when a format changes; never regenerate these."""

import hashlib
import json
import shutil

import h5py
import numpy as np
import pytest

import peerpl
from builders import FORMATS
from robot_data import shown

EXPECTED = json.loads((FORMATS / "expected.json").read_text())


def digits(actions):
    return None if actions is None else (" " if actions.ndim > 1 else "").join(map(str, actions.ravel()))


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".h5")])
def test_demonstrations_open_whole(name):
    with peerpl.open_demos(FORMATS / name) as demos:
        episodes = [
            {
                "observations_sha256": hashlib.sha256(episode.observations.tobytes()).hexdigest(),
                "actions": digits(episode.actions),
                "clean_actions": digits(episode.clean_actions),
                "return": None if episode.rewards is None else episode.rewards.sum(),
                "ending": episode.ending,
            }
            for episode in demos
        ]
        assert {"env": demos.env.id, "episodes": episodes} == EXPECTED[name]


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".safetensors")])
def test_checkpoints_act_as_they_did(name):
    expected, facts = EXPECTED[name], peerpl.inspect(FORMATS / name)
    assert (facts["env"], facts["training"]["steps"]) == (expected["env"], expected["steps"])
    assert f"-v{facts['format_version']}." in name
    with peerpl.open_demos(FORMATS / f"{name.partition('.')[0]}.h5") as demos:
        policy, seen = peerpl.load_policy(FORMATS / name), demos[0].observations[5]
    assert policy.mode == expected.get("mode", "sampled")
    if "probabilities" in expected:
        assert policy.probabilities(seen).ravel() == pytest.approx(expected["probabilities"], abs=1e-6)
    if "action" in expected:
        assert policy.predict(seen, deterministic=True)[0].tolist() == pytest.approx(
            expected["action"], abs=1e-6
        )


def test_cameras_and_demonstrators_open_with_the_rest():
    with peerpl.open_demos(FORMATS / "cameras-v3.h5") as demos:
        assert shown(list(demos)) == [[0, 1], [2, 3, 4]]
        assert [(one.demonstrator, one.episode_index) for one in demos] == [("a", 0), ("b", 1)]
        assert (demos.env.teleoperated, demos.env.fps) == (True, 10)
        assert demos.env.observation_space.parts[1].resized_from == (48, 64, 3)


def test_action_masks_open_with_the_rest():
    with peerpl.open_demos(FORMATS / "legal-v3.h5") as demos:
        assert demos.env.masked
        assert [one.action_masks.tolist() for one in demos] == [[[1, 0, 1], [0, 1, 1]], [[0, 0, 1]]]


def test_names_open_with_the_rest():
    with peerpl.open_demos(FORMATS / "named-v3.h5") as demos:
        assert (demos.env.names.observations, demos.env.names.actions) == (
            ("obs_x", "obs_y"),
            ("action_push",),
        )
        assert [episode.name for episode in demos] == ["monday", "tuesday"]


def test_what_version_4_added_opens_with_the_rest():
    with peerpl.open_demos(FORMATS / "offers-v4.h5") as demos:
        first, second = demos
        assert (demos.env.fields[1].values, demos.env.step_limit) == (("north", "south"), 6)
        assert demos.schema == '{"rewards": "margin"}'
    assert (first.propensities.tolist(), second.propensities) == ([0.5] * 6, None)
    assert (first.interventions, second.interventions.tolist()) == (None, [False, True])
    assert [(one.task, one.success) for one in (first, second)] == [("north", False), ("south", True)]


def test_an_older_file_gets_its_endings_proposed(tmp_path):
    with h5py.File(path := shutil.copy(FORMATS / "cartpole-v1.h5", tmp_path), "r+") as file:
        for number in range(1, len(file)):
            del file[f"episode_{number}"]
        file["episode_0"].attrs["absent"] = np.bytes_("ending")
        for number in (1, 2):
            file.copy("episode_0", f"episode_{number}")
        file.attrs.update(total_episodes=3, total_steps=3 * 31)
    with peerpl.open_demos(path) as demos:
        assert (demos.env.step_limit, demos[0].ending) == (31, None)
