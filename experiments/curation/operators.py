"""Rank four scripted operators of Acrobot without rewards, and clone them with and without the weights."""

from collections import defaultdict
from pathlib import Path

import gymnasium
import numpy as np

import peerpl
from peerpl.compat import restore_numpy_float_alias
from peerpl.config.yaml_files import read_settings
from summaries import finish

restore_numpy_float_alias()
params, env = read_settings(Path("params.yaml"), "operators"), gymnasium.make("Acrobot-v1")


def good(seen, rng=None):
    """Push along the elbow's swing."""
    return 2 * int(seen[-1][5] > 0)


OPERATORS = {
    "noisy": lambda seen, rng: int(rng.integers(3)) if rng.random() < 0.4 else good(seen),
    "late": lambda seen, _: good(seen[: max(1, len(seen) - 3)]),
    "timid": lambda seen, _: 1 if abs(seen[-1][5]) > 3 else good(seen),
    "good": good,
}


def play(name, rng):
    seen, actions, ended = [env.reset(seed=int(rng.integers(2**31)))[0]], [], False
    while not ended:
        actions.append(OPERATORS[name](seen, rng))
        observation, _, terminated, truncated, _ = env.step(actions[-1])
        seen.append(observation)
        ended = terminated or truncated
    return {"observations": seen, "actions": actions, "demonstrator": name}


metrics = defaultdict(list)
for seed in range(params["files"]):
    rng = np.random.default_rng(seed)
    episodes = [play(name, rng) for name in OPERATORS for _ in range(params["episodes"])]
    peerpl.import_demos(episodes, "out/operators.h5", peerpl.ImportConfig(env="Acrobot-v1"))
    people = peerpl.curate("out/operators.h5", "out/better.h5")["demonstrators"]
    metrics["standings"].append({one["name"]: one["standing"] for one in people})
    metrics["steps_per_episode"].append(
        {one["name"]: round(one["steps"] / one["episodes"]) for one in people}
    )
    for name, weights in (("bc", []), ("weights", ["demonstrator"])):
        config = peerpl.BCConfig(xi=0, weights=weights, seed=seed)
        policy = peerpl.train_bc("out/operators.h5", "out/clone.safetensors", config)
        metrics[name].append(
            peerpl.evaluate(policy, peerpl.EvaluateConfig(episodes=params["scored"])).greedy.mean
        )
finish(metrics, name="operators")
