"""How near a default `train-bc` comes to a clean demonstrator, on the scale from a random policy to it."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium
import numpy as np

import peerpl
from peerpl.compat import restore_numpy_float_alias
from peerpl.config.yaml_files import read_settings
from summaries import estimate, finish

params, out = read_settings(Path("params.yaml")), Path("out/clean")
counts = params["clean"]


def swing_up(seen: np.ndarray) -> list[float]:
    """Full torque that pumps energy in or out, and near the top a linear controller."""
    cosine, sine, speed = seen
    if cosine > 0.85:
        return [float(np.clip(-10 * math.atan2(sine, cosine) - 2 * speed, -2, 2))]
    return [-2.0 if (speed**2 / 2 + 15 * (cosine - 1)) * speed > 0 else 2.0]


def greedy(path: Path) -> Callable:
    policy = peerpl.load_policy(path)
    return lambda seen: policy.predict(seen, deterministic=True)[0]


def episodes(env: gymnasium.Env, act: Callable, seeds: range) -> Iterator[dict]:
    for seed in seeds:
        seen, actions, rewards, ended = [env.reset(seed=seed)[0]], [], [], False
        while not ended:
            actions.append(np.asarray(act(seen[-1]), env.action_space.dtype)[()])
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            seen.append(observation)
            rewards.append(reward)
            ended = terminated or truncated
        yield {"observations": seen, "actions": actions, "rewards": rewards}


def measure(task: str, name: str) -> dict:
    env, shown = gymnasium.make(name), range(counts["episodes"])
    env.action_space.seed(0)

    def score(act: Callable) -> float:
        unseen = range(len(shown), len(shown) + counts["scored"])
        return float(np.mean([sum(episode["rewards"]) for episode in episodes(env, act, unseen)]))

    teacher = swing_up if task == "pendulum" else greedy(Path(f"out/demos/{task}/good.safetensors"))
    peerpl.import_demos(episodes(env, teacher, shown), out / f"{task}.h5", peerpl.ImportConfig(env=name))
    clones = []
    for seed in range(counts["seeds"]):
        path = peerpl.train_bc(out / f"{task}.h5", out / f"{task}.safetensors", peerpl.BCConfig(seed=seed))
        policy = peerpl.load_policy(path, seed=seed)
        clones.append(score(lambda seen, policy=policy: policy.predict(seen)[0]))
    low, high = score(lambda _: env.action_space.sample()), score(teacher)
    shares = (np.array(clones) - low) / (high - low)
    return {
        "random": round(low, 1),
        "demonstrator": round(high, 1),
        "clone": estimate(clones),
        "share": estimate(shares),
        "worst_share": round(shares.min(), 3),
    }


restore_numpy_float_alias()
finish({task: measure(task, one["ppo"]["env"]) for task, one in params["tasks"].items()}, name="clean")
