"""Measure PeerPL beside imitation and stable-baselines3, and print each ratio beside its target.

Needs Linux and an idle machine. Rounds interleave the two sides, and each figure is a median over them.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from operator import truediv
from pathlib import Path
from statistics import median
from typing import Any

from peerpl.runtime.hardware import has_bfloat16
from recording import add_out, record

HERE = Path(__file__).parent

# The least ratios of PeerBC and of PPO on images, in each precision that this processor has.
TARGETS = {"fp32": (1.4, 1.4)} | ({"bf16": (2.5, 2.3)} if has_bfloat16("cpu") else {})
PRECISIONS = {"fp32": "float32", "bf16": "bfloat16"}
DEFAULT = "bf16" if "bf16" in TARGETS else "fp32"
SMALL, LARGE = (f"our_bc pong-{size}.h5 {DEFAULT}" for size in ("100k", "1m"))
BC, STOCK_CNN = "imitation's BC", "stock_bc pong.h5"

# The work, PeerPL's workload, what it is measured against, that workload, and the least ratio.
SPEEDS = [
    ("PeerBC samples/s, MLP", "our_bc cartpole.h5", BC, "stock_bc cartpole.h5", 4),
    ("MLP clones a minute, 32 in a sweep", "our_sweep cartpole.h5", BC, "stock_sweep cartpole.h5", 20),
    *(
        (f"PeerBC samples/s, CNN, {PRECISIONS[key]}", f"our_bc pong-100k.h5 {key}", BC, STOCK_CNN, target)
        for key, (target, _) in TARGETS.items()
    ),
    ("The same on a file of 1M steps", LARGE, BC, STOCK_CNN, TARGETS[DEFAULT][0]),
    ("Atari steps/s", "our_envs", "`make_atari_env`", "stock_envs", 2),
    ("Atari steps/s", "our_envs", "the same with `SubprocVecEnv`", "stock_subprocess_envs", None),
    *(
        (f"PPO steps/s on Pong, {PRECISIONS[key]}", f"our_ppo {key}", "SB3's PPO", "stock_ppo", target)
        for key, (_, target) in TARGETS.items()
    ),
    ("DQN steps/s, summed over 160 runs", "our_dqn noisy", "SB3's DQN", "stock_dqn", 40),
    ("The same with the two-step peer loss", "our_dqn peer", "SB3's DQN", "stock_dqn", None),
]
EXCHANGES = {"Acrobot": "exchange Acrobot-v1", "Pong": "exchange PongNoFrameskip-v4"}


def python(*arguments: object) -> str:
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def help_seconds() -> float:
    start = time.perf_counter()
    subprocess.run([Path(sys.executable).with_name("peerpl"), "--help"], check=True, capture_output=True)
    return time.perf_counter() - start


def figures_of(results: dict[str, list[dict[str, float]]]) -> dict[str, Any]:
    def each(workload: str, figure: str) -> list[float]:
        return [result[figure] for result in results[workload]]

    return {
        "speeds": [
            {"work": work, "against": against, "target": target}
            | {"ours": each(ours, "rate"), "theirs": each(theirs, "rate")}
            for work, ours, against, theirs, target in SPEEDS
        ],
        "exchanges": {
            task: {"ours": each(workload, "peer"), "theirs": each(workload, "single")}
            for task, workload in EXCHANGES.items()
        },
        "peak_bytes": [median(each(workload, "peak")) for workload in (SMALL, LARGE)],
        "setup_seconds": [median(each(workload, "setup")) for workload in (SMALL, LARGE)],
        "sweep_returns": [median(each(f"{side}_sweep cartpole.h5", "return")) for side in ("our", "stock")],
        "help_seconds": median(help_seconds() for _ in range(11)),
    }


def print_beside_targets(figures: dict[str, Any]) -> None:
    def ratio(row: dict[str, list[float]]) -> str:
        return f"{median(map(truediv, row['ours'], row['theirs'])):.2f}x"

    for row in figures["speeds"]:
        print(f"{row['work']}: {ratio(row)} {row['against']} (target {row['target'] or 'none'})")
    for task, row in figures["exchanges"].items():
        print(f"An iteration of PeerCT, {task}: {ratio(row)} the time of `single` (target at most 1.2)")
    small, large = figures["peak_bytes"]
    print(f"Memory, 1M steps: {large / 1e9:.2f} GB, {large / small:.2f}x 100k's (targets at most 3 and 1.25)")
    print(f"peerpl --help: {figures['help_seconds']:.2f} s (target under 0.5)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    add_out(parser)
    options = parser.parse_args()
    workloads = dict.fromkeys(name for _, ours, _, theirs, _ in SPEEDS for name in (ours, theirs))
    workloads.update(dict.fromkeys(EXCHANGES.values()))
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        python(HERE / "make_data.py", folder)
        for number in range(options.rounds):
            for workload in workloads:
                name, *arguments = workload.split()
                result = json.loads(python(HERE / "workloads.py", name, folder, *arguments).splitlines()[-1])
                results[workload].append(result)
                print(f"round {number + 1}: {workload}: {result}", file=sys.stderr, flush=True)
            record(options.out, figures := figures_of(results))  # an interruption keeps the whole rounds
    print_beside_targets(figures)


if __name__ == "__main__":
    main()
