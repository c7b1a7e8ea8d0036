"""Train one task's experts, and record its four weak demonstrators. All noise is on the executed action."""

import sys
from pathlib import Path

import peerpl
from peerpl.config.yaml_files import read_settings

PARAMS = Path("params.yaml")
task, recording = read_settings(PARAMS, f"tasks.{sys.argv[1]}"), read_settings(PARAMS, "recording")
out = Path("out/demos", sys.argv[1])
stops = {"good": task["good"], "weak": task["weak"], "untrained": {"steps": 1}}
for name, stop in stops.items():
    peerpl.train_expert(out / f"{name}.safetensors", peerpl.ExpertConfig(**task["ppo"], **stop))


def record(name: str, expert: str, **settings: object) -> Path:
    config = peerpl.RecordConfig(**{"episodes": recording["episodes"], **settings})
    return peerpl.record(out / f"{expert}.safetensors", out / f"{name}.h5", config)


record("undertrained", "weak")
record("symmetric", "good", greedy=True, noise=recording["symmetric"], noise_on="action")
record("biased", "good", greedy=True, noise_rates=task["biased"], noise_on="action")
episodes = []
for seed, (expert, count) in enumerate(recording["mixed"].items()):
    with peerpl.open_demos(record(f"part-{expert}", expert, episodes=count, seed=seed)) as part:
        episodes += part
peerpl.import_demos(episodes, out / "mixed.h5", peerpl.ImportConfig(env=task["ppo"]["env"]))
