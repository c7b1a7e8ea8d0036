"""The package installed by pip, and used away from its checkout and without its extras."""

import os
import sys

import pytest

from checkout import fresh_checkout
from processes import run

pytestmark = pytest.mark.slow
PIP = [sys.executable, "-m", "pip"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
JOB = """
import sys
extras = "av Box2D dvc gym_pusht imageio imageio_ffmpeg minari mujoco onnx onnxruntime onnxscript ray"
sys.modules.update(dict.fromkeys([*extras.split(), "transformers", "zarr"]))  # as if they were not installed
import peerpl, peerpl_cli.group
for line in (
    "train-expert --env CartPole-v1 --steps 64 --rollout-steps 8 --out e.safetensors",
    "record e.safetensors --episodes 3 --out d.h5",
    "train-bc d.h5 --xi 0.5 --steps 5 --out p.safetensors",
    "evaluate p.safetensors --episodes 2 --out p.json",
    "report . --out report.html",
):
    peerpl_cli.group.group.main(line.split(), standalone_mode=False)
print(peerpl.__file__, peerpl_cli.__file__)
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_job_runs_from_an_installed_package(tmp_path, source):
    checkout, target, work = fresh_checkout(tmp_path / "checkout"), tmp_path / "site", tmp_path / "work"
    requirement = f"git+{checkout.as_uri()}"
    if source == "wheel":
        run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, checkout)
        (requirement,) = tmp_path.glob("*.whl")
    run(*PIP, "install", *OFFLINE, "--target", target, requirement)
    assert {path.name for path in target.glob("*") if path.suffix != ".dist-info"} == {
        "bin",
        "peerpl",
        "peerpl_cli",
        "peerpl_serve",
    }

    work.mkdir()
    paths = os.pathsep.join(filter(None, [str(target), os.environ.get("PYTHONPATH")]))
    options = {"cwd": work, "env": {**os.environ, "PYTHONPATH": paths}}
    assert run(sys.executable, "-c", JOB, **options).count(str(target)) == 2
    assert "PeerBC xi=0.5" in (work / "report.html").read_text()
    assert "CartPole-v1" in run(target / "bin/peerpl", "inspect", "d.h5", **options)
