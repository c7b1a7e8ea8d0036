"""Audit recordings with known label noise, using the default settings."""

from pathlib import Path

import numpy as np

import peerpl
from peerpl.config.yaml_files import read_settings
from summaries import finish

params, metrics = read_settings(Path("params.yaml")), {}
noises = {f"symmetric {e:g}": [[1 - e, e], [e, 1 - e]] for e in params["rates"]}
noises |= {"0.1 and 0.4": [[0.9, 0.1], [0.4, 0.6]]}
for name, target in params["experts"].items():
    expert = peerpl.train_expert(
        f"out/{name}.safetensors", peerpl.ExpertConfig(env="CartPole-v1", target_return=target)
    )
    for label, matrix in noises.items():
        config = peerpl.RecordConfig(episodes=params["episodes"], greedy=True, noise_matrix=matrix)
        found = peerpl.audit(peerpl.record(expert, "out/demos.h5", config))["audit"]
        metrics[f"{name}, {label}"] = {
            "rates": np.round(found["dimensions"][0]["rates"], 3).tolist(),
            "largest_error": round(np.abs(np.subtract(found["confusion"], matrix)).max(), 3),
        }
finish(metrics)
