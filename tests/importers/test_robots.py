"""Cameras beside state in zarr buffers, in HDF5 files and in tables."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr

import peerpl
from builders import imported
from peerpl import PeerPLError
from robot_data import encoded, frames, numbers_in, shown

STEPS = np.arange(12)
STATE = np.column_stack([np.sin(STEPS), np.cos(STEPS)]).astype(np.float32)
ACTIONS = np.column_stack([STEPS, STEPS % 2]).astype(np.float32)
SPANS = [slice(0, 5), slice(5, 12)]
WHOLE = [STEPS[span].tolist() for span in SPANS]


def buffer(path, version=2, ends=(5, 12), **more):
    root = zarr.open_group(path, mode="w", zarr_format=version)
    arrays = {"state": STATE, "action": ACTIONS, "n_contacts": STATE[:, :1], **more}
    for key, values in arrays.items():
        root.create_array(f"data/{key}", data=values, chunks=(4, *values.shape[1:]))
    root.create_array("meta/episode_ends", data=np.array(ends))
    return path


@pytest.mark.parametrize(("version", "zipped"), [(2, False), (2, True), (3, False)])
def test_a_zarr_buffer_with_pixels_and_positions_as_floats(tmp_path, version, zipped):
    source = buffer(tmp_path / "d", version, img=frames(STEPS).astype(np.float32))
    source = shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "d") if zipped else source
    facts, episodes = imported(source, tmp_path)
    assert (shown(episodes, "img"), list(episodes[0].parts)) == (WHOLE, ["state", "img"])
    np.testing.assert_equal(episodes[1].parts["state"], STATE[5:])
    assert (facts["env_spec"]["action_space"]["type"], facts["env_spec"]["teleoperated"]) == ("box", True)


def test_a_zarr_buffer_that_is_not_whole(tmp_path):
    with pytest.raises(PeerPLError, match=r"lists 11 steps, and data/action has 12"):
        imported(buffer(tmp_path / "short", ends=(5, 11)), tmp_path)
    (chunk := buffer(tmp_path / "d") / "data/state/1.0").unlink()
    with pytest.raises(PeerPLError, match=r"1 of the 3 chunks of 'data/state' .*--partial.*--fill-chunks"):
        imported(tmp_path / "d", tmp_path)
    chunk.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(PeerPLError, match=r"data/state/1\.0 is a Git LFS pointer"):
        imported(tmp_path / "d", tmp_path)


@pytest.mark.parametrize(("version", "zipped"), [(2, False), (3, False), (3, True)])
def test_missing_chunks_have_a_flag_for_each_answer(tmp_path, version, zipped):
    source = buffer(tmp_path / "d", version, reward=(STEPS < 8) * 1.0)  # zarr omits the last chunk
    source = shutil.make_archive(tmp_path / "packed", "zip", source) if zipped else source
    with pytest.raises(PeerPLError, match="1 of the 3 chunks of 'data/reward'"):
        imported(source, tmp_path)
    assert [one.rewards.sum() for one in imported(source, tmp_path, fill_chunks=True)[1]] == [5, 3]
    facts, (only,) = imported(source, tmp_path, partial=True)
    assert (only.actions[:, 0].tolist(), list(facts["left_out"].values())) == (WHOLE[0], [1])


def test_a_sharded_array_counts_shards(tmp_path):
    root = zarr.open_group(source := buffer(tmp_path / "d", 3))
    root.create_array("data/state", data=STATE, chunks=(1, 2), shards=(5, 2), overwrite=True)
    facts, episodes = imported(source, tmp_path)
    assert (facts["warnings"], episodes[1].observations.tolist()) == ([], STATE[5:].tolist())
    shutil.rmtree(source / "data/state/c/0")
    with pytest.raises(PeerPLError, match="1 of the 3 shards"):
        imported(source, tmp_path)
    assert [one.actions[:, 0].tolist() for one in imported(source, tmp_path, partial=True)[1]] == WHOLE[1:]


@pytest.mark.parametrize(
    ("key", "shape", "chunks", "message"),
    [
        ("data/action", (10**10, 2), (4, 2), "10,000,000,000 steps"),
        ("data/state", (12, 2 * 10**8), (1, 1000), "200,000,000 values in a row"),
        ("data/state", (12, 2), (10**9, 2), "8,000,000,000 bytes in a chunk"),
        ("meta/episode_ends", (2 * 10**8,), (1000,), "200,000,000 episodes"),
    ],
)
def test_a_zarr_past_a_limit_is_refused_from_its_header(tmp_path, key, shape, chunks, message):
    root = zarr.open_group(source := buffer(tmp_path / "d"))
    root.create_array(key, shape=shape, chunks=chunks, dtype="f4", overwrite=True)
    with pytest.raises(PeerPLError, match=f"'{key}' declares {message}; the limit"):
        imported(source, tmp_path, fill_chunks=True)


def test_a_camera_with_a_strange_codec_is_not_dropped_unasked(tmp_path):
    header = buffer(tmp_path / "d", img=frames(STEPS)) / "data/img/.zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"compressor": {"id": "strange"}}))
    with pytest.raises(PeerPLError, match=r"cannot open 'data/img'.*--cameras"):
        imported(tmp_path / "d", tmp_path)
    assert imported(tmp_path / "d", tmp_path, cameras="none")[0]["steps"] == 12


@pytest.mark.parametrize("others", [0, 6])
def test_a_huge_parquet_cell_is_refused_from_the_footer(tmp_path, monkeypatch, others):
    monkeypatch.setattr("peerpl.importers.readers.arrow.MAX_CELL_VALUES", 2**18)
    monkeypatch.setattr("pyarrow.parquet.ParquetFile.iter_batches", None)
    cells = [np.zeros(10**6, np.int8), *[np.zeros(2, np.int8)] * others]
    pd.DataFrame({"obs": cells, "action": 1}).to_parquet(tmp_path / "log.parquet")
    with pytest.raises(PeerPLError, match=r"'obs' has a cell of up to 1,000,0\d\d values; the limit"):
        imported(tmp_path / "log.parquet", tmp_path)


def test_a_pickled_zarr_array_is_not_read(tmp_path):
    header = buffer(tmp_path / "d") / "data/action/.zarray"
    text = {
        "dtype": "|O",
        "fill_value": None,
        "filters": [{"id": "vlen-utf8"}],
        "compressor": {"id": "pickle"},
    }
    header.write_text(json.dumps(json.loads(header.read_text()) | text))
    with pytest.raises(PeerPLError, match="never unpickles"):
        imported(tmp_path / "d", tmp_path)


def hdf5(path, arrays):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


@pytest.mark.parametrize("compressed", [False, True])
def test_alohas_folder(tmp_path, compressed):
    for number, span in zip((2, 10), SPANS, strict=True):
        top = frames(STEPS[span])
        if compressed:  # by OpenCV, and padded
            top = [np.frombuffer(encoded(one[..., ::-1], "JPEG").ljust(4000, b"\0"), np.uint8) for one in top]
        seen = {"qpos": STATE[span], "qvel": -STATE[span], "images/top": top}
        arrays = {f"observations/{key}": values for key, values in seen.items()}
        hdf5(tmp_path / f"d/episode_{number}.hdf5", {"action": ACTIONS[span], **arrays})
    facts, episodes = imported(tmp_path / "d", tmp_path)
    assert (shown(episodes, "images/top"), list(episodes[0].parts)) == (WHOLE, ["qpos", "images/top"])
    assert (facts["format"], facts["env_spec"]["teleoperated"], episodes[1].name) == (
        "ALOHA",
        True,
        "episode_10.hdf5",
    )
    episodes = imported(tmp_path / "d", tmp_path, observations="qpos,observations/qvel", cameras="none")[1]
    np.testing.assert_equal(episodes[0].observations, np.hstack([STATE, -STATE])[:5])


def test_maniskills_flags_do_not_cut_its_episodes(tmp_path):
    arrays = {}
    for index, seen in enumerate([STEPS[:5], STEPS[5:]]):
        steps, camera = seen[:-1], "obs/sensor_data/base"
        arrays[index] = {
            "actions": ACTIONS[steps],
            "obs/agent/qpos": STATE[seen],
            "obs/sensor_param/base/intrinsic_cv": STATE[seen],
            f"{camera}/rgb": frames(seen),
            f"{camera}/depth": np.full((len(seen), 48, 64, 1), 999, np.int16),
            "terminated": np.isin(steps, [1, 3]),
            "truncated": steps > 7,
        }
    source = hdf5(
        tmp_path / "d.h5", {f"traj_{i}/{key}": own for i in arrays for key, own in arrays[i].items()}
    )
    (tmp_path / "d.json").write_text(json.dumps({"env_info": {"env_id": "PickCube-v1"}}))
    facts, episodes = imported(source, tmp_path)
    assert (shown(episodes, "sensor_data/base/rgb"), len(episodes[0].parts)) == (WHOLE, 2)
    assert (facts["env"], [one.ending for one in episodes]) == ("PickCube-v1", ["terminated", "truncated"])
    with pytest.raises(PeerPLError, match="holds values from 999 to 999"):
        imported(source, tmp_path, cameras="depth")
    with pytest.raises(PeerPLError, match="replay_trajectory"):
        imported(hdf5(source, {"traj_0/actions": ACTIONS}), tmp_path)


def test_robomimics_cameras_have_their_final_frames(tmp_path):
    arrays = {}
    for index, seen in enumerate([STEPS[:5], STEPS[5:]]):
        arrays[f"data/demo_{index}/actions"] = ACTIONS[seen[:-1]]
        for group, own in (("obs", seen[:-1]), ("next_obs", seen[1:])):
            arrays |= {
                f"data/demo_{index}/{group}/eef": STATE[own],
                f"data/demo_{index}/{group}/a_image": frames(own),
            }
    episodes = imported(hdf5(tmp_path / "d", arrays), tmp_path, cameras="*")[1]
    assert shown(episodes, "a_image") == WHOLE
    np.testing.assert_equal(episodes[1].parts["eef"], STATE[5:])


@pytest.fixture
def driving(tmp_path):
    """Newest row first, with another machine's folder before each path."""
    (tmp_path / "d/IMG").mkdir(parents=True)
    for step in STEPS:
        (tmp_path / f"d/IMG/{step}.png").write_bytes(encoded(frames(step)[0]))
    paths = [rf" C:\Users\me\run\IMG\{step}.png" for step in STEPS]
    table = {"center": paths, "steer": ACTIONS[:, 0], "gas": 0.5, "speed": STATE[:, 0], "episode": STEPS >= 5}
    pd.DataFrame(table)[::-1].to_csv(tmp_path / "d/log.csv", index=False)
    return lambda **more: imported(tmp_path / "d", tmp_path, actions="steer,gas", reverse=True, **more)[1]


