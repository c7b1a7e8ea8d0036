"""Train with the preset on `state` or `camera`, and score each seed's policy on starts of its own."""

import sys
import time
from pathlib import Path

import numpy as np

import peerpl
from peerpl.config.yaml_files import read_settings
from summaries import finish

name = sys.argv[1]
params, runtime = read_settings(Path("params.yaml"), name), peerpl.Runtime(threads=1)
runs = []
for seed in params["seeds"]:
    start, config = time.process_time(), peerpl.BCConfig(**params["train"], seed=seed)
    policy = peerpl.train_bc(f"out/{name}.h5", f"out/{name}-{seed}.safetensors", config, runtime=runtime)
    seconds = time.process_time() - start
    scores = peerpl.evaluate(policy, peerpl.EvaluateConfig(**params["evaluate"], seed=seed), runtime=runtime)
    run = {"seed": seed, "training_cpu_seconds": round(seconds)}
    for mode in ("sampled", "greedy"):
        own = getattr(scores, mode)
        run[mode] = {
            "score": round(own.mean, 3),
            "ci95": np.round(own.ci95, 3).tolist(),
            "solved": np.mean(np.equal(own.returns, 1)).round(3),
        }
    runs.append(run)
settings = {key: scores.training.config[key] for key in ("steps", "history", "chunk", "replan", "precision")}
means = {mode: round(np.mean([run[mode]["score"] for run in runs]), 3) for mode in ("sampled", "greedy")}
finish({**means, "settings": settings, "runs": runs}, name=name)
