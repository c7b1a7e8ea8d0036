"""CPU time and peak memory of `peerpl import` at two sizes, each in a fresh process. Needs Linux."""

import argparse
import io
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from recording import add_out, record

LENGTH = 50  # short episodes are the hard case
STEPS_IN_A_FILE = 100  # so a million steps make 10,000 files or groups
WIDE_ROWS = 32
SOURCES = (
    "d3rlpy.h5", "minari.h5", "groups.h5", "flat.npz", "episodes-steps.npz", "steps-envs.npz", "npy",
    "flat.csv", "interleaved.csv", "wide.csv", "files", "shuffled.csv", "decisions.csv",
    "steps.jsonl", "steps.parquet",
)  # fmt: skip


# These have a camera, and so fewer steps. All make one episode, which is the hard case for them.
ROBOTS = ("lerobot-video", "lerobot-images", "buffer.zarr", "aloha.hdf5", "paths")
FRAMES_PER_1000_STEPS, FRAME = 5, (240, 320, 3)


def write_robot(path: Path, steps: int) -> None:
    import av
    import h5py
    import numpy as np
    import pyarrow.parquet
    import zarr
    from PIL import Image

    rng, name = np.random.default_rng(0), path.name
    state, actions = rng.normal(size=(2, steps, 6)).astype("f4")
    scene = np.asarray(Image.fromarray(rng.integers(256, size=(12, 16, 3), dtype="u1")).resize(FRAME[1::-1]))
    frames = (np.roll(scene, step, axis=1) for step in range(steps))

    def jpeg(frame: np.ndarray) -> bytes:
        Image.fromarray(frame).save(file := io.BytesIO(), "JPEG")
        return file.getvalue()

    def write(file: str, content: bytes = b"") -> Path:
        (path / file).parent.mkdir(parents=True, exist_ok=True)
        (path / file).write_bytes(content)
        return path / file

    if name == "aloha.hdf5":
        with h5py.File(path, "w") as file:
            file.update({"observations/qpos": state, "action": actions})
            top = file.create_dataset("observations/images/top", (steps, *FRAME), "u1", chunks=(1, *FRAME))
            for step, frame in enumerate(frames):
                top[step] = frame
    elif name == "buffer.zarr":
        root = zarr.open_group(path, mode="w", zarr_format=2)
        for key, own in {"data/state": state, "data/action": actions, "meta/episode_ends": [steps]}.items():
            root.create_array(key, data=np.array(own))
        top = root.create_array("data/img", shape=(steps, *FRAME), dtype="u1", chunks=(25, *FRAME))
        for start in range(0, steps, 25):
            top[start : start + 25] = np.array(list(itertools.islice(frames, 25)))
    elif name == "paths":
        files = [write(f"{step}.jpg", jpeg(frame)).name for step, frame in enumerate(frames)]
        lines = (f"{file},{action}" for file, action in zip(files, actions[:, 0], strict=True))
        write("log.csv", "\n".join(["image,action", *lines]).encode())
    else:
        table = {"observation.state": list(state), "action": list(actions), "episode_index": [0] * steps}
        info = {"codebase_version": "v2.1", "fps": 30, "features": {"top": {"dtype": name[8:13]}}}
        write("meta/info.json", json.dumps(info).encode())
        write("meta/episodes.jsonl", b'{"episode_index": 0}')
        if name == "lerobot-images":
            table["top"] = [{"bytes": jpeg(frame)} for frame in frames]
        else:
            with av.open(write("videos/chunk-000/top/episode_000000.mp4"), "w") as container:
                stream = container.add_stream("libx264", 30, {"preset": "ultrafast"})
                stream.height, stream.width = FRAME[:2]
                for frame in itertools.chain(map(av.VideoFrame.from_ndarray, frames), [None]):
                    container.mux(stream.encode(frame))
        rows = write("data/chunk-000/episode_000000.parquet")
        pyarrow.parquet.write_table(pyarrow.table(table), rows)