def test_a_table_of_image_paths(tmp_path, driving):
    episodes = driving()
    assert (shown(episodes, "center"), list(episodes[0].parts)) == (WHOLE, ["center"])
    episodes = driving(observations="center,speed", resize=48)
    assert shown(episodes, "center") == WHOLE
    np.testing.assert_equal(episodes[1].parts["speed"], STATE[5:, 0])
    (tmp_path / "d/IMG/10.png").unlink()
    with pytest.raises(PeerPLError, match=r"row 3, it lists the image C:.*10\.png"):
        driving()


def test_arrays_of_parallel_environments_with_a_camera(tmp_path):
    table = {"obs": STATE, "action": ACTIONS, "rgb": frames(STEPS).transpose(0, 3, 1, 2) / 255}
    lanes = {key: own.reshape(2, 6, *own.shape[1:]).swapaxes(0, 1) for key, own in table.items()}
    assert shown(imported(lanes, tmp_path, cameras="rgb", layout="steps-envs")[1], "rgb") == [
        [*range(6)],
        [*range(6, 12)],
    ]


def test_dropping_a_row_keeps_frames_in_place_and_so_does_importing_again(tmp_path):
    state = np.where(STEPS[:, None] == 5, np.nan, STATE)
    episode = {
        "observations": {"arm": state, "top": frames(STEPS)},
        "actions": ACTIONS + 0.0,
        "demonstrator": "a",
    }
    episodes = imported([episode], tmp_path, drop_missing="rows", action_type="continuous")[1]
    assert shown(episodes, "top") == [WHOLE[0], WHOLE[1][1:]]
    again = imported(episodes[1:], tmp_path, action_type="continuous")[1]
    assert (shown(again, "top"), again[0].demonstrator) == ([WHOLE[1][1:]], "a")


def test_exports_hold_cameras_or_say_why_not(tmp_path):
    seen = {"arm": STATE, "top": frames(STEPS)}
    imported([{"observations": seen, "actions": ACTIONS[:-1], "demonstrator": "a"}], tmp_path)
    (trajectory,) = peerpl.to_trajectories(tmp_path / "imported.h5")
    assert (numbers_in(trajectory.obs.get("top")), trajectory.demonstrator) == (STEPS.tolist(), "a")
    peerpl.export(tmp_path / "imported.h5", tmp_path / "robot-v0", to="minari")
    np.testing.assert_equal(imported(tmp_path / "robot-v0", tmp_path)[1][0].parts, seen)
    imported([{"observations": seen, "actions": ACTIONS}], tmp_path)
    with pytest.raises(PeerPLError, match="no final observation"):
        peerpl.to_trajectories(tmp_path / "imported.h5")
