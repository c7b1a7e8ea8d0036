"""Time a study on one local worker and on two, and print the speed-up. Needs two idle cores.

The study clones CartPole demonstrations over a grid of xi and seeds, and scores each clone. The times are
those of the whole command, the start of its workers included.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from recording import add_out, record

TARGET = 1.7


def peerpl(folder: Path, line: str) -> float:
    """The seconds that a command takes."""
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "peerpl_cli", *line.split(), "--quiet"], cwd=folder, check=True)
    return time.perf_counter() - start


def outputs(folder: Path) -> dict[Path, bytes]:
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob("runs/*/*")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8, help="seeds for each of the four values of xi")
    parser.add_argument("--tiny", action="store_true", help="only check that the script works")
    add_out(parser)
    arguments = parser.parse_args()
    seeds, steps, episodes, expert_steps = (
        (1, 20, 2, 256) if arguments.tiny else (arguments.seeds, 2500, 20, 16_384)
    )
    grid = {"xi": [0, 0.2, 0.5, 1], "seed": list(range(seeds))}
    study = {
        "stage": "train-bc",
        "input": "demos.h5",
        "settings": {"steps": steps},
        "grid": grid,
        "evaluate": {"episodes": episodes},
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "study.yaml").write_text(json.dumps(study))
        peerpl(folder, f"train-expert --env CartPole-v1 --steps {expert_steps} --out expert.safetensors")
        peerpl(folder, "record expert.safetensors --episodes 50 --out demos.h5")
        seconds = {}
        for workers in (1, 2):
            seconds[workers] = peerpl(
                folder, f"study study.yaml --out {workers} --workers {workers} --threads 1"
            )
            print(
                f"--workers {workers}: {len(grid['xi']) * seeds} runs in {seconds[workers]:.1f} s", flush=True
            )
        if outputs(folder / "1") != outputs(folder / "2"):
            sys.exit("the two studies wrote different files")
    print(f"speed-up: {seconds[1] / seconds[2]:.2f} (target {TARGET})")
    record(arguments.out, {"runs": len(grid["xi"]) * seeds, "seconds": seconds})


if __name__ == "__main__":
    main()
