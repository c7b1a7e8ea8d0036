"""Gather the comparisons, and set them beside d3rlpy's runs and the choice without a simulator."""

import json
from pathlib import Path

import gymnasium
import numpy as np

import peerpl
from peerpl.compat import restore_numpy_float_alias
from peerpl.config.yaml_files import read_settings
from peerpl.evaluation.over_seeds import contrast
from summaries import finish, panels

params = read_settings(Path("params.yaml"))
tasks, kinds = list(params["tasks"]), params["demonstrators"]
BRIEF = ("name", "mode", "mean", "ci95")


def read(path: str) -> dict:
    return json.loads(Path("out", path).read_text())


def rounded(value: object) -> object:
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 2))


def gain(found: dict) -> dict:
    return {key: found[key] for key in ("gain", "ci95", "reading")}


def between(ours: dict, theirs: dict) -> dict:
    return gain(dict(contrast(ours["per_seed"], theirs["per_seed"])))


def setting(name: str) -> dict:
    found = read(f"compare/{name}/metrics.json")
    return {
        "demonstrator": found["demonstrations"]["mean_return"],
        "steps": found["demonstrations"]["steps"],
        "greedy_bc": {key: found["greedy_bc"][key] for key in BRIEF},
        "selected": {key: found["selected"][key] for key in (*BRIEF, "per_seed")},
        "against_greedy_bc": gain(found["selected"]["against_greedy_bc"]),
        "peer_term": gain(found["peer_term"]["peer"]),
        "peer": {key: found["finalists"]["peer"][key] for key in BRIEF},
        "offline": {
            **{key: found["offline_choice"][key] for key in BRIEF},
            "against_greedy_bc": between(found["offline_choice"], found["greedy_bc"]),
        },
    }


def task_range(task: str) -> float:
    """From a random policy to the good expert."""
    env, total, episodes = gymnasium.make(params["tasks"][task]["ppo"]["env"]), 0.0, 100
    env.action_space.seed(0)
    for seed in range(episodes):
        ends, _ = (), env.reset(seed=seed)
        while not any(ends):
            _, reward, *ends, _ = env.step(env.action_space.sample())
            total += float(reward)
    good = peerpl.evaluate(f"out/demos/{task}/good.safetensors", peerpl.EvaluateConfig(episodes=episodes))
    return good.greedy.mean - total / episodes


restore_numpy_float_alias()
twelve = [(task, kind) for task in tasks for kind in kinds]
others = [("hopper", "undertrained"), ("hopper", "random")]
settings = {f"{task}-{kind}": setting(f"{task}-{kind}") for task, kind in twelve + others}
ranges = {task: task_range(task) for task in tasks}
classic = [settings[f"{task}-{kind}"] | {"range": ranges[task]} for task, kind in twelve]
rivals = json.loads(Path("d3rlpy.json").read_text())
gains = {
    choice: sum((one[choice]["mean"] - one["greedy_bc"]["mean"]) / one["range"] for one in classic)
    for choice in ("offline", "selected")
}
totals = {
    "above_the_demonstrator": sum(one["selected"]["mean"] > one["demonstrator"] for one in classic),
    "clearly_above_greedy_bc": sum(one["against_greedy_bc"]["reading"] == "gain" for one in classic),
    "clearly_below_greedy_bc": sum(one["against_greedy_bc"]["reading"] == "loss" for one in classic),
    "offline_share": gains["offline"] / gains["selected"],
    "offline_clearly_below": sum(one["offline"]["against_greedy_bc"]["reading"] == "loss" for one in classic),
    "clearly_above_d3rlpy": sum(
        settings[k]["selected"]["ci95"][0] > one["mean"] for k, one in rivals.items()
    ),
    "clearly_below_d3rlpy": sum(
        settings[k]["selected"]["ci95"][1] < one["mean"] for k, one in rivals.items()
    ),
}

figure, axes = panels(1, len(tasks), sharey=False)
figure.set_size_inches(11, 3.4)
for panel, task in zip(axes[0], tasks, strict=True):
    row, places = [settings[f"{task}-{kind}"] for kind in kinds], np.arange(len(kinds))
    panel.hlines(
        [one["demonstrator"] for one in row], places - 0.4, places + 0.4, "0.3", ":", label="Demonstrations"
    )
    series = {
        "Greedy BC": [one["greedy_bc"] for one in row],
        "PeerBC": [one["peer"] for one in row],
        "d3rlpy": [rivals[f"{task}-{kind}"] for kind in kinds],
        "compare, with no simulator": [one["offline"] for one in row],
        "compare": [one["selected"] for one in row],
    }
    for offset, (label, points) in zip(np.linspace(-0.3, 0.3, len(series)), series.items(), strict=True):
        means = [point["mean"] for point in points]
        errors = [point["ci95"][1] - point["mean"] if "ci95" in point else 0 for point in points]
        panel.errorbar(places + offset, means, errors, fmt="o", ms=4, label=label)
    panel.set_xticks(places, [kind.replace("under", "under-\n") for kind in kinds])
    panel.set_title(params["tasks"][task]["ppo"]["env"])
axes[0, 0].set_ylabel("Return")
finish(rounded({"totals": totals, "ranges": ranges, "settings": settings}), figure)
