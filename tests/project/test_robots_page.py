"""The page that goes from a LeRobot folder to an ONNX policy runs as it is printed."""

import math
import re
import shlex
from types import SimpleNamespace

import numpy as np
import pytest

from builders import REPO
from robot_data import TOP, frames, lerobot
from served import assert_served_alike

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
        {"observation.state": [n / 100, math.sin(n)], TOP: frames(n, 96, 128)[0]} for n in range(0, 240, 9)
    ]
    names = {"robot": SimpleNamespace(observe=iter([*seen, None]).__next__, act=(actions := []).append)}
    exec(block("python"), names)
    policy = names["policy"]
    assert (policy.chunk > 1, policy.fps, np.shape(actions)) == (True, 10, (len(seen), 2))
    assert list(policy.named(actions[0])) == ["pan", "lift"]
    assert_served_alike("policy.safetensors", "policy.onnx", seen)
