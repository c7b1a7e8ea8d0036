"""Make a log, and give it to a default `compare` on one core: measure.py LOG SEED."""

import os
import shutil
import sys
from pathlib import Path

import peerpl
from peerpl.config.yaml_files import read_settings
from peerpl.runtime.files import write_json
from truth.cases import log_of, logging, playing, value
from truth.tasks import TUNED_ON, UNSEEN

params, name, seed = read_settings(Path("params.yaml")), sys.argv[1], int(sys.argv[2])
out, runtime = Path("out", f"{name}-{seed}"), peerpl.Runtime(threads=1, trust_pickle=True)
out.mkdir(parents=True, exist_ok=True)
demos, log = out / "demos.h5", params["locomotion"].get(name)

if not log:
    task = (TUNED_ON | UNSEEN)[name]()
    task.episodes, logger = params["rows"], logging(task, task.usual)
    peerpl.import_demos(log_of(task, logger, seed), demos)
elif "policy" in log:
    model = Path(params["zoo"], f"{log['policy']}.zip")
    config = peerpl.RecordConfig(env=log["env"], episodes=log["episodes"], seed=seed + log.get("skip", 0))
    peerpl.record(model, demos, config, vecnormalize=model.with_suffix(".pkl"), runtime=runtime)
else:
    shutil.copy(f"../weak/out/demos/hopper/random-{seed}.h5", demos)

shutil.rmtree(out / "trials", ignore_errors=True)  # the rivals' time is that of a whole run
start = sum(os.times()[:4])
found = peerpl.compare(demos, out, workers=1, runtime=runtime)
figures = {"cpu_seconds": sum(os.times()[:4]) - start, "selected": found["selected"]["name"]}
if log:
    logged = found["demonstrations"]["mean_return"]
    figures |= {"log": logged, "policy": logged + found["against_log"]["gain"]}
    figures |= {"method": found["selected"]["mean"], "greedy_bc": found["greedy_bc"]["mean"]}
else:
    policy = playing(peerpl.load_policy(out / "best.safetensors"))
    figures |= {"log": float(value(task, logger)), "policy": float(value(task, policy))}
    figures["best_known"] = float(value(task, logging(task, task.good, explores=False)))
write_json(out / "figures.json", figures)
