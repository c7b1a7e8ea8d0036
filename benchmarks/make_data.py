"""Write the benchmarks' demonstration files: python make_data.py FOLDER."""

import itertools
import sys
from pathlib import Path

import peerpl
from peerpl.demos.writer import assemble, write_shard

PONG_SIZES = {"pong-100k.h5": 100_000, "pong-1m.h5": 1_000_000}


def main(folder: Path) -> None:
    runtime, policy = peerpl.Runtime(quiet=True), folder / "expert.safetensors"
    for name, env, steps, episodes in (("cartpole", "CartPole-v1", 8192, 100), ("pong", "Pong", 1024, 24)):
        peerpl.train_expert(policy, peerpl.ExpertConfig(env=env, steps=steps), runtime=runtime)
        peerpl.record(policy, folder / f"{name}.h5", peerpl.RecordConfig(episodes=episodes), runtime=runtime)

    # Real episodes, repeated until the file has its size. Nothing that reads them knows of the repeats.
    with peerpl.open_demos(folder / "pong.h5") as demos:
        lengths = {}
        for index, episode in enumerate(demos):
            write_shard(shard := folder / f"shard-{index}.h5", episode, demos.env)
            lengths[shard] = len(episode)
        for name, size in PONG_SIZES.items():
            shards, steps = [], 0
            for shard in itertools.cycle(lengths):
                if steps >= size:
                    break
                shards.append(shard)
                steps += lengths[shard]
            assemble(folder / name, shards, demos.env, {})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
