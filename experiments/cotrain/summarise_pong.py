"""Each view's returns on Pong, as pong.json, and its curves as pong.png."""

import json

import numpy as np

from peerpl.config.cotrain import AGENTS
from peerpl.policies.files import read_header
from summaries import finish, load, panels

figure, (row,) = panels(1, len(AGENTS))
metrics = {}
for run in load("out/pong"):
    method = run.values["method"]
    for view, axes in zip(AGENTS, row, strict=True):
        header = read_header(run.folder / f"{view}.safetensors")
        returns = np.array([point["return"] for point in header.curve], float)
        start = header.training.config["exchange_start"]
        scores = json.loads((run.folder / f"{view}.json").read_text())
        metrics.setdefault(method, {})[view] = {
            "before_exchange": round(returns[start - 1], 3),
            "last": round(returns[-1], 3),
            "entropy": round(header.curve[-1]["entropy"], 3),
            **{mode: {key: scores[mode][key] for key in ("mean", "ci95")} for mode in ("sampled", "greedy")},
        }
        axes.plot(np.arange(1, len(returns) + 1), returns, label=method)
        axes.set_title(f"Pong, view {view}")
figure.supxlabel("Iteration")
figure.supylabel("Return, last 30 episodes")
finish(metrics, figure, "pong")
