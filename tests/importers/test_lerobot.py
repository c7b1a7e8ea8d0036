"""LeRobot's datasets, whole and with the faults that real ones have."""

import io
import shutil
import sys

import av
import numpy as np
import pytest
from PIL import Image

from builders import imported
from full_disk import files_up_to
from peerpl import PeerPLError
from peerpl.envs.registry import environment_for, make_simulator
from peerpl.envs.spec import EnvSpec
from robot_data import TOP, frames, lerobot, numbers_in, shown, write_parquet, write_video

WHOLE = [list(range(9)), list(range(9, 21)), list(range(21, 31))]
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
SECOND_VIDEO = f"videos/chunk-000/{TOP}/episode_000001.mp4"
SECOND_ROWS = "data/chunk-000/episode_000001.parquet"


@pytest.mark.parametrize(
    ("version", "kind"), [("2.0", "video"), ("2.1", "image"), ("3.0", "video"), ("3.0", "image")]
)
def test_each_frame_goes_with_its_action(tmp_path, version, kind):
    facts, episodes = imported(lerobot(tmp_path / "d", version, kind=kind), tmp_path)
    assert shown(episodes) == WHOLE
    assert [episode.episode_index for episode in episodes] == [0, 1, 2]
    assert episodes[1].parts["observation.state"][0] == pytest.approx([0.09, np.sin(9)])
    spec = facts["env_spec"]
    assert (facts["format"], facts["warnings"], facts["mean_return"]) == (f"LeRobot {version}", [], None)
    assert (spec["teleoperated"], spec["fps"], spec["action_space"]["type"]) == (True, 10, "box")
    assert spec["names"]["observations"] == spec["names"]["actions"] == ["pan", "lift"]


def drifting(info, episodes, rows):
    for row in rows:
        row["timestamp"] = 0.1 + row["timestamp"] * 1.2


def other_names(info, episodes, rows):
    info["features"]["state"] = info["features"].pop("observation.state")
    for row in rows:
        row |= {"state": row.pop("observation.state"), "actions": row.pop("action")}
        del row["frame_index"]


@pytest.mark.parametrize(
    ("edit", "warning"),
    [
        (drifting, "timestamps of episode 0 drift"),
        (other_names, None),
        (
            lambda info, *_: info.update(total_frames=7, data_path="nonsense"),
            "total_frames 7, and the files hold 31",
        ),
        (lambda info, *_: info["features"].update(wrist={"dtype": "video"}), "declares 'wrist'"),
        (lambda info, *_: info["features"]["action"].update(shape=[6]), "gives 'action' the shape (6,)"),
        (lambda info, *_: info["features"][TOP].update(shape=[9, 9, 3]), "the files (48, 64, 3)"),
        (lambda _, episodes, __: episodes[2].update(dataset_from_index=0), "episode 2 in rows 0 to 31"),
        (lambda _, episodes, __: episodes[1].update(length=3), "episode 1 the length 3"),
        (lambda _, __, rows: rows.insert(25, rows.pop(12)), None),
    ],
)
def test_the_files_have_the_last_word(tmp_path, edit, warning):
    facts, episodes = imported(lerobot(tmp_path / "d", edit=edit), tmp_path)
    assert shown(episodes) == WHOLE
    assert [warning in one for one in facts["warnings"]] == ([True] if warning else [])


