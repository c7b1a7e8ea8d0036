"""Scores against xi (Figure A4) and the entropies of D.5, for each game's folder among the arguments."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import peerpl
from peerpl.evaluation.scores import MODES
from summaries import estimate, finish, load


def expert(path: Path) -> dict:
    """The entropy is that of Table A3, and the top probability that of Table A4."""
    scores = json.loads(path.read_text())
    return {
        "steps": scores["training"]["steps"],
        **{mode: round(scores[mode]["mean"], 2) for mode in MODES},
        **{name: round(scores["sampled"][name], 3) for name in ("entropy", "top_probability")},
    }


def learners(study: Path) -> dict:
    """By xi, or under 0 for SQIL. Gains are over BC, seed by seed."""
    runs = defaultdict(list)
    for run in sorted(load(str(study)), key=lambda run: run.values["seed"]):
        runs[run.values.get("xi", 0)].append(json.loads((run.folder / "scores.json").read_text()))
    rows = {}
    for xi, own in sorted(runs.items()):
        rows[xi] = {"entropy": round(np.mean([one["sampled"]["entropy"] for one in own]), 3)}
        for mode in MODES:
            ours, bc = (np.array([one[mode]["mean"] for one in group]) for group in (own, runs[0]))
            rows[xi][mode] = {**estimate(ours), "per_seed": ours.round(2).tolist()}
            rows[xi][mode] |= {"gain": estimate(ours - bc)} if xi else {}
    return rows


folders, metrics = list(map(Path, sys.argv[1:])), {}
figure = Figure(figsize=(11.2, 2.5 * len(folders) + 0.6), layout="constrained")
for folder, row in zip(folders, figure.subplots(len(folders), 4, squeeze=False), strict=True):
    demos = peerpl.inspect(folder / "demos.h5")
    experts = {
        name: expert(path) for name in ("expert", "converged") if (path := folder / f"{name}.json").exists()
    }
    clones, sqil = (
        learners(folder / "clones"),
        learners(folder / "sqil")[0] if (folder / "sqil").exists() else None,
    )
    metrics[demos["env"]] = {
        **experts,
        "demonstrations": {name: demos[name] for name in ("episodes", "steps", "mean_return")},
        "clones": {f"xi={xi:g}": one for xi, one in clones.items()},
        "sqil": sqil,
    }
    curve = peerpl.inspect(folder / f"{list(experts)[-1]}.safetensors")["curve"]
    for panel, name in zip(row, ("return", "entropy"), strict=False):
        panel.plot([point["step"] / 1e6 for point in curve], [point[name] for point in curve], color="0.3")
        panel.set(
            title=f"{demos['env'].removesuffix('NoFrameskip-v4')}: PPO's {name}", xlabel="Million steps"
        )
    row[3].sharey(row[2])
    for panel, mode in zip(row[2:], MODES, strict=True):
        panel.plot(
            list(clones), [one[mode]["mean"] for one in clones.values()], "o-", label="Clones (xi = 0 is BC)"
        )
        panel.plot(
            list(clones),
            [one[mode]["per_seed"] for one in clones.values()],
            "_",
            color="C0",
            label="Each seed",
        )
        panel.axhline(experts["expert"][mode], color="0.3", linestyle="--", label="Expert")
        if sqil:
            panel.axhline(sqil[mode]["mean"], color="C1", linestyle=":", label="SQIL (uses the simulator)")
        panel.set(title=f"Return, {mode} actions", xlabel="xi")
        panel.margins(x=0.15)
finish(metrics, figure)
