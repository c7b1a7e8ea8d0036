"""Observations that hold images beside vectors."""

import h5py
import numpy as np
import pytest

from builders import store_of
from peerpl.demos.episode import Episode
from peerpl.demos.reader import DemosReader
from peerpl.demos.writer import write_demos
from peerpl.envs.spaces import DictSpace, DiscreteSpace, Part
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError

PARTS = (
    Part(key="images/top", shape=(37, 41, 3), dtype="uint8"),
    Part(key="arm", shape=(2, 2), dtype="float32"),
    Part(key="wrist", shape=(3, 36, 38), dtype="uint8"),
    Part(key="grey", shape=(36, 36), dtype="uint8"),
)


def seen(parts, steps):
    rng = np.random.default_rng(steps)
    return {part.key: rng.integers(256, size=(steps, *part.shape)).astype(part.dtype) for part in parts}


@pytest.mark.parametrize("parts", [PARTS, PARTS[2:]])
@pytest.mark.parametrize("budget", [2**10, 2**30])
def test_each_camera_comes_back(tmp_path, parts, budget):
    space = DictSpace(parts=parts)
    env = EnvSpec(id=None, observation_space=space, action_space=DiscreteSpace(n=2))
    given = [seen(parts, steps) for steps in (1, 30)]
    episodes = [
        Episode(stored=space.join(one), actions=np.zeros(len(one["grey"]), int), **labels)
        for one, labels in zip(given, [{}, {"demonstrator": "Zoë", "episode_index": 0}], strict=True)
    ]
    write_demos(tmp_path / "d.h5", episodes, env, {})
    with DemosReader(tmp_path / "d.h5") as reader:
        store = store_of(reader, budget)
        np.testing.assert_equal(space.split(reader[1].observations), given[1])
        picked = space.split(store.observations(np.array([21, 4])))
        np.testing.assert_equal(picked, {key: values[[20, 3]] for key, values in given[1].items()})
        assert (store.demonstrators, store.episode_indices) == ([None, "Zoë"], [None, 0])
        assert (reader[1].demonstrator, reader[1].episode_index) == ("Zoë", 0)
    with h5py.File(tmp_path / "d.h5") as file:
        np.testing.assert_equal(file["cameras/wrist"][1:], given[1]["wrist"].transpose(0, 2, 3, 1))
        if parts == PARTS:
            np.testing.assert_equal(file["cameras/images.top"][1:], given[1]["images/top"])
            np.testing.assert_equal(file["observations"][1:], given[1]["arm"].reshape(30, 4))
            arms = np.concatenate([one["arm"] for one in given]).reshape(31, 4)
            assert store.scale.mean == pytest.approx(arms.mean(axis=0))


def test_pixels_between_0_and_1_are_not_rounded_to_black():
    values = seen(PARTS, 1)
    with pytest.raises(PeerPLError, match="'grey' must hold integers from 0 to 255"):
        DictSpace(parts=PARTS).join({**values, "grey": values["grey"] / 255})
