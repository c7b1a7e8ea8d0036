"""Scores against xi (Figure A4) and the entropies of D.5, for each game's folder among the arguments."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from peerpl.evaluation.scores import MODES
from summaries import estimate, finish, welch_interval


def read(path: Path) -> dict:
    return json.loads(path.read_text())


def spread(returns: np.ndarray) -> dict:
    worst = np.min(returns)
    return {"median": np.median(returns), "worst": worst, "episodes_at_worst": int(np.sum(returns == worst))}


def expert(folder: Path, name: str) -> dict:
    """The entropy is that of Table A3, and the top probability that of Table A4."""
    scores = {mode: read(folder / f"{name}-{mode}.json") for mode in MODES}
    return {
        "steps": scores["sampled"]["training"]["steps"],
        **{
            mode: {key: np.round(one[mode][key], 3).tolist() for key in ("mean", "ci95", "distinct")}
            | spread(one[mode]["returns"])
            for mode, one in scores.items()
        },
        **{key: round(scores["sampled"]["sampled"][key], 3) for key in ("entropy", "top_probability")},
    }


def over_expert(episodes: np.ndarray, experts: list[float]) -> dict:
    """Welch's intervals, which take the seeds' means as the sample, or all their episodes."""
    gain = episodes.mean() - np.mean(experts)
    return {
        "mean": round(gain, 3),
        "lift": round(gain / abs(np.mean(experts)), 3),
        "ci95": welch_interval(episodes.mean(axis=1), experts),
        "ci95_of_these_clones": welch_interval(episodes.ravel(), experts),
    }


def learners(folder: Path) -> dict:
    """By xi. Gains over BC are seed by seed, and those over the expert are over its sampled actions."""
    runs: dict[str, list[dict]] = {}
    for run in sorted((folder / "clones").glob("[!.]*")):
        runs.setdefault(run.name.split("-")[0], []).append(
            {mode: read(run / f"{mode}.json") for mode in MODES}
        )
    experts, rows = read(folder / "expert-sampled.json")["sampled"]["returns"], {}
    for xi, own in sorted(runs.items()):
        rows[xi] = {"entropy": round(np.mean([one["sampled"]["sampled"]["entropy"] for one in own]), 3)}
        for mode in MODES:
            ours, bc = (np.array([one[mode][mode]["returns"] for one in group]) for group in (own, runs["0"]))
            rows[xi][mode] = {
                **estimate(ours.mean(axis=1)),
                **spread(ours),
                "per_seed": ours.mean(axis=1).round(2).tolist(),
                "steps": [one[mode]["training"]["steps"] for one in own],
                "over_expert": over_expert(ours, experts),
                **({} if xi == "0" else {"over_bc": estimate((ours - bc).mean(axis=1))}),
            }
    return rows


folders, metrics = list(map(Path, sys.argv[1:])), {}
figure = Figure(figsize=(11.2, 2.5 * len(folders) + 0.6), layout="constrained")
for folder, row in zip(folders, figure.subplots(len(folders), 4, squeeze=False), strict=True):
    bc, clones = read(folder / "clones/0-0/sampled.json"), learners(folder)
    names = [name for name in ("expert", "converged") if (folder / f"{name}.csv").exists()]
    experts, sqil = {name: expert(folder, name) for name in names}, clones.pop("sqil", None)
    metrics[bc["env"]] = {
        **experts,
        "demonstrations": {
            name: bc["training"]["demos"][name] for name in ("episodes", "steps", "mean_return")
        },
        "clones": {f"xi={xi}": one for xi, one in clones.items()},
        "sqil": sqil,
    }
    if (screen := folder / "screen/metrics.json").exists():
        metrics[bc["env"]]["screen"] = read(screen)["candidates"]
    log = pd.read_csv(folder / f"{names[-1]}.csv")
    for panel, name in zip(row, ("return", "entropy"), strict=False):
        panel.plot(log["step"] / 1e6, log[name], color="0.3")
        panel.set(title=f"{bc['env'].removesuffix('NoFrameskip-v4')}: PPO's {name}", xlabel="Million steps")
    row[3].sharey(row[2])
    xis = list(map(float, clones))
    for panel, mode in zip(row[2:], MODES, strict=True):
        panel.plot(xis, [one[mode]["mean"] for one in clones.values()], "o-", label="Clones (xi = 0 is BC)")
        panel.plot(
            xis, [one[mode]["per_seed"] for one in clones.values()], "_", color="C0", label="Each seed"
        )
        panel.axhline(experts["expert"][mode]["mean"], color="0.3", linestyle="--", label="Expert")
        if sqil:
            panel.axhline(sqil[mode]["mean"], color="C1", linestyle=":", label="SQIL (uses the simulator)")
        panel.set(title=f"Return, {mode} actions", xlabel="xi")
        panel.margins(x=0.15)
finish(metrics, figure)
