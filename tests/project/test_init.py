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
    assert run("dvc", "repro", "--dry", cwd=project).count("Running stage") == 4
    run("git", "add", ".", cwd=project)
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
    Path("mine.py").write_text("import physics")
    Path("physics.py").write_text("")
    assert cli("init project --env Match-v0 --import mine").status == 0
    stages = read_settings(Path("project/dvc.yaml"), "stages")
    assert list(stages) == ["version", "expert", "record", "audit", "compare"]
    assert stages["expert"]["deps"] == ["../mine.py", "../physics.py", "data/peerpl-version.txt"]
    monkeypatch.chdir("project")
    monkeypatch.syspath_prepend(tmp_path)
    assert stages["version"]["cmd"].endswith(
        "PYTHONPATH=.. peerpl sources --import=mine >> data/peerpl-version.txt"
    )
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


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--env Cartpole-v1", "did you mean CartPole-v1"),
        ("--env Cartpole-v1 --demos demos.h5", "did you mean CartPole-v1"),
        ("--env Pong-v4 --demos demos.h5", "random number of frames"),
        ("--env Mach-v0 --import toy_envs", "did you mean Match-v0"),
        ("--env Match-v0 --import toy_env", "cannot import toy_env"),
        ("--env Guarded-v0 --env-kwargs typo:", "failed to start"),
    ],
)
def test_a_name_that_will_not_work_is_refused(folder, cli, line, cause):
    assert cause in cli(f"init project {line}").err
    assert not (folder / "project").exists()


def test_an_environment_may_need_arguments_and_its_secrets_stay_out_of_the_project(tmp_path, cli):
    peerpl.init_project(tmp_path / "later", env="Guarded-v0")
    assert read_settings(tmp_path / "later/params.yaml", "expert")["env_kwargs"] == {}
    cli("init --env Guarded-v0 --env-kwargs", "{api_token: hunter2, size: 3}", tmp_path / "now")
    kwargs = read_settings(tmp_path / "now/params.yaml", "expert")["env_kwargs"]
    assert kwargs == {"api_token": "<not stored>", "size": 3}
