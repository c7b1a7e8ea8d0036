"""One run on one core: measure.py practise LOG SEED, sac LOG SEED, or noisy REWARD SEED."""

import shutil
import sys
import time
from pathlib import Path

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import peerpl
from peerpl.config.yaml_files import read_settings
from peerpl.runtime.files import write_json

params, runtime = read_settings(Path("params.yaml")), peerpl.Runtime(threads=1)
kind, name, seed = *sys.argv[1:3], int(sys.argv[3])
out = Path("out/runs", "-".join(sys.argv[1:]))


def score(policy):
    config = peerpl.EvaluateConfig(episodes=params["episodes"], mode="greedy", seed=seed)
    return peerpl.evaluate(policy, config, runtime=runtime).greedy.mean


def trained(settings, **inputs):
    """Its time counts everything: learning from the log, playing, and choosing its checkpoint."""
    shutil.rmtree(out, ignore_errors=True)
    start = time.process_time()
    peerpl.train_rl(out, peerpl.RLConfig(**settings, seed=seed), runtime=runtime, **inputs)
    return {"cpu_seconds": time.process_time() - start, "return": score(out / f"seed-{seed}.safetensors")}


def practise():
    log = Path("../beyond/out", f"{name}-{seed}")
    found = trained({"steps": params["steps"]}, init=log / "best.safetensors", demos=log / "demos.h5")
    return found | {"start": score(log / "best.safetensors")}


def noisy():
    return trained(params["noisy"] | {"reward": name})


def sac():
    """With its defaults: as ours, an update of 256 samples for each step, but layers twice as wide."""
    torch.set_num_threads(1)
    start = time.process_time()
    model = SAC("MlpPolicy", params["logs"][name], seed=seed, device="cpu").learn(params["steps"])
    seconds, env = time.process_time() - start, make_vec_env(params["logs"][name], seed=1000 + seed)
    return {"cpu_seconds": seconds, "return": float(evaluate_policy(model, env, params["episodes"])[0])}


figures = {"practise": practise, "noisy": noisy, "sac": sac}[kind]()
Path("out/figures").mkdir(parents=True, exist_ok=True)
write_json(Path("out/figures", f"{out.name}.json"), figures)
