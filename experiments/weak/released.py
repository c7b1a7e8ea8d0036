"""Run the `compare` of an earlier commit on the CartPole files where today's policy is not perfect."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import peerpl
from peerpl.config.yaml_files import read_settings

params, out = read_settings(Path("params.yaml")), Path("out/released").resolve()
out.mkdir(parents=True, exist_ok=True)
with tempfile.TemporaryDirectory() as old:
    subprocess.run(
        ["git", "clone", "--quiet", "--no-checkout", Path(peerpl.__file__).parents[2], old], check=True
    )
    subprocess.run(["git", "checkout", "--quiet", params["released"]["commit"]], cwd=old, check=True)
    for kind in params["released"]["demonstrators"]:
        with peerpl.open_demos(f"out/demos/cartpole/{kind}.h5") as demos:  # in a format that it cannot read
            rows = [
                (e.observations[:-1], e.actions, e.rewards, np.arange(len(e)) == len(e) - 1) for e in demos
            ]
        columns = map(np.concatenate, zip(*rows, strict=True))
        np.savez(
            out / kind, **dict(zip(("observations", "actions", "rewards", "dones"), columns, strict=True))
        )
        for line in (
            f"import {kind}.npz --env CartPole-v1 --out {kind}.h5",
            f"compare {kind}.h5 --seed {params['compare']['seed']} --out {kind}",
        ):
            variables = {**os.environ, "PYTHONPATH": f"{old}/pipeline{os.pathsep}{old}/cli"}
            subprocess.run(
                [sys.executable, "-m", "peerpl_cli", *line.split()], cwd=out, env=variables, check=True
            )
