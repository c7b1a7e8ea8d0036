import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

import peerpl
from builders import FORMATS
from peerpl import PeerPLError
from peerpl.demos.episode import Episode
from peerpl.demos.writer import write_demos
from peerpl.envs.spaces import BoxSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec


def test_plain_h5py_slices_by_the_ends(demos):
    with h5py.File(demos) as file, peerpl.open_demos(demos) as episodes:
        assert json.loads(file.attrs["env"])["id"] == "CartPole-v1"
        steps, rows = (slice(*file["episodes"][name][8:10]) for name in ("end", "observations_end"))
        np.testing.assert_equal(file["actions"][steps], episodes[9].actions)
        np.testing.assert_equal(file["observations"][rows], episodes[9].observations)
        assert (file["episodes/ending"][9], episodes[9].ending) == (1, "terminated")


@pytest.mark.parametrize("name", ["observations", "episodes/end", "episodes/task", "schema"])
def test_one_flipped_bit_of_a_column_is_noticed(tmp_path, name):
    seen = np.random.default_rng(0).normal(size=(400, 2))
    env = EnvSpec(
        id=None, observation_space=BoxSpace(shape=(2,), dtype="float64"), action_space=DiscreteSpace(n=2)
    )
    episodes = [Episode(stored=one[None], actions=np.zeros(1, int), task=str(one)) for one in seen]
    write_demos(path := tmp_path / "d.h5", episodes, env, {}, schema=json.dumps(list(range(20_000))))
    with h5py.File(path) as file:
        chunk = file[name].id.get_chunk_info(0)
    content = bytearray(path.read_bytes())
    content[chunk.byte_offset + chunk.size // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(peerpl.PeerPLError, match="damaged"):
        peerpl.inspect(path)


def put(name, index, value):
    return lambda file: file[name].__setitem__(index, value)


def swap(name, value=None, **options):
    def edit(file):
        shape, dtype = file[name].shape, file[name].dtype
        del file[name]
        if value is not None:
            file[name] = value(shape) if callable(value) else value
        elif options:
            file.create_dataset(name, **{"shape": shape, "dtype": dtype, **options})

    return edit


def attribute(name, value):
    return lambda file: file.attrs.__setitem__(name, value)


def huge_space(file):
    env = json.loads(file.attrs["env"])
    env["observation_space"]["shape"] = [10**6, 10**6]
    file.attrs["env"] = json.dumps(env)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (put("observations", (2, 1), np.nan), "the observations of episode 0 hold NaN"),
        (put("observations", (-1, 0), np.inf), "the observations of episode 9 hold NaN or infinite"),
        (put("rewards", -1, np.nan), "the rewards of episode 9 hold NaN"),
        (put("actions", 0, 2), "the actions of episode 0 hold the value 2, out of the range 0 to 1"),
        (put("actions", 0, -1), "hold the value -1"),
        (swap("actions", lambda shape: np.zeros((*shape, 1), int)), "actions has the shape"),
        (swap("actions", lambda shape: np.full(shape, 0.5)), "has the type float64"),
        (swap("observations", np.zeros((2, 4), np.float32)), r"has the shape \(2, 4\)"),
        (put("episodes/end", 2, 0), "episode 2 has no steps"),
        (put("episodes/observations_end", 9, 10**12), "episode 9 has neither as many observations"),
        (put("episodes/ending", 2, 3), "episode 2 has an unknown ending"),
        (swap("actions"), "actions are missing"),
        (swap("observations"), "observations is missing"),
        (
            lambda file: file.update({"episodes/has_propensities": np.ones(10, bool)}),
            "propensities is missing",
        ),
        (lambda file: file.update({"episodes/task": np.zeros(10, "S2000")}), "past the limit of 1,024 bytes"),
        (swap("actions", shape=(10**15,), chunks=(8,)), "the limit is 100,000,000"),
        (swap("actions", shape=(10**8,), chunks=(8,)), "that the file does not hold"),
        (swap("observations", chunks=(1, 4)), "that the file does not hold"),
        (swap("rewards", h5py.ExternalLink("other.h5", "x")), "rewards is not a plain HDF5 dataset"),
        (swap("rewards", external=[("other.bin", 0, 10**6)]), "another file"),
        (attribute("total_episodes", 9), r"has the shape \(10,\), not \(9,\)"),
        (attribute("total_steps", 10**8), "declares 100,000,000 steps but holds"),
        (attribute("total_episodes", 10**12), "1 to 1,000,000"),
        (attribute("format_version", 5), "version 5, newer .* upgrade"),
        (attribute("format", "other"), "not a demonstration file"),
        (attribute("env", "{"), "the environment in .* is invalid"),
        (huge_space, "past the limit"),
    ],
)
def test_faults_are_named_before_training(demos, tmp_path, edit, cause):
    path = shutil.copy(demos, tmp_path)
    with h5py.File(path, "r+") as file:
        edit(file)
    with pytest.raises(PeerPLError, match=cause):
        peerpl.inspect(path)
    with pytest.raises(PeerPLError, match=cause):
        peerpl.train_bc(path, tmp_path / "policy")
    assert [file.name for file in tmp_path.iterdir()] == ["demos.h5"]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (put("episode_1/observations", (2, 1), np.nan), "the observations of episode 1 hold NaN"),
        (put("episode_1/actions", 0, 2), "the actions of episode 1 hold the value 2"),
        (swap("episode_1/actions", lambda shape: np.full(shape, 0.5)), "has the type float64"),
        (swap("episode_1/observations", np.zeros((2, 4), np.float32)), r"has the shape \(2, 4\)"),
        (put("episode_1/terminations", 2, True), "ended before its last step"),
        (swap("episode_1/rewards"), "episode_1/rewards is missing"),
        (swap("episode_1/actions", shape=(10**8,), chunks=(8,)), "that the file does not hold"),
        (swap("episode_1/rewards", h5py.ExternalLink("other.h5", "x")), "but a link"),
        (lambda file: file.__delitem__("episode_1"), "episodes but holds"),
    ],
)
def test_faults_of_the_old_layout_are_named(tmp_path, edit, cause):
    path = shutil.copy(FORMATS / "cartpole-v1.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        edit(file)
    with pytest.raises(PeerPLError, match=cause):
        peerpl.inspect(path)


@pytest.mark.parametrize("name", ["pong-v1.h5", "offers-v4.h5"])
def test_a_flipped_byte_is_never_read_as_data(tmp_path, name):
    def content(path):
        peerpl.inspect(path)
        with peerpl.open_demos(path) as demos:
            return [demos.env, demos.provenance, *map(vars, demos)]

    original, expected, refused = (FORMATS / name).read_bytes(), content(FORMATS / name), 0
    for offset in range(0, len(original), 53):
        damaged = bytearray(original)
        damaged[offset] ^= 0x55
        (tmp_path / "d.h5").write_bytes(damaged)
        try:
            np.testing.assert_equal(content(tmp_path / "d.h5"), expected)
        except PeerPLError:
            refused += 1
    assert refused > len(original) / 53 / 2


def test_a_file_that_another_process_is_writing(demos, tmp_path):
    path = shutil.copy(demos, tmp_path)
    script = f"import h5py; f = h5py.File({path!r}, 'r+'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        with pytest.raises(PeerPLError, match="is locked"):
            peerpl.inspect(path)
        writer.communicate(b"\n")
