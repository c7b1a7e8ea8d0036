import json
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import peerpl
from builders import FORMATS, imported, write_demos
from peerpl import PeerPLError
from peerpl.demos.episode import Episode
from peerpl.envs.spaces import BoxSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec


@st.composite
def files(draw):
    dtype = draw(st.sampled_from(["float32", "float64", "uint8", "int16", "bool"]))
    space = BoxSpace(shape=draw(arrays.array_shapes(min_dims=0, max_side=3)), dtype=dtype)
    values = st.floats(-1e6, 1e6, width=32) if "float" in dtype else None
    episodes = []
    for steps in draw(st.lists(st.integers(1, 5), min_size=1, max_size=3)):
        actions = arrays.arrays(np.int64, steps, elements=st.integers(-1, 1))
        episode = Episode(
            stored=draw(arrays.arrays(dtype, (steps + draw(st.booleans()), *space.shape), elements=values)),
            actions=draw(actions),
            clean_actions=draw(st.none() | actions),
            rewards=draw(st.none() | arrays.arrays(np.float64, steps, elements=st.floats(-9, 9))),
            ending=draw(st.sampled_from([None, "terminated", "truncated"])),
        )
        episodes.append(episode)
    return EnvSpec(id="Any-v0", observation_space=space, action_space=DiscreteSpace(n=3, start=-1)), episodes


@given(files())
@settings(max_examples=40, deadline=None, database=None)
def test_round_trip_keeps_values_and_absences(tmp_path_factory, content):
    env, episodes = content
    path = write_demos(tmp_path_factory.mktemp("store") / "d.h5", env, episodes)
    with peerpl.open_demos(path) as demos:
        assert demos.env == env
        for read, written in zip(demos, episodes, strict=True):
            np.testing.assert_equal(vars(read), vars(written))
    assert (peerpl.inspect(path)["mean_return"] is None) == any(e.rewards is None for e in episodes)


def test_plain_h5py_reads_minaris_layout(demos):
    with h5py.File(demos) as file:
        assert json.loads(file.attrs["env"])["id"] == "CartPole-v1"
        group = file["episode_9"]
        steps = len(group["actions"])
        assert set(group) == {"observations", "actions", "rewards", "terminations", "truncations"}
        assert group["observations"].shape == (steps + 1, 4)
        assert np.flatnonzero(group["terminations"][:] | group["truncations"][:]).tolist() == [steps - 1]


@pytest.mark.parametrize("steps", [8, 4000], ids=["in its header", "in chunks"])
def test_one_flipped_bit_of_an_episode_is_noticed(tmp_path, steps):
    seen = np.random.default_rng(0).normal(size=(steps, 2))
    imported({"observations": seen, "actions": np.arange(steps) % 2}, tmp_path)
    with h5py.File(path := tmp_path / "imported.h5") as file:
        stored = file["episode_0/observations"]
        place = (
            stored.id.get_chunk_info(0).byte_offset
            if stored.chunks
            else path.read_bytes().index(stored[:].tobytes())
        )
    content = bytearray(path.read_bytes())
    content[place + 40] ^= 1
    path.write_bytes(content)
    with pytest.raises(peerpl.PeerPLError, match="damaged"):
        peerpl.inspect(path)


def put(name, index, value):
    return lambda file: file[f"episode_3/{name}"].__setitem__(index, value)


def swap(name, value=None, **options):
    def edit(file):
        group = file["episode_3"]
        shape, dtype = group[name].shape, group[name].dtype
        del group[name]
        if value is not None:
            group[name] = value(shape) if callable(value) else value
        elif options:
            group.create_dataset(name, **{"shape": shape, "dtype": dtype, **options})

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
        (put("observations", (2, 1), np.nan), "episode_3/observations holds NaN"),
        (put("observations", (-1, 0), np.inf), "episode_3/observations holds NaN or infinite"),
        (put("rewards", 0, np.nan), "episode_3/rewards holds NaN"),
        (put("actions", 0, 2), "episode_3/actions holds the value 2, out of the range 0 to 1"),
        (put("actions", 0, -1), "holds the value -1"),
        (swap("actions", lambda shape: np.zeros((*shape, 1), int)), "episode_3/actions has the shape"),
        (swap("actions", lambda shape: np.full(shape, 0.5)), "has the type float64"),
        (swap("observations", np.zeros((2, 4), np.float32)), r"has the shape \(2, 4\)"),
        (put("terminations", 2, True), "ended before its last step"),
        (swap("rewards"), "episode_3/rewards is missing"),
        (swap("actions", shape=(10**15,), chunks=(8,)), "the limit is 100,000,000"),
        (swap("actions", shape=(10**8,), chunks=(8,)), "that the file does not hold"),
        (swap("observations", chunks=(1, 4)), "that the file does not hold"),
        (swap("rewards", h5py.ExternalLink("other.h5", "x")), "not a plain HDF5 object, but a link"),
        (swap("rewards", external=[("other.bin", 0, 10**6)]), "another file"),
        (lambda file: file.__delitem__("episode_3"), "declares 10 episodes but holds 9"),
        (attribute("total_episodes", 10**12), "1 to 1,000,000"),
        (attribute("format_version", 4), "version 4, newer .* upgrade"),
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


@pytest.mark.parametrize("name", ["cartpole-v1.h5", "pong-v1.h5"])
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
