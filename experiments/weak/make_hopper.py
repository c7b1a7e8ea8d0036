"""Record Hopper's two weak demonstrators. Its experts are stable-baselines3's PPO, with Gaussian actions."""

from collections.abc import Iterator
from pathlib import Path

import gymnasium
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import peerpl
from peerpl.config.yaml_files import read_settings

task, recording = (read_settings(Path("params.yaml"), key) for key in ("hopper", "recording"))
out = Path("out/demos/hopper")
out.mkdir(parents=True, exist_ok=True)
torch.set_num_threads(1)
envs = VecNormalize(make_vec_env(task["env"], 8, seed=0))
model = PPO("MlpPolicy", envs, seed=0, **task["ppo"])


def train_until(target: float, name: str) -> None:
    while not model.ep_info_buffer or np.mean([one["r"] for one in model.ep_info_buffer][-20:]) < target:
        model.learn(1, reset_num_timesteps=False)
    print(f"{name}: {model.num_timesteps:,} steps")


def episodes(randomness: float, seed: int) -> Iterator[dict]:
    """The model samples its actions, or plays greedily but for steps at which the whole action is random."""
    env, rng, steps = gymnasium.make(task["env"]), np.random.default_rng(seed), 0
    env.action_space.seed(seed)
    while steps < task["steps"]:
        observations, actions, rewards, ends = [env.reset(seed=int(rng.integers(2**31)))[0]], [], [], ()
        while not any(ends):
            action, _ = model.predict(envs.normalize_obs(observations[-1]), deterministic=randomness > 0)
            actions.append(env.action_space.sample() if rng.random() < randomness else action)
            observation, reward, *ends, _ = env.step(actions[-1])
            observations.append(observation)
            rewards.append(reward)
        steps += len(actions)
        ending = "terminated" if ends[0] else "truncated"
        yield {"observations": observations, "actions": actions, "rewards": rewards, "ending": ending}


def record(name: str, randomness: float, seed: int) -> None:
    with torch.random.fork_rng():  # so that the recording's seed leaves the experts as they are
        torch.manual_seed(seed)
        config = peerpl.ImportConfig(env=task["env"])
        peerpl.import_demos(episodes(randomness, seed), out / f"{name}.h5", config)


train_until(task["weak"], "weak")
record("undertrained", 0, recording["seed"])
train_until(task["good"], "good")
record("random", task["random"], recording["seed"])
for seed in task["more_seeds"]:
    record(f"random-{seed}", task["random"], seed)
