"""Gather the runs, by their kind and their log or reward."""

import json
from pathlib import Path

from peerpl.config.yaml_files import read_settings
from summaries import finish

metrics = {"steps": read_settings(Path("params.yaml"))["steps"]}
for path in sorted(Path("out/figures").glob("*.json")):
    kind, name, _ = path.stem.split("-")
    run = json.loads(path.read_text(), parse_float=lambda text: round(float(text), 1))
    metrics.setdefault(kind, {}).setdefault(name, []).append(run)
finish(metrics)
