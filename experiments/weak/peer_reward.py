"""Does the peer reward help the critic? Give each noisy-reward file's steps r - xi r', and compare again."""

import dataclasses
from pathlib import Path

import numpy as np

import peerpl
from peerpl.config.yaml_files import read_settings
from peerpl.evaluation.over_seeds import contrast
from peerpl.objectives.rewards import peer_reward
from summaries import finish

params = read_settings(Path("params.yaml"))
config = peerpl.CompareConfig(**params["compare"], methods=["advantage"])


def scores(demos, out):
    return peerpl.compare(demos, out, config)["finalists"]["advantage-bc"]["per_seed"]


gains = {}
for task, settings in params["tasks"].items():
    control = scores(logged := f"out/demos/{task}/noisy_rewards.h5", f"out/peer_reward/{task}")
    with peerpl.open_demos(logged) as demos:
        episodes = list(demos)
    pool, rng = np.concatenate([one.rewards for one in episodes]), np.random.default_rng(0)
    for xi in params["peer_reward"]["xis"]:
        paid = [
            dataclasses.replace(one, rewards=peer_reward(one.rewards, rng.choice(pool, len(one)), xi))
            for one in episodes
        ]
        (out := Path(f"out/peer_reward/{task}-{xi:g}")).parent.mkdir(parents=True, exist_ok=True)
        peerpl.import_demos(paid, file := f"{out}.h5", peerpl.ImportConfig(env=settings["ppo"]["env"]))
        found = contrast(scores(file, out), control)
        gains[out.name] = found.model_dump(mode="json", include={"gain", "ci95", "reading"})
finish(gains, name="peer_reward")
