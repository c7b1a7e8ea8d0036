"""Measure PeerPL beside imitation and stable-baselines3, and print the table of docs/benchmarks.md.

Needs Linux and an idle machine. Rounds interleave the two sides, and each figure is a median over them.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from peerpl.runtime.hardware import has_bfloat16

HERE = Path(__file__).parent

# The work, PeerPL's workload, what it is measured against, that workload, and the least ratio.
SPEEDS = [
    ("PeerBC samples/s, MLP", "our_bc cartpole.h5", "imitation's BC", "stock_bc cartpole.h5", 4),
    (
        "MLP clones a minute, 32 in a sweep",
        "our_sweep cartpole.h5",
        "imitation's BC",
        "stock_sweep cartpole.h5",
        20,
    ),
    ("PeerBC samples/s, CNN", "our_bc pong-100k.h5", "imitation's BC", "stock_bc pong.h5", 2.5),
    ("The same on a file of 1M steps", "our_bc pong-1m.h5", "imitation's BC", "stock_bc pong.h5", 2.5),
    ("The first in float32", "our_bc pong-100k.h5 fp32", "imitation's BC", "stock_bc pong.h5", 1.4),
    ("Atari steps/s", "our_envs", "`make_atari_env`", "stock_envs", 2),
    ("Atari steps/s", "our_envs", "the same with `SubprocVecEnv`", "stock_subprocess_envs", None),
    ("PPO steps/s on Pong", "our_ppo auto", "SB3's PPO", "stock_ppo", 2.3),
    ("The same in float32", "our_ppo fp32", "SB3's PPO", "stock_ppo", 1.4),
    ("DQN run-steps/s, 160 runs", "our_dqn noisy", "SB3's DQN", "stock_dqn", 40),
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


def spread(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def print_table(results: dict[str, list[dict[str, float]]]) -> None:
    def median(workload: str, figure: str) -> float:
        return statistics.median(result[figure] for result in results[workload])

    print("| Work | PeerPL | Against | Its figure | Ratio (range over rounds) | Target |")
    print("|---|--:|---|--:|--:|--:|")
    for work, ours, against, theirs, target in SPEEDS:
        ratios = [a["rate"] / b["rate"] for a, b in zip(results[ours], results[theirs], strict=True)]
        print(
            f"| {work} | {median(ours, 'rate'):,.0f} | {against} | {median(theirs, 'rate'):,.0f} "
            f"| {spread(ratios)} "
            f"| {f'{target}x' if target else 'none'} |"
        )
    for task, workload in EXCHANGES.items():
        ratios = [result["peer"] / result["single"] for result in results[workload]]
        print(
            f"| An iteration of PeerCT, {task} | {median(workload, 'peer'):.2f} s | `single` "
            f"| {median(workload, 'single'):.2f} s | {spread(ratios)} | at most 1.2x |"
        )
    small, large = "our_bc pong-100k.h5", "our_bc pong-1m.h5"
    print(
        f"| `train-bc` peak memory, 1M steps | {median(large, 'peak') / 1e9:.2f} GB | itself on 100k "
        f"| {median(small, 'peak') / 1e9:.2f} GB | {median(large, 'peak') / median(small, 'peak'):.2f}x "
        "| at most 1.25x and 3 GB |"
    )
    seconds = statistics.median(help_seconds() for _ in range(11))
    print(f"| `peerpl --help` | {seconds:.2f} s | | | | under 0.5 s |")
    ours, theirs = (median(f"{side}_sweep cartpole.h5", "return") for side in ("our", "stock"))
    print(f"\nThe sweep's greedy BC clones score {ours:.0f}, and imitation's {theirs:.0f}.")
    if not has_bfloat16("cpu"):
        print(
            "This processor lacks bfloat16, so every CNN ran in float32, whose targets are those that count."
        )
    print(
        f"Outside its training loop, `train-bc` takes {median(small, 'setup'):.0f} s on the 100k-step file "
        f"and {median(large, 'setup'):.0f} s on the 1M-step file."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    workloads = dict.fromkeys(name for _, ours, _, theirs, _ in SPEEDS for name in (ours, theirs))
    workloads.update(dict.fromkeys(EXCHANGES.values()))
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        python(HERE / "make_data.py", folder)
        for number in range(rounds):
            for workload in workloads:
                name, *arguments = workload.split()
                result = json.loads(python(HERE / "workloads.py", name, folder, *arguments).splitlines()[-1])
                results[workload].append(result)
                print(f"round {number + 1}: {workload}: {result}", file=sys.stderr, flush=True)
    print_table(results)


if __name__ == "__main__":
    main()
