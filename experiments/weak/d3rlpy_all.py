"""Run d3rlpy on the twelve classic files, in a virtual environment of its own. Finished runs are kept."""

import json
import subprocess
from pathlib import Path
from statistics import fmean

from peerpl.config.yaml_files import read_settings
from rivals import python_with
from summaries import finish

params, out = read_settings(Path("params.yaml")), Path("out/d3rlpy")
out.mkdir(parents=True, exist_ok=True)
python = python_with(params["d3rlpy"]["requirements"])
best = {}
for task, algorithms in params["d3rlpy"]["algorithms"].items():
    for kind in params["demonstrators"]:
        means = {}
        for name in algorithms:
            if not (result := out / f"{task}-{kind}-{name}.json").exists():
                arguments = f"out/demos/{task}/{kind}.h5", params["tasks"][task]["ppo"]["env"], name
                printed = subprocess.check_output([python, "d3rlpy_run.py", *arguments], text=True)
                result.write_text(printed.splitlines()[-1])
            means[name] = round(fmean(json.loads(result.read_text())["returns"]), 2)
        best[f"{task}-{kind}"] = {"name": max(means, key=means.get), "mean": max(means.values())}
finish(best, name="d3rlpy")
