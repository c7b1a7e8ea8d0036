"""Time whole commands beside those of an earlier commit, and print the table of docs/benchmarks.md.

Both run in this environment, each on the files that it wrote itself. Needs git and an idle machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import gymnasium
import numpy as np

from peerpl.compat import restore_numpy_float_alias

REPO = Path(__file__).parents[1]
# A hand-written controller, and how often it acts at random instead.
CONTROLLERS = {
    "CartPole-v1": (lambda seen: int(seen @ [0.1, 0.3, 3, 1] > 0), 0.55),
    "Acrobot-v1": (lambda seen: 2 * int(seen[5] > 0), 0.7),
}
SHORT = "10,000 episodes of 8 steps"
# By name: the work, and its command in a checkout. Those of one name need the ones before them.
WORK = {
    "compare": {
        f"`compare` on 50k steps of {name}": f"compare {name}.h5 --out {name}" for name in CONTROLLERS
    },
    "short": {
        f"`import` of {SHORT}": "import ../short.npz --out short.h5",
        "`inspect` of them": "inspect short.h5",
        "The start of `train-bc` on them": "train-bc short.h5 --xi 0 --steps 1 --out short.safetensors",
    },
    "million": {"`import` of a million steps, in episodes of 63": "import ../long.npz --out long.h5"},
    "demo": {"`make demo`, once set up": None},
}


def played(name: str, steps: int = 50_000) -> Iterator[tuple]:
    (control, randomness), env, rng = CONTROLLERS[name], gymnasium.make(name), np.random.default_rng(0)
    while steps > 0:
        seen, ended = env.reset(seed=steps)[0], False
        while not ended:
            action = rng.integers(env.action_space.n) if rng.random() < randomness else control(seen)
            after, reward, terminated, truncated, _ = env.step(action)
            yield seen, action, reward, terminated, truncated
            seen, steps, ended = after, steps - 1, terminated or truncated


def write_logs(folder: Path) -> None:
    restore_numpy_float_alias()
    keys, rng = ("observations", "actions", "rewards", "terminals", "timeouts"), np.random.default_rng(0)
    for name in CONTROLLERS:
        np.savez(
            folder / name, **dict(zip(keys, map(np.array, zip(*played(name), strict=True)), strict=True))
        )
    for name, steps, length in (("short", 80_000, 8), ("long", 1_000_000, 63)):
        last = np.arange(steps) % length == length - 1
        columns = rng.normal(size=(steps, 4)).astype("f4"), rng.integers(2, size=steps), np.ones(steps), last
        np.savez(folder / name, **dict(zip(keys, columns, strict=False)))


def check_out(commit: str, folder: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", REPO, folder], check=True)
    named = subprocess.check_output(["git", "rev-parse", commit], cwd=REPO, text=True).strip()
    subprocess.run(["git", "checkout", "--quiet", "--detach", named], cwd=folder, check=True)
    return folder


def seconds(checkout: Path, line: str | None) -> float:
    """Of a command line of PeerPL's, or else of `dvc repro`."""
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(str(checkout / root) for root in ("pipeline", "cli")),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    command = [sys.executable, "-m", *(f"peerpl_cli {line}" if line else "dvc repro").split()]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start


def returns(checkout: Path, line: str | None) -> str:
    """Of the selected method and of greedy BC, where the command is a comparison."""
    if not (line and line.startswith("compare")):
        return ""
    metrics = json.loads((checkout / line.split()[-1] / "metrics.json").read_text())
    return f" (selected {metrics['selected']['mean']:.1f}, BC {metrics['greedy_bc']['mean']:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"Some of: {', '.join(WORK)}")
    parser.add_argument("--against", default="67594d3", help="The commit that HEAD is measured against.")
    arguments = parser.parse_args()
    print(f"| Work | Now | At {arguments.against} | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        write_logs(folder := Path(name))
        sides = check_out("HEAD", folder / "now"), check_out(arguments.against, folder / "then")
        for side in sides:  # which also compiles their byte code
            for env in CONTROLLERS:
                seconds(side, f"import ../{env}.npz --env {env} --out {env}.h5")
            seconds(side, f"train-bc {env}.h5 --xi 0 --steps 1 --out first.safetensors")
        for work, line in (pair for key in arguments.work or WORK for pair in WORK[key].items()):
            now, then = times = [seconds(side, line) for side in sides]
            cells = [f"{taken:.1f} s{returns(side, line)}" for side, taken in zip(sides, times, strict=True)]
            print(f"| {' | '.join([work, *cells])} | {then / now:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
