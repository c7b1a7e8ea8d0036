import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

import peerpl
from peerpl import PeerPLError
from peerpl.config.yaml_files import read_settings
from processes import run

HOSTILE = "my $(touch x) 'logs'.npz"


@pytest.mark.slow
def test_a_project_for_a_file_runs_and_follows_the_version(tmp_path):
    seen = np.random.default_rng(0).normal(size=(200, 4))
    np.savez(tmp_path / HOSTILE, obs=seen, actions=seen[:, 2] > 0, done=np.arange(200) % 20 == 19)
    project = peerpl.init_project(tmp_path / "project", demos=tmp_path / HOSTILE, env="CartPole-v1")
    params = read_settings(project / "params.yaml")
    params["audit"].update(steps=5)
    params["compare"].update(steps=5, seeds=1, selection_seeds=1, xis=[1], episodes=1, selection_episodes=1)
    YAML().dump(params, project / "params.yaml")
    run("dvc", "repro", cwd=project)
    assert json.loads((project / "data/compare/metrics.json").read_text())["demonstrations"]["episodes"] == 10
    assert peerpl.inspect(project / "data/compare/best.safetensors")["env"] == "CartPole-v1"
    assert not list(tmp_path.rglob("x"))

    version = project / "data/peerpl-version.txt"
    assert peerpl.__version__ in version.read_text()
    assert list(json.loads(run("dvc", "status", "--json", cwd=project))) == ["version"]
    version.write_text("another")
    assert set(json.loads(run("dvc", "status", "--json", cwd=project))) == {
        "version",
        "import",
        "audit",
        "compare",
    }


def test_a_project_for_an_environment_depends_on_its_module(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("")
    assert cli("init project --env Match-v0 --import mine").status == 0
    stages = read_settings(Path("project/dvc.yaml"), "stages")
    assert list(stages) == ["version", "expert", "record", "audit", "compare"]
    assert stages["expert"]["deps"] == ["../mine.py", "data/peerpl-version.txt"]
    monkeypatch.chdir("project")
    monkeypatch.syspath_prepend(tmp_path)
    for name, shorter in (("expert", "--steps 8 --rollout-steps 1"), ("record", "--episodes 3")):
        setting, program, *arguments = shlex.split(stages[name]["cmd"])
        assert (setting, program, cli("", *arguments, *shorter.split()).status) == (
            "PYTHONPATH=..",
            "peerpl",
            0,
        )
    assert peerpl.inspect("data/demos.h5")["steps"] == 60


def test_nothing_of_the_users_is_overwritten_or_made_an_output(demos, tmp_path):
    (tmp_path / "data").mkdir()
    (mine := tmp_path / "data/demos.h5").write_bytes(demos.read_bytes())
    (tmp_path / ".gitignore").write_text("mine")
    with pytest.raises(PeerPLError, match=r"demos\.h5 exists"):
        peerpl.init_project(tmp_path)
    peerpl.init_project(tmp_path, demos=mine)
    assert list(read_settings(tmp_path / "dvc.yaml", "stages")) == ["version", "audit", "compare"]
    assert (tmp_path / ".gitignore").read_text() == "mine"
    with pytest.raises(PeerPLError, match=r"dvc\.yaml exists"):
        peerpl.init_project(tmp_path, demos=mine)


def test_an_unknown_environment_stops_a_project_only_if_it_has_no_demonstrations(demos, tmp_path, capsys):
    with pytest.raises(PeerPLError, match="did you mean CartPole-v1"):
        peerpl.init_project(tmp_path, env="Cartpole-v1")
    peerpl.init_project(tmp_path, env="Cartpole-v1", demos=demos)
    assert "did you mean CartPole-v1" in capsys.readouterr().err