def write_source(path: Path, steps: int) -> None:
    import h5py
    import numpy as np
    import pyarrow.parquet

    rng, name = np.random.default_rng(0), path.name
    seen, actions = rng.normal(size=(steps, 4)).astype("f4"), rng.integers(2, size=steps)
    last = np.arange(steps) % LENGTH == LENGTH - 1
    table = {"observations": seen, "actions": actions, "rewards": np.ones(steps), "terminals": last}
    parts = [slice(start, start + STEPS_IN_A_FILE) for start in range(0, steps, STEPS_IN_A_FILE)]

    def write_csv(file: Path, rows: np.ndarray, header: str) -> None:
        np.savetxt(file, rows, "%.9g", ",", header=header, comments="")

    rows, header = np.column_stack(list(table.values())), "obs_0,obs_1,obs_2,obs_3,action,reward,done"
    if name == "d3rlpy.h5":
        with h5py.File(path, "w") as file:
            file.update({**table, "episode_terminals": last, "discrete_action": True, "version": "1.0"})
    elif name in ("minari.h5", "groups.h5"):
        ends = {"terminations": last, "truncations": last & False} if name == "minari.h5" else {}
        with h5py.File(path, "w") as file:
            for number, part in enumerate(parts):
                columns = {key: own[part] for key, own in {**table, **ends}.items() if key != "terminals"}
                final = np.concatenate([seen[part], seen[:1]])
                file.create_group(f"episode_{number}").update(columns | {"observations": final})
    elif name.endswith(".npz"):
        lead = {"flat.npz": (-1,), "episodes-steps.npz": (-1, LENGTH), "steps-envs.npz": (10, -1)}[name]
        arrays = {key: own.reshape(*lead, *own.shape[1:]) for key, own in table.items()}
        np.savez(path, **{key: own.swapaxes(0, int(name == "steps-envs.npz")) for key, own in arrays.items()})
    elif name == "npy":
        path.mkdir()
        for key, own in table.items():
            np.save(path / key, own)
    elif name == "flat.csv":
        write_csv(path, rows, header)
    elif name == "interleaved.csv":
        mixed = rows.reshape(10, -1, rows.shape[1]).swapaxes(0, 1).reshape(rows.shape)
        write_csv(path, np.column_stack([mixed, np.arange(steps) % 10]), f"{header},env_id")
    elif name == "shuffled.csv":
        placed = np.column_stack([rows, *np.divmod(np.arange(steps), LENGTH)])
        write_csv(path, rng.permutation(placed), f"{header},episode,step")
    elif name == "decisions.csv":  # with a category, and blanks
        columns = [rows[:, :-1], rng.integers(1000, size=steps), np.full(steps, 0.5)]
        columns[0][::10, 0] = np.nan
        write_csv(
            path, np.column_stack(columns), "obs_a,obs_b,obs_c,obs_d,action,reward,obs_shop_id,propensity"
        )
    elif name == "wide.csv":
        names = [f"obs_{column}" for column in range(steps // WIDE_ROWS)]
        wide = np.column_stack([rng.normal(size=(WIDE_ROWS, len(names))), actions[:WIDE_ROWS]])
        write_csv(path, wide, ",".join([*names, "action"]))
    elif name == "files":
        path.mkdir()
        for number, part in enumerate(parts):
            write_csv(path / f"{number}.csv", rows[part, :-1], header.removesuffix(",done"))
    elif name == "steps.jsonl":
        with path.open("w") as file:
            for row in zip(*(own.tolist() for own in table.values()), strict=True):
                print(json.dumps(dict(zip(table, row, strict=True))), file=file)
    else:
        vectors = pyarrow.FixedSizeListArray.from_arrays(seen.ravel(), 4)
        pyarrow.parquet.write_table(pyarrow.table(table | {"observations": vectors}), path)


def measure(name: str, steps: int) -> tuple[float, float]:
    """CPU seconds and MB."""
    steps = steps * FRAMES_PER_1000_STEPS // 1000 if name in ROBOTS else steps
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, name), Path(folder, "out")
        # In another process, as a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "--steps", str(steps), "--write", source], check=True)
        command = [sys.executable, "-m", "peerpl_cli", "import", source, "--out", out, "--json", "--quiet"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            found = json.loads(process.stdout.read())["steps"]
            usage = os.wait4(process.pid, 0)[2]
        if found != (WIDE_ROWS if name == "wide.csv" else steps):
            sys.exit(f"{name} gave {found:,} steps")
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help=f"Some of: {', '.join(SOURCES + ROBOTS)}"
    )
    parser.add_argument(
        "--steps", type=int, default=1_000_000, help="The larger size; try 50000 for a quick run."
    )
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    add_out(parser)
    arguments = parser.parse_args()
    if arguments.write:
        (write_robot if arguments.write.name in ROBOTS else write_source)(arguments.write, arguments.steps)
        return
    if arguments.steps % 5000 or not set(arguments.sources) <= {*SOURCES, *ROBOTS}:
        parser.error("--steps is a multiple of 5,000, and each source one of those listed")
    sizes = (arguments.steps // 10, arguments.steps)
    print(f"| Source | {sizes[0]:,} steps | {sizes[1]:,} steps | Time | Memory |\n|---|--:|--:|--:|--:|")
    frames, found = [steps * FRAMES_PER_1000_STEPS // 1000 for steps in sizes], {}
    for name in arguments.sources or SOURCES + ROBOTS:
        found[name] = small, large = [measure(name, steps) for steps in sizes]
        cells = [f"{seconds:.1f} s, {memory:.0f} MB" for seconds, memory in (small, large)]
        ratios = [f"{b / a:.2f}x" for a, b in zip(small, large, strict=True)]
        label = f"{name}, {frames[0]:,} and {frames[1]:,} frames" if name in ROBOTS else name
        print(f"| {' | '.join([label, *cells, *ratios])} |", flush=True)
    record(arguments.out, {"steps": sizes, "frames": frames, "seconds_and_megabytes": found})


if __name__ == "__main__":
    main()
