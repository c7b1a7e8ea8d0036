"""Run a rival on a log, for the CPU time that `compare` took there: rival.py LOG SEED NAME."""

import json
import subprocess
import sys
from pathlib import Path

from peerpl.config.yaml_files import read_settings
from rivals import python_with

params, (log, seed, name) = read_settings(Path("params.yaml")), sys.argv[1:]
ours, out = Path("out", f"{log}-{seed}"), Path("out/others", f"{log}-{seed}-{name}.json")
seconds = json.loads((ours / "figures.json").read_text())["cpu_seconds"]
if log in params["decisions"]:
    arguments = "vw_run.py", log, params["rows"], seed, seconds
else:
    arguments = "d3rlpy_run.py", ours / "demos.h5", params["locomotion"][log]["env"], name, seconds
printed = subprocess.check_output([python_with(params["requirements"]), *map(str, arguments)], text=True)
out.parent.mkdir(exist_ok=True)
out.write_text(printed.splitlines()[-1])
