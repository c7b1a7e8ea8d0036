"""The page that goes from a LeRobot folder to an ONNX policy runs as it is printed."""

import re
import shlex
from types import SimpleNamespace

import numpy as np
import pytest

import peerpl
from builders import REPO
from robot_data import TOP, frames, lerobot

SHORTER = {"train-bc": "--steps 5 --batch-size 8 --hidden 16"}


def block(language):
    return re.search(rf"```{language}\n(.*?)```", (REPO / "docs/robots.md").read_text(), re.DOTALL)[1]


@pytest.mark.slow
def test_from_a_lerobot_folder_to_a_robot(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("peerpl.offline.ranking.judges._MOST_STEPS", 2)
    monkeypatch.setattr("peerpl.policies.flow._EULER_STEPS", 2)  # the export traces each
    lerobot(tmp_path / "my_dataset", lengths=[24] * 10)
    for line in block("sh").splitlines():
        arguments = shlex.split(line)[1:]
        outcome = cli("", *arguments, *SHORTER.get(arguments[0], "").split())
        assert outcome.status == 0, outcome.err
    seen = [
        {"observation.state": np.array([n / 100, np.sin(n)]), TOP: frames(n, 96, 128)[0]} for n in (3, 200)
    ]
    names = {"robot": SimpleNamespace(observe=iter([*seen, None]).__next__, act=(actions := []).append)}
    exec(block("python"), names)
    architecture = peerpl.inspect("policy.safetensors")["architecture"]
    assert (architecture["head"], np.shape(actions)) == ("flow", (2 * architecture["replan"], 2))
    assert np.isfinite(actions).all()
    assert names["inputs"][f"observation/{TOP}"].shape == (1, 48, 64, 3)