@pytest.mark.parametrize("version", ["2.1", "3.0"])
def test_where_rows_were_deleted_timestamps_find_the_frames(tmp_path, version):
    def trim(info, episodes, rows):
        del rows[9:12], rows[12]

    source = lerobot(tmp_path / "d", version, edit=trim)
    with pytest.raises(PeerPLError, match=r"episode 1 skips frames after its row 2; --drop-missing rows"):
        imported(source, tmp_path)
    assert shown(imported(source, tmp_path, partial=True)[1]) == WHOLE[::2]
    facts, episodes = imported(source, tmp_path, drop_missing="rows")
    assert shown(episodes)[1:3] == [[12, 13, 14], [16, 17, 18, 19, 20]]
    assert any("has 12 frames for it" in warning for warning in facts["warnings"])


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        (
            SECOND_VIDEO,
            lambda path: path.unlink(),
            f"episode_000001.mp4 of '{TOP}', for episode 1, is missing",
        ),
        (SECOND_VIDEO, lambda path: path.write_text(POINTER), "episode_000001.mp4 is a Git LFS pointer"),
        (SECOND_VIDEO, lambda path: path.write_bytes(path.read_bytes()[:900]), "000001.mp4 is damaged"),
        (SECOND_VIDEO, lambda path: write_video(path, frames(range(11))), "12 rows, and .* has 11 frames"),
        (SECOND_ROWS, lambda path: path.unlink(), "lists episode 1, and no file in data/ has its rows"),
        (SECOND_ROWS, lambda path: path.write_text(POINTER), "000001.parquet is a Git LFS pointer"),
        (SECOND_ROWS, lambda path: path.write_bytes(path.read_bytes()[:-9]), "000001.parquet .* its footer"),
    ],
)
def test_a_broken_episode_is_named_and_can_be_left_out(tmp_path, name, spoil, message):
    spoil((source := lerobot(tmp_path / "d", "2.1")) / name)
    with pytest.raises(PeerPLError, match=f"{message}.*--partial"):
        imported(source, tmp_path)
    assert not (tmp_path / "imported.h5").exists()
    facts, episodes = imported(source, tmp_path, partial=True)
    assert (shown(episodes), [episode.episode_index for episode in episodes]) == (WHOLE[::2], [0, 2])
    assert facts["left_out"]["episodes that are missing or damaged"] == 1


def test_a_full_disk_is_not_taken_for_damage(tmp_path):
    def widen(info, episodes, rows):  # so that the scratch files outgrow the output
        for row in rows:
            row["observation.state"] = [0.5] * 2000

    source = lerobot(tmp_path / "d", "2.1", edit=widen)
    imported(source, tmp_path, cameras="none")
    complete = (tmp_path / "imported.h5").read_bytes()
    with files_up_to(400_000), pytest.raises(PeerPLError, match=r"^cannot write .*: File too large$"):
        imported(source, tmp_path, cameras="none", partial=True)
    assert (tmp_path / "imported.h5").read_bytes() == complete


def test_a_camera_whose_videos_were_not_fetched(tmp_path):
    shutil.rmtree((source := lerobot(tmp_path / "d")) / "videos")
    with pytest.raises(PeerPLError, match=f"declares '{TOP}', and no file holds it.*--cameras"):
        imported(source, tmp_path)
    assert imported(source, tmp_path, cameras="none")[0]["steps"] == 31
    source = lerobot(tmp_path / "e", edit=lambda info, *_: info["features"].update(wrist={"dtype": "video"}))
    (source / "meta/stats.json").write_text('{"wrist": {}}')
    with pytest.raises(PeerPLError, match=r"declares 'wrist'.*--cameras"):
        imported(source, tmp_path)


@pytest.mark.parametrize(("kind", "message"), [("video", "12 bits"), ("image", "TIFF")])
def test_depth_is_not_read_as_colour(tmp_path, kind, message):
    key, depth = "observation.images.range", np.full((48, 64), 3000, np.uint16)
    Image.fromarray(depth).save(tiff := io.BytesIO(), "TIFF")

    def edit(info, episodes, rows):
        info["features"][key] = {"dtype": kind, "shape": [48, 64, 1], "info": {"is_depth_map": True}}
        for row in rows if kind == "image" else ():
            row[key] = {"bytes": tiff.getvalue(), "path": None}

    source = lerobot(tmp_path / "d", "2.1", lengths=(9,), edit=edit)
    if kind == "video":
        (folder := source / "videos/chunk-000" / key).mkdir()
        with av.open(folder / "episode_000000.mp4", "w") as container:
            stream = container.add_stream("libx265", 10, {"x265-params": "log-level=none"})
            stream.height, stream.width, stream.pix_fmt = 48, 64, "gray12le"
            for frame in (*(av.VideoFrame.from_ndarray(depth, "gray12le") for _ in range(9)), None):
                container.mux(stream.encode(frame))
    assert list(imported(source, tmp_path)[1][0].parts) == ["observation.state", TOP]
    with pytest.raises(PeerPLError, match=f"range.*{message}.*leave it out with --cameras"):
        imported(source, tmp_path, cameras="range")


def overlapping(info, episodes, rows):
    episodes[1] |= {f"videos/{TOP}/from_timestamp": 0, f"videos/{TOP}/to_timestamp": 1.2}


