"""Gather the comparisons, and check them against the benchmark's two targets."""

import json
from pathlib import Path

import numpy as np

from peerpl.config.yaml_files import read_settings
from summaries import finish, panels

params = read_settings(Path("params.yaml"))
tasks, kinds = list(params["tasks"]), params["demonstrators"]


def rounded(value: object) -> object:
    return json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 2))


def gain(contrast: dict) -> dict:
    return {key: contrast[key] for key in ("gain", "ci95", "reading", "probability_of_improvement")}


def setting(found: dict) -> dict:
    brief = ("name", "mode", "mean", "ci95", "iqm", "iqm_ci95")
    return {
        "demonstrator": found["demonstrations"]["mean_return"],
        "steps": found["demonstrations"]["steps"],
        "greedy_bc": {key: found["greedy_bc"][key] for key in brief[2:]},
        "selected": {key: found["selected"][key] for key in brief},
        "against_greedy_bc": gain(found["selected"]["against_greedy_bc"]),
        "peer_term": gain(found["peer_term"]["peer"]),
        "finalists": {
            family: {key: one[key] for key in brief[:4]} for family, one in found["finalists"].items()
        },
        "offline": {key: found["offline_choice"][key] for key in ("name", "mean", "regret", "regret_ci95")},
    }


settings = {
    f"{task}-{kind}": setting(json.loads(Path(f"out/compare/{task}-{kind}/metrics.json").read_text()))
    for task in tasks
    for kind in kinds
}
everything = settings.values()
totals = {
    "settings": len(settings),
    "below_greedy_bcs_interval": sum(
        one["selected"]["mean"] < one["greedy_bc"]["ci95"][0] for one in everything
    ),
    "clearly_worse_than_greedy_bc": sum(one["against_greedy_bc"]["reading"] == "loss" for one in everything),
    "clearly_better_than_greedy_bc": sum(one["against_greedy_bc"]["reading"] == "gain" for one in everything),
    "above_the_demonstrator": sum(one["selected"]["mean"] > one["demonstrator"] for one in everything),
    "peer_term_clear_gain": sum(one["peer_term"]["reading"] == "gain" for one in everything),
    "offline_clear_regret": sum(one["offline"]["regret_ci95"][0] > 0 for one in everything),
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
        "GCE": [one["finalists"]["gce"] for one in row],
        "PeerBC": [one["finalists"]["peer"] for one in row],
        "Selected by compare": [one["selected"] for one in row],
    }
    for offset, (label, points) in zip((-0.27, -0.09, 0.09, 0.27), series.items(), strict=True):
        errors = [point["ci95"][1] - point["mean"] for point in points]
        panel.errorbar(
            places + offset, [point["mean"] for point in points], errors, fmt="o", ms=4, label=label
        )
    panel.set_xticks(places, [kind.replace("under", "under-\n") for kind in kinds])
    panel.set_title(params["tasks"][task]["ppo"]["env"])
axes[0, 0].set_ylabel("Return")
finish(rounded({"totals": totals, "settings": settings}), figure)
