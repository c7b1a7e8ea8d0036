"""Write the benchmarks' demonstration files: python make_data.py FOLDER."""

import itertools
import sys
from pathlib import Path

import peerpl
from peerpl.demos.writer import write_demos

PONG_SIZES = {"pong-100k.h5": 100_000, "pong-1m.h5": 1_000_000}


def main(folder: Path) -> None:
    runtime, policy = peerpl.Runtime(quiet=True), folder / "expert.safetensors"
    for name, env, steps, episodes in (("cartpole", "CartPole-v1", 8192, 100), ("pong", "Pong", 1024, 24)):
        peerpl.train_expert(policy, peerpl.ExpertConfig(env=env, steps=steps), runtime=runtime)
        peerpl.record(policy, folder / f"{name}.h5", peerpl.RecordConfig(episodes=episodes), runtime=runtime)

    # Real episodes, repeated until the file has its size. Nothing that reads them knows of the repeats.
    with peerpl.open_demos(folder / "pong.h5") as demos:
        episodes = list(demos)
    for name, size in PONG_SIZES.items():
        chosen, steps = [], 0
        for episode in itertools.cycle(episodes):
            if steps >= size:
                break
            chosen.append(episode)
            steps += len(episode)
        write_demos(folder / name, chosen, demos.env, {})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
