"""Spoil a third of the episodes, curate the result, and write other subsets of the same size."""

from dataclasses import replace
from pathlib import Path

import gym_pusht  # noqa: F401 (registers the environment)
import gymnasium
import numpy as np
from scipy.ndimage import gaussian_filter1d

import peerpl
from peerpl.config.yaml_files import read_settings
from peerpl.demos.writer import write_demos
from peerpl.runtime.files import write_json

params, files = read_settings(Path("params.yaml")), Path("out/files")
spoil, simulator = params["spoil"], gymnasium.make("gym_pusht/PushT-v0").unwrapped
rng = np.random.default_rng(spoil["seed"])


def replayed(episode, offsets):
    """What would have happened from the same start, had the hand strayed so."""
    actions, start = np.float32(episode.actions + offsets).clip(0, 512), episode.stored[0].tolist()
    simulator.reset(seed=0)
    # The angle goes first, as turning the block moves it. The simulator's own reset_to_state has it last.
    simulator.block.angle = start[4]
    simulator.agent.position, simulator.block.position = start[:2], start[2:4]
    simulator.space.step(simulator.dt)
    seen = [simulator.get_obs(), *(simulator.step(action)[0] for action in actions)]
    return replace(
        episode, stored=np.array(seen[: len(episode.stored)], episode.stored.dtype), actions=actions
    )


def jitter(episode):
    return replayed(episode, rng.normal(0, spoil["jitter"], episode.actions.shape))


def lag(episode):
    """The log has each action late."""
    return replace(episode, actions=episode.actions[(np.arange(len(episode)) - spoil["lag"]).clip(0)])


def wandering(episode):
    drift = gaussian_filter1d(rng.normal(size=episode.actions.shape), spoil["wandering_steps"], axis=0)
    return replayed(episode, drift * spoil["wandering"] / drift.std())


peerpl.import_demos(params["source"], files / "clean.h5", peerpl.ImportConfig(env="gym_pusht/PushT-v0"))
with peerpl.open_demos(files / "clean.h5") as demos:
    episodes, env = list(demos), demos.env
kinds = ["sound"] * len(episodes)
for place, number in enumerate(rng.permutation(len(episodes))[: round(len(episodes) / 3)]):
    how = (jitter, lag, wandering)[place % 3]
    episodes[number], kinds[number] = how(episodes[number]), how.__name__
write_demos(files / "spoiled.h5", episodes, env, {})
write_json(files / "kinds.json", kinds)

peerpl.curate(files / "clean.h5", files / "clean-curated.h5")
size = peerpl.curate(files / "spoiled.h5", files / "curated.h5")["kept_episodes"]
orders = {"shortest": np.argsort([len(episode) for episode in episodes], kind="stable")}
orders |= {f"random-{seed}": rng.permutation(len(episodes)) for seed in range(params["seeds"])}
for name, order in orders.items():
    write_demos(files / f"{name}.h5", [episodes[number] for number in sorted(order[:size])], env, {})
