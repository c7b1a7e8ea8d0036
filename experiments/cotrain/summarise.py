"""Each method's returns with intervals over seeds, as metrics.json, and its curves as figure.png."""

import json
from pathlib import Path

import numpy as np

from peerpl.config.cotrain import AGENTS
from peerpl.policies.files import read_header
from summaries import estimate, finish, load, panels

METHODS = ("single", "copier", "peer")
selection = json.loads(Path("selection.json").read_text())
figure, grid = panels(len(selection), len(AGENTS), sharey="row")
metrics = {}
for env, row in zip(selection, grid, strict=True):
    results, both_views, greedy = load(f"out/compare/{env}"), {}, {}
    here = metrics[env] = {"xi": selection[env]["xi"]}
    for method in METHODS:
        runs = [result for result in results if result.values["method"] == method]
        returns = np.array([[run.metrics[view]["return"] for view in AGENTS] for run in runs])
        scores = [[json.loads((run.folder / f"{view}.json").read_text()) for view in AGENTS] for run in runs]
        both_views[method] = returns.mean(axis=1)
        greedy[method] = np.mean([[one["greedy"]["mean"] for one in pair] for pair in scores], axis=1)
        here[method] = {
            **{view: estimate(column) for view, column in zip(AGENTS, returns.T, strict=True)},
            "both": estimate(both_views[method]),
            "worst_agent": round(returns.min(), 3),
            **{
                f"evaluated_{mode}": estimate(
                    [np.mean([one[mode]["mean"] for one in pair]) for pair in scores]
                )
                for mode in ("sampled", "greedy")
            },
        }
        for view, axes in zip(AGENTS, row, strict=True):
            curves = [read_header(run.folder / f"{view}.safetensors").curve for run in runs]
            points = np.array([[point["return"] for point in curve] for curve in curves], float)
            axes.plot(np.arange(1, len(curves[0]) + 1), points.mean(axis=0), label=method)
            axes.set_title(f"{env}, view {view}")
    for baseline in METHODS[:2]:
        here[f"peer_minus_{baseline}"] = estimate(both_views["peer"] - both_views[baseline])
        here[f"greedy_peer_minus_{baseline}"] = estimate(greedy["peer"] - greedy[baseline])
figure.supxlabel("Iteration")
figure.supylabel("Return, last 30 episodes")
finish(metrics, figure)
