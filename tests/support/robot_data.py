"""Robots' datasets in miniature. Each frame shows its own number, so a frame out of place is seen."""

import io
import json

import av
import gymnasium
import numpy as np
import pyarrow
import pyarrow.parquet
from gymnasium import spaces
from PIL import Image

TOP, FPS = "observation.images.top", 10


def frames(numbers, height=48, width=64):
    """Eight bars for the bits of each number, in red. Green and blue are constant, and differ."""
    bits = (np.reshape(numbers, (-1, 1)) >> np.arange(8) & 1).repeat(width // 8, axis=1)
    shown = np.full((len(bits), height, width, 3), (0, 90, 160), np.uint8)
    shown[..., 0] = 40 + 170 * bits[:, None]
    return shown


def numbers_in(shown):
    assert np.abs(shown[..., 1:].mean(axis=(0, 1, 2)) - [90, 160]).max() < 8
    bars = shown[..., 0].reshape(len(shown), shown.shape[1], 8, -1).mean(axis=(1, 3))
    return ((bars > 125) @ (1 << np.arange(8))).tolist()


def encoded(frame, kind="PNG"):
    Image.fromarray(frame).save(file := io.BytesIO(), kind)
    return file.getvalue()


def write_video(path, shown):
    """H.264 with few key frames, and frames stored out of order."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", FPS, {"g": "7", "bf": "2", "preset": "veryfast"})
        stream.height, stream.width = shown.shape[1:3]
        for frame in (*(av.VideoFrame.from_ndarray(one) for one in shown), None):
            container.mux(stream.encode(frame))


def write_parquet(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)


def lerobot(folder, version="3.0", lengths=(9, 12, 10), kind="video", edit=lambda info, episodes, rows: None):
    """Step n of the whole dataset has the action (n, 1), and shows n. `edit` spoils it before it is saved."""
    starts = np.cumsum([0, *lengths]).tolist()
    rows = [
        {
            "observation.state": [n / 100, np.sin(n)],
            "action": [float(n), 1.0],
            "timestamp": (n - starts[index]) / FPS,
            "frame_index": n - starts[index],
            "episode_index": index,
            "index": n,
            "task_index": 0,
            **({TOP: {"bytes": encoded(frames(n)[0]), "path": None}} if kind == "image" else {}),
        }
        for index in range(len(lengths))
        for n in range(starts[index], starts[index + 1])
    ]
    episodes = [{"episode_index": index, "length": length} for index, length in enumerate(lengths)]
    features = {
        "observation.state": {"dtype": "float32", "shape": [2], "names": {"motors": ["pan", "lift"]}},
        "action": {"dtype": "float32", "shape": [2], "names": ["pan", "lift"]},
        TOP: {"dtype": kind, "shape": [48, 64, 3]},
    }
    info = {"codebase_version": f"v{version}", "fps": FPS, "features": features, "total_frames": starts[-1]}
    for entry, start, stop in zip(episodes, starts, starts[1:], strict=False):
        if version == "3.0":
            place = {
                "chunk_index": 0,
                "file_index": 0,
                "from_timestamp": start / FPS,
                "to_timestamp": stop / FPS,
            }
            entry |= {f"videos/{TOP}/{key}": value for key, value in place.items()}
            entry |= {"dataset_from_index": start, "dataset_to_index": stop}
        elif kind == "video":
            name = f"videos/chunk-000/{TOP}/episode_{entry['episode_index']:06d}.mp4"
            write_video(folder / name, frames(range(start, stop)))
    edit(info, episodes, rows)
    (folder / "meta").mkdir(parents=True)
    (folder / "meta/info.json").write_text(json.dumps(info))
    if version != "3.0":
        (folder / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, episodes)))
        for index in {row["episode_index"] for row in rows}:
            own = [row for row in rows if row["episode_index"] == index]
            write_parquet(folder / f"data/chunk-000/episode_{index:06d}.parquet", own)
        return folder
    for number, (listed, own) in enumerate(
        [(episodes[:1], rows[: starts[1]]), (episodes[1:], rows[starts[1] :])]
    ):
        write_parquet(folder / f"meta/episodes/chunk-000/file-{number:03d}.parquet", listed)
        write_parquet(folder / f"data/chunk-000/file-{number:03d}.parquet", own)
    if kind == "video":
        write_video(folder / f"videos/{TOP}/chunk-000/file-000.mp4", frames(range(starts[-1])))
    return folder


def shown(episodes, key=TOP):
    """The numbers in each episode's frames, once it is known that they are those of its actions."""
    found = [numbers_in(episode.parts[key]) for episode in episodes]
    for own, episode in zip(found, episodes, strict=True):
        assert own[: len(episode)] == episode.actions[:, 0].tolist()
    return found


class Watched(gymnasium.Env):
    """Its camera shows the seed."""

    action_space = spaces.Box(0, 255, (2,))
    observation_space = spaces.Dict(
        pixels=spaces.Box(0, 255, (48, 64, 3), np.uint8), agent_pos=spaces.Box(-9, 9, (2,))
    )

    def reset(self, *, seed=None, options=None):
        return {"pixels": frames(seed)[0], "agent_pos": np.zeros(2)}, {}


gymnasium.register("Watched-v0", Watched)
