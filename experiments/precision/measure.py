"""Train each learner in float32 and in bfloat16 from the same seeds, and score it with sampled actions."""

from pathlib import Path

import numpy as np

import peerpl
from peerpl.config.yaml_files import read_settings
from summaries import estimate, finish

params, out = read_settings(Path("params.yaml")), Path("out")
runtime = peerpl.Runtime(imports=["catch"], quiet=True, threads=1)


def expert(**settings: object) -> Path:
    config = peerpl.ExpertConfig(**{**params["ppo"], **settings})
    return peerpl.train_expert(out / "expert.safetensors", config, runtime=runtime)


def clone(**settings: object) -> Path:
    config = peerpl.BCConfig(**params["clone"], **settings)
    return peerpl.train_bc(demos, out / "clone.safetensors", config, runtime=runtime)


def pair(**settings: object) -> Path:
    config = peerpl.CotrainConfig(**params["ppo"], exchange_start=10, mask_a=(), mask_b=(), **settings)
    peerpl.cotrain(out / "pair", config, runtime=runtime)
    return out / "pair/a.safetensors"


def score(policy: Path) -> float:
    config = peerpl.EvaluateConfig(episodes=params["episodes"])
    return peerpl.evaluate(policy, config, runtime=runtime).sampled.mean


teacher = expert(steps=2 * params["ppo"]["steps"], precision="fp32", seed=params["seeds"])
demos = peerpl.record(teacher, out / "demos.h5", peerpl.RecordConfig(episodes=500), runtime=runtime)
metrics = {}
for name, train in (("train-bc", clone), ("train-expert", expert), ("cotrain", pair)):
    full, half = (
        np.array([score(train(precision=precision, seed=seed)) for seed in range(params["seeds"])])
        for precision in ("fp32", "bf16")
    )
    metrics[name] = {"fp32": estimate(full), "bf16": estimate(half), "gain": estimate(half - full)}
finish(metrics)
