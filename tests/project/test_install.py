"""The package installed by pip, and used away from its checkout and without its extras."""

import os
import shutil
import sys

import pytest

from builders import REPO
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
    "import shop.csv --observations stock,weekend --out shop.h5",
):
    peerpl_cli.group.group.main(line.split(), standalone_mode=False)
print(peerpl.__file__, peerpl_cli.__file__)
"""


def installed(requirement, target):
    """The files of the three packages."""
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", target, requirement)
    files = (
        path for package in ("", "_cli", "_serve") for path in (target / f"peerpl{package}").rglob("*.*")
    )
    return {path.relative_to(target): path.read_bytes() for path in files}


def test_a_wheel_and_git_install_the_same_package_and_the_job_runs_from_it(tmp_path):
    checkout, target, work = fresh_checkout(tmp_path / "checkout"), tmp_path / "site", tmp_path / "work"
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, checkout)
    (wheel,) = tmp_path.glob("*.whl")
    assert installed(wheel, target) == installed(f"git+{checkout.as_uri()}", tmp_path / "from-git")
    assert {path.name for path in target.glob("*") if path.suffix != ".dist-info"} == {
        "bin",
        "peerpl",
        "peerpl_cli",
        "peerpl_serve",
    }

    work.mkdir()
    shutil.copy(REPO / "examples/shop.csv", work)
    paths = os.pathsep.join(filter(None, [str(target), os.environ.get("PYTHONPATH")]))
    options = {"cwd": work, "env": {**os.environ, "PYTHONPATH": paths}}
    assert run(sys.executable, "-c", JOB, **options).count(str(target)) == 2
    assert "PeerBC xi=0.5" in (work / "report.html").read_text()
    assert (work / "shop.h5").exists()
    assert "CartPole-v1" in run(target / "bin/peerpl", "inspect", "d.h5", **options)
