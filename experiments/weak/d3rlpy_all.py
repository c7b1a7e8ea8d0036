"""Run d3rlpy on the twelve classic files, in a virtual environment of its own. Finished runs are kept."""

import subprocess
import venv
from pathlib import Path

from peerpl.config.yaml_files import read_settings

params, out = read_settings(Path("params.yaml")), Path("out/d3rlpy")
out.mkdir(parents=True, exist_ok=True)
python = Path("out/d3rlpy-venv/bin/python")
if not (installed := python.with_name("installed")).exists():
    venv.create(python.parents[1], with_pip=True)
    for requirement in params["d3rlpy"]["requirements"]:
        subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
    installed.touch()
for task, algorithms in params["d3rlpy"]["algorithms"].items():
    for kind in params["demonstrators"]:
        for name in algorithms:
            if not (result := out / f"{task}-{kind}-{name}.json").exists():
                arguments = f"out/demos/{task}/{kind}.h5", params["tasks"][task]["ppo"]["env"], name
                printed = subprocess.check_output([python, "d3rlpy_run.py", *arguments], text=True)
                result.write_text(printed.splitlines()[-1])
