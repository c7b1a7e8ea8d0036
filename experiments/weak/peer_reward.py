"""Does the peer reward help the critic? Give each noisy-reward file's steps r - xi r', and compare again."""

import dataclasses
from pathlib import Path

import numpy as np

import peerpl
from peerpl.config.yaml_files import read_settings
from peerpl.objectives.rewards import peer_reward

params = read_settings(Path("params.yaml"))
config = peerpl.CompareConfig(**params["compare"], methods=["advantage"])
for task, settings in params["tasks"].items():
    with peerpl.open_demos(f"out/demos/{task}/noisy_rewards.h5") as demos:
        episodes = list(demos)
    pool, rng = np.concatenate([one.rewards for one in episodes]), np.random.default_rng(0)
    for xi in params["peer_reward"]["xis"]:
        paid = [
            dataclasses.replace(one, rewards=peer_reward(one.rewards, rng.choice(pool, len(one)), xi))
            for one in episodes
        ]
        (out := Path(f"out/peer_reward/{task}-{xi:g}")).parent.mkdir(parents=True, exist_ok=True)
        peerpl.import_demos(paid, file := f"{out}.h5", peerpl.ImportConfig(env=settings["ppo"]["env"]))
        peerpl.compare(file, out, config)
