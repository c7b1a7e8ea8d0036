"""Time whole commands beside those of an earlier commit, and print a table.

Both run in this environment, each on the files that it wrote itself. Needs git and an idle machine.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium
import numpy as np

from peerpl.compat import restore_numpy_float_alias

REPO = Path(__file__).parents[1]
# A hand-written controller, how often it acts at random instead, and the steps of its log.
CONTROLLERS = {
    "CartPole-v1": (lambda seen: int(seen @ [0.1, 0.3, 3, 1] > 0), 0.55, 50_000),
    "Acrobot-v1": (lambda seen: 2 * int(seen[5] > 0), 0.7, 50_000),
    "HalfCheetah-v4": (lambda seen: np.tanh(0.2 * seen[[11, 11, 11, 14, 14, 14]] - seen[2:8]), 0.3, 150_000),
}
SHORT, DECISIONS, CHOICES = "10,000 episodes of 8 steps", 64_000, 30_000
# By name: the work, and its command line. Those of one name need the ones before them.
WORK = {
    "cartpole": {"`compare` on 50k steps of CartPole-v1": "compare CartPole-v1.h5 --out cartpole"},
    "acrobot": {"`compare` on 50k steps of Acrobot-v1": "compare Acrobot-v1.h5 --out acrobot"},
    "locomotion": {"`compare` on 150k steps of HalfCheetah-v4": "compare HalfCheetah-v4.h5 --out cheetah"},
    "choices": {"`compare` on 30,000 separate decisions": "compare choices.h5 --out choices"},
    "short": {
        f"`import` of {SHORT}": "import ../short.npz --out short.h5",
        "`inspect` of them": "inspect short.h5",
        "The start of `train-bc` on them": "train-bc short.h5 --xi 0 --steps 1 --out short.safetensors",
    },
    "tables": {
        "`import` of a CSV file with a million steps": "import ../long.csv --out long.h5",
        "`import` of 64,000 separate decisions": "import ../decisions.csv --episode-length 1 --out d.h5",
    },
    "images": {
        "`train-expert` on Pong, 4,096 steps": "train-expert --env Pong --steps 4096 --out ppo.safetensors",
        "`train-bc` on 100k steps of Pong": "train-bc pong-100k.h5 --steps 400 --out cnn.safetensors",
        "The same on 1M steps": "train-bc pong-1m.h5 --steps 400 --out cnn.safetensors",
    },
    "demo": {"`make demo`, once set up": None},
}


def played(name: str) -> Iterator[tuple]:
    (control, randomness, steps), env, rng = CONTROLLERS[name], gymnasium.make(name), np.random.default_rng(0)
    env.action_space.seed(0)
    while steps > 0:
        seen, ended = env.reset(seed=steps)[0], False
        while not ended:
            action = env.action_space.sample() if rng.random() < randomness else control(seen)
            after, reward, terminated, truncated, _ = env.step(action)
            yield seen, action, reward, terminated, truncated
            seen, steps, ended = after, steps - 1, terminated or truncated


def write_logs(folder: Path, envs: list[str]) -> None:
    restore_numpy_float_alias()
    keys, rng = ("observations", "actions", "rewards", "terminals", "timeouts"), np.random.default_rng(0)
    for name in envs:
        np.savez(
            folder / name, **dict(zip(keys, map(np.array, zip(*played(name), strict=True)), strict=True))
        )

    def columns(steps: int, length: int) -> tuple:
        last = np.arange(steps) % length == length - 1
        return rng.normal(size=(steps, 4)).astype("f4"), rng.integers(2, size=steps), np.ones(steps), last

    def write_csv(name: str, columns: tuple, others: str) -> None:
        header = ",".join([*(f"obs_{at}" for at in range(columns[0].shape[1])), others])
        np.savetxt(folder / name, np.column_stack(columns), "%.9g", ",", header=header, comments="")

    np.savez(folder / "short", **dict(zip(keys, columns(80_000, 8), strict=False)))
    write_csv("long.csv", columns(1_000_000, 63), "action,reward,done")
    seen, paid = rng.normal(size=(DECISIONS, 8)).round(4), rng.random(DECISIONS).round(2)
    write_csv("decisions.csv", (seen, rng.integers(6, size=DECISIONS), paid), "action,reward")
    seen, chosen = seen[:CHOICES], rng.integers(6, size=CHOICES)
    paid = (0.3 * seen[np.arange(CHOICES), chosen] + rng.normal(size=CHOICES)).round(2)
    write_csv("choices.csv", (seen, chosen, paid), "action,reward")


def check_out(commit: str, folder: Path) -> Path:
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", REPO, folder], check=True)
    named = subprocess.check_output(["git", "rev-parse", commit], cwd=REPO, text=True).strip()
    subprocess.run(["git", "checkout", "--quiet", "--detach", named], cwd=folder, check=True)
    return folder


def run(checkout: Path, line: str, limit: float = threading.TIMEOUT_MAX) -> tuple[float, float]:
    """The seconds and the peak MB of Python with these arguments. It is stopped after `limit` seconds."""
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(str(checkout / root) for root in ("pipeline", "cli", "serving")),
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its byte code
    start, options = time.perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        [sys.executable, *line.split()], cwd=checkout, env=environment, **options
    ) as process:
        (timer := threading.Timer(limit, os.kill, (process.pid, signal.SIGTERM))).start()
        try:
            output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
        finally:
            timer.cancel()
    if (seconds := min(time.perf_counter() - start, limit)) < limit and status:
        sys.exit(output.decode())
    return seconds, usage.ru_maxrss * 1024 / 1e6


def cell(
    checkout: Path, name: str, line: str | None, limit: float = threading.TIMEOUT_MAX
) -> tuple[float, str]:
    """With the returns of the selected method and of greedy BC, the memory, or the size of the file."""
    seconds, memory = run(checkout, f"-m peerpl_cli {line}" if line else "-m dvc repro", limit)
    if seconds == limit:
        return seconds, f"stopped at {seconds:.0f} s"
    more = f", {memory:,.0f} MB" if name == "images" else ""
    if name == "tables":
        source, out = (checkout / line.split()[at] for at in (1, -1))
        more = f", {memory:,.0f} MB; a file of {out.stat().st_size / source.stat().st_size:.2f} times the CSV"
    if name in ("cartpole", "acrobot", "locomotion"):
        metrics = json.loads((checkout / line.split()[-1] / "metrics.json").read_text())
        more = f" (selected {metrics['selected']['mean']:.0f}, BC {metrics['greedy_bc']['mean']:.0f})"
    return seconds, f"{seconds:.1f} s{more}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", help=f"Some of: {', '.join(WORK)}")
    parser.add_argument("--against", default="b513767", help="The commit that HEAD is measured against.")
    parser.add_argument("--patience", type=float, default=100, help="Stop it at so many times HEAD's time.")
    arguments = parser.parse_args()
    print(f"| Work | Now | At {arguments.against} | Ratio |\n|---|--:|--:|--:|")
    names = arguments.work or list(WORK)
    lines = " ".join(line or "" for name in names for line in WORK[name].values())
    envs = [env for env in CONTROLLERS if env in lines] or ["CartPole-v1"]
    with tempfile.TemporaryDirectory() as temporary:
        # In another process, as a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as other:
            other.submit(write_logs, folder := Path(temporary), envs).result()
        sides = check_out("HEAD", folder / "now"), check_out(arguments.against, folder / "then")
        for side in sides:  # which also compiles their byte code
            for env in envs:
                run(side, f"-m peerpl_cli import ../{env}.npz --env {env} --out {env}.h5")
            run(side, f"-m peerpl_cli train-bc {env}.h5 --xi 0 --steps 1 --out first.safetensors")
            if "choices" in names:
                run(side, "-m peerpl_cli import ../choices.csv --episode-length 1 --out choices.h5")
            if "images" in names:
                run(side, "benchmarks/make_data.py .")
        for name, work, line in ((key, *pair) for key in names for pair in WORK[key].items()):
            now, ours = cell(sides[0], name, line)
            then, theirs = cell(sides[1], name, line, arguments.patience * now)
            over = "over " if then == arguments.patience * now else ""
            print(f"| {work} | {ours} | {theirs} | {over}{then / now:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
