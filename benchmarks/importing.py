"""Time and peak memory of `peerpl import` at two sizes, each in a fresh process. Needs Linux."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = (100_000, 1_000_000)
LENGTH = 63  # short episodes are the hard case


def write_sources(folder: Path, steps: int) -> None:
    import h5py
    import numpy as np

    rng = np.random.default_rng(0)
    seen, actions = rng.normal(size=(steps, 4)).astype("f4"), rng.integers(2, size=steps)
    last = np.arange(steps) % LENGTH == LENGTH - 1
    table = {"observations": seen, "actions": actions, "rewards": np.ones(steps), "terminals": last}
    np.savez_compressed(folder / "npz.npz", **table)
    with h5py.File(folder / "d3rlpy.h5", "w") as file:
        file.update({**table, "episode_terminals": last, "discrete_action": True})
    rows = np.column_stack([np.arange(steps) // LENGTH, seen, actions, table["rewards"]])
    header = "episode,obs_0,obs_1,obs_2,obs_3,action,reward"
    np.savetxt(folder / "csv.csv", rows, "%.9g", ",", header=header, comments="")
    with h5py.File(folder / "minari.h5", "w") as file:
        for number, start in enumerate(range(0, steps - 1, LENGTH)):
            end = min(start + LENGTH, steps - 1)
            columns = {name: table[name][start:end] for name in ("actions", "rewards")}
            file.create_group(f"episode_{number}").update(columns, observations=seen[start : end + 1])


def measure(source: Path) -> tuple[float, float]:
    """Seconds and MB."""
    command = [
        sys.executable,
        "-m",
        "peerpl_cli",
        "import",
        source,
        "--out",
        source.with_name("out"),
        "--json",
        "--quiet",
    ]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def main() -> None:
    print("| Format | 100k steps | 1M steps | Time | Memory |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, str(steps)) for steps in SIZES]
        for folder in folders:
            folder.mkdir()
            # In another process, as a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, __file__, folder], check=True)
        for name in ("d3rlpy.h5", "minari.h5", "npz.npz", "csv.csv"):
            small, large = (measure(folder / name) for folder in folders)
            cells = [f"{seconds:.1f} s, {memory:.0f} MB" for seconds, memory in (small, large)]
            ratios = [f"{b / a:.2f}x" for a, b in zip(small, large, strict=True)]
            print(f"| {' | '.join([Path(name).stem, *cells, *ratios])} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        write_sources(Path(sys.argv[1]), int(Path(sys.argv[1]).name))
    else:
        main()