@pytest.mark.parametrize(
    ("edit", "settings", "message"),
    [
        (overlapping, {}, "gives episodes 0 and 1 the same frames"),
        (lambda _, episodes, __: episodes.pop(), {}, "does not list episode 2.* deleted"),
        (lambda info, episodes, _: (episodes.pop(), info.update(total_episodes=3)), {}, "where episode 2 is"),
        (lambda info, *_: info.update(total_episodes=4), {}, "total_episodes 4, and the files hold 3"),
        (lambda _, __, rows: rows.append(rows[-1]), {}, "episode 2 has two rows with the frame_index 9"),
        (lambda info, *_: info.update(codebase_version="v4.0"), {}, "codebase_version 4.0"),
        (
            lambda info, *_: info["features"].update(wrist={"dtype": "video"}),
            {"cameras": "wrist"},
            "no files",
        ),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(tmp_path, edit, settings, message):
    with pytest.raises(PeerPLError, match=message):
        imported(lerobot(tmp_path / "d", edit=edit), tmp_path, **settings)


def test_a_camera_that_is_not_asked_for_needs_neither_its_files_nor_pyav(tmp_path, monkeypatch):
    ((source := lerobot(tmp_path / "d", "2.0")) / SECOND_VIDEO).write_text(POINTER)
    monkeypatch.setitem(sys.modules, "av", None)
    facts, episodes = imported(source, tmp_path, cameras="none")
    assert (episodes[1].observations.shape, facts["warnings"]) == ((12, 2), [])
    with pytest.raises(PeerPLError, match=r"peerpl\[lerobot\]"):
        imported(source, tmp_path)


def test_a_resized_camera_alone_and_frames_of_its_first_size(tmp_path):
    episodes = imported(lerobot(tmp_path / "d"), tmp_path, observations="top", resize="36x40")[1]
    assert (shown(episodes), episodes[0].parts[TOP].shape) == (WHOLE, (9, 36, 40, 3))
    images = imported(lerobot(tmp_path / "e", kind="image"), tmp_path, observations="top", resize=48)[1]
    assert images[0].parts[TOP].shape == (9, 36, 48, 3)
    np.testing.assert_equal(images[0].space.join({TOP: frames(range(9))}), images[0].observations)


def test_rewards_success_tasks_and_demonstrators(tmp_path):
    def edit(info, episodes, rows):
        for row in rows:
            index = row["episode_index"]
            row |= {
                "next.reward": 0.5,
                "next.success": row["index"] == 20,
                "task_index": index // 2,
                "who": index % 2,
            }
            episodes[index]["person"] = "abb"[index]

    source = lerobot(tmp_path / "d", edit=edit)
    tasks = [{"task_index": at, "__index_level_0__": text} for at, text in enumerate(["push", "pull"])]
    write_parquet(source / "meta/tasks.parquet", tasks)
    _, episodes = imported(source, tmp_path, cameras="none", demonstrator="who")
    assert [(one.rewards.sum(), one.ending, one.demonstrator) for one in episodes] == [
        (4.5, None, "0"), (6, "terminated", "1"), (5, None, "0")
    ]  # fmt: skip
    assert [(one.task, one.success, one.observations[0, -1]) for one in episodes] == [
        ("push", False, 1), ("push", True, 1), ("pull", False, 0)
    ]  # fmt: skip
    kept = imported(source, tmp_path, cameras="none", where="task = 'push'", rewards="-2 * next.reward")
    assert (kept[0]["episodes"], kept[0]["mean_return"], kept[0]["env_spec"]["task"]) == (2, -10.5, None)
    assert TOP in imported(source, tmp_path, observations="observation.state")[1][0].parts
    assert imported(source, tmp_path, cameras="none", demonstrator="person")[0]["demonstrators"] == {
        "a": 1,
        "b": 2,
    }


def test_keys_go_to_an_environments_own(tmp_path):
    source = lerobot(tmp_path / "d", kind="image")
    facts, episodes = imported(source, tmp_path, env="Watched-v0", resize=48)
    assert (shown(episodes, "pixels"), list(episodes[0].parts)) == (WHOLE, ["agent_pos", "pixels"])
    env = environment_for(EnvSpec.model_validate(facts["env_spec"]), None, {}, sticky=False)
    assert numbers_in(env.observation_space.split(make_simulator(env).reset(5)[None])["pixels"]) == [5]
