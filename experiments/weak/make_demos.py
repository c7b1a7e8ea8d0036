"""Train one task's experts, and record its weak demonstrators. All noise is on the executed action."""

import dataclasses
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import peerpl
from peerpl.config.yaml_files import read_settings
from peerpl.demos.episode import Episode
from peerpl.rewards.levels import Levels

PARAMS = Path("params.yaml")
task, recording = read_settings(PARAMS, f"tasks.{sys.argv[1]}"), read_settings(PARAMS, "recording")
out, env_id, seed = Path("out/demos", sys.argv[1]), task["ppo"]["env"], recording["seed"]


def train(name: str, seed: int, **stop: object) -> Path:
    return peerpl.train_expert(
        out / f"{name}.safetensors", peerpl.ExpertConfig(**task["ppo"], **stop, seed=seed)
    )


train("weak", seed, **task["weak"])
train("untrained", seed, steps=1)
# The good expert is played greedily, which can stall where sampling does not. Then the next seed is taken.
for own_seed in itertools.count(seed):
    if peerpl.evaluate(train("good", own_seed, **task["good"])).greedy.mean > task["weak"]["target_return"]:
        break


def record(name: str, expert: str, **settings: object) -> Path:
    config = peerpl.RecordConfig(**{"episodes": recording["episodes"], "seed": seed, **settings})
    return peerpl.record(out / f"{expert}.safetensors", out / f"{name}.h5", config)


def episodes_of(path: Path) -> list[Episode]:
    with peerpl.open_demos(path) as demos:
        return list(demos)


def mixed() -> Iterator[Episode]:
    for number, (expert, count) in enumerate(recording["mixed"].items()):
        yield from episodes_of(record(f"part-{expert}", expert, episodes=count, seed=seed + 1 + number))


def noisy_rewards() -> Iterator[Episode]:
    """The under-trained file, where some logged rewards are another level, as under train-rl's --noise."""
    levels, rng = Levels.of(**task["levels"]), np.random.default_rng(seed)
    for episode in episodes_of(out / "undertrained.h5"):
        is_wrong = rng.random(len(episode)) < recording["noisy_rewards"]
        seen = levels.indices(episode.rewards) + is_wrong * rng.integers(1, len(levels), len(episode))
        yield dataclasses.replace(episode, rewards=levels.values[seen % len(levels)])


record("undertrained", "weak")
record("symmetric", "good", greedy=True, noise=recording["symmetric"], noise_on="action")
record("biased", "good", greedy=True, noise_rates=task["biased"], noise_on="action")
for make in (mixed, noisy_rewards):
    peerpl.import_demos(make(), out / f"{make.__name__}.h5", peerpl.ImportConfig(env=env_id))
