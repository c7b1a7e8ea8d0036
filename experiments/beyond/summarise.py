"""Gather each finished log's figures, with those of the rivals that ran on it."""

import json
from pathlib import Path

from peerpl.config.yaml_files import read_settings
from summaries import finish

params = read_settings(Path("params.yaml"))


def read(path):
    return json.loads(path.read_text(), parse_float=lambda text: round(float(text), 4))


def figures(name):
    others = sorted(Path("out/others").glob(f"{name}-*.json"))
    rivals = {path.stem.removeprefix(f"{name}-"): read(path) for path in others}
    return read(Path("out", name, "figures.json")) | {"rivals": rivals}


logs = [*params["locomotion"], *params["decisions"]]
finish(
    {
        log: [figures(one.parent.name) for one in sorted(Path("out").glob(f"{log}-[0-9]*/figures.json"))]
        for log in logs
    }
)
