import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

import peerpl
from builders import reach, scripted_demos
from peerpl import PeerPLError
from peerpl.config.yaml_files import read_settings
from peerpl.scaffold import promotion
from processes import run

HOSTILE = "my $(touch x) 'logs'.npz"


def write_log(path, seed):
    seen = np.random.default_rng(seed).normal(scale=0.1, size=(200, 4))
    np.savez(path, obs=seen, actions=seen[:, 2] > 0, done=np.arange(200) % 20 == 19)
    return path


def shorten(project, **sections):
    params = read_settings(project / "params.yaml")
    params["audit"].update(steps=5)
    params["compare"].update(
        steps=5, seeds=1, selection_seeds=1, methods=[], episodes=1, selection_episodes=1
    )
    for name, settings in sections.items():
        params[name].update(settings)
    YAML().dump(params, project / "params.yaml")


def run_here(cli, *names):
    """These stages of the current folder's project, without DVC."""
    stages = read_settings(Path("dvc.yaml"), "stages")
    for name in names:
        outcome = cli(
            "", *shlex.split(stages[name]["cmd"].replace("${peerrl.seed}", "0").partition("peerpl ")[2])
        )
        assert outcome.status == 0, outcome.err


@pytest.mark.slow
def test_a_project_for_a_file_runs_and_follows_the_logs_and_the_version(tmp_path, monkeypatch, cli):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/upright.py").write_text("def act(observation):\n    return observation[2] > 0")
    monkeypatch.chdir(tmp_path)
    log = write_log(tmp_path / HOSTILE, 0)
    project = peerpl.init_project(tmp_path / "project", demos=log, env="CartPole-v1", baseline="upright:act")
    shorten(project, evaluate={"episodes": 5}, promote={"episodes": 5})
    assert run("dvc", "repro", "--dry", cwd=project).count("Running stage") == 8
    run("git", "add", ".", cwd=project)
    run("dvc", "repro", cwd=project)
    assert json.loads((project / "data/compare/metrics.json").read_text())["demonstrations"]["episodes"] == 10
    assert peerpl.inspect(project / "data/compare/best.safetensors")["env"] == "CartPole-v1"
    assert not list(tmp_path.rglob("x"))
    assert (
        json.loads((project / "data/service/decision.json").read_text())["gates"][0]["rival"]
        == "the baseline"
    )
    table = run("dvc", "metrics", "show", cwd=project).splitlines()
    assert ("gain" in table[0], max(map(len, table)) <= 110) == (True, True)
    assert '"baseline"' in run("dvc", "plots", "show", "--json", cwd=project)

    version = project / "data/peerpl-version.txt"
    assert peerpl.__version__ in version.read_text()
    assert set(json.loads(run("dvc", "status", "--json", cwd=project))) == {"version", "logs"}
    version.write_text("another")
    assert set(json.loads(run("dvc", "status", "--json", cwd=project))) == set(
        read_settings(project / "dvc.yaml", "stages")
    )

    monkeypatch.chdir(project)
    write_log(project / "rounds/week2.npz", 1)
    listed = cli("sources --config params.yaml --section import").out.splitlines()
    assert (listed[:-1], listed[-1].split()[1]) == (
        Path("data/logs.txt").read_text().splitlines(),
        "rounds/week2.npz",
    )
    run_here(cli, "import")
    assert peerpl.inspect("data/demos.h5")["episodes"] == 20


def test_peerrl_and_cotrain_start_from_the_clone_and_are_set_against_it(
    demos, expert, tmp_path, monkeypatch, cli
):
    monkeypatch.chdir(tmp_path)
    assert cli("init . --with peerrl,cotrain --demos", demos).status == 0
    short = {"rollout_steps": 8, "num_envs": 1, "epochs": 1}
    run_here(cli, "import")
    shorten(
        tmp_path, evaluate={"episodes": 5}, peerrl={"steps": 8, "ppo": short}, cotrain={"steps": 24, **short}
    )
    for name in ("data/peerrl", "data/cotrain"):  # as DVC does with a stage's outputs
        Path(name).unlink()
    clone = peerpl.inspect(shutil.copy(expert, "data/compare/best.safetensors"))["sha256"]
    run_here(cli, *list(read_settings(Path("dvc.yaml"), "stages"))[5:-1])
    assert "promote 'data/peerrl/seed-" in read_settings(Path("dvc.yaml"), "stages")["promote"]["cmd"]
    for name in ("peerrl", "cotrain-a", "cotrain-b"):
        scores = json.loads(Path(f"data/scores/{name}.json").read_text())
        assert scores["training"]["init_sha256"] == scores["against"]["baseline"]["sha256"] == clone
        assert json.loads(Path(f"data/metrics/{name}.json").read_text())["gain"] == scores["against"]["gain"]
        ranked = [row["score"] for row in json.loads(Path(f"data/plots/{name}.json").read_text())]
        assert ranked == sorted(scores["sampled"]["returns"])


def test_without_an_environment_the_clone_is_scored_on_held_out_episodes(tmp_path, monkeypatch, cli, done):
    monkeypatch.chdir(tmp_path)
    shorten(peerpl.init_project(tmp_path, demos=write_log(tmp_path / "log.npz", 0)))
    run_here(cli, "import", "compare", "evaluate", "report")
    assert json.loads(Path("data/metrics/clone.json").read_text())["measure"] == "agreement"


def test_without_an_environment_a_measure_is_a_parameter(tmp_path, monkeypatch, cli, done):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    log = {"obs": rng.normal(size=(300, 1)), "actions": rng.integers(2, size=300), "done": np.ones(300)}
    np.savez("log.npz", **log, rewards=np.full(300, 3.0))
    params = read_settings(peerpl.init_project(tmp_path, demos="log.npz") / "params.yaml")
    assert params["compare"]["measure"] == params["evaluate"]["measure"] == []
    shorten(tmp_path, evaluate={"measure": ["2 * rewards"]})
    run_here(cli, "import")
    peerpl.train_bc("data/demos.h5", "data/compare/best.safetensors", peerpl.BCConfig(xi=0, steps=1))
    run_here(cli, "evaluate")
    found = json.loads(Path("data/scores/clone.json").read_text())["against_log"]["measures"]
    assert found["2 * rewards"]["log"] == 6


def test_a_round_of_corrections_replaces_the_policy_in_service(tmp_path, monkeypatch, cli, done):
    """On continuous actions, and with practice. The first log only ever takes the lowest action."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(promotion, "export", lambda file, out, **_: shutil.copy(file, out))
    first = scripted_demos(tmp_path / "first.h5", "Reach-v0", lambda _: np.float32([-1, 0]), 5)
    peerpl.init_project(tmp_path, demos=first, with_stages=["peerrl"])
    clone = {"steps": 60, "hidden": [16], "lr": 0.05, "scorer": "agreement", "takeovers": "favour"}
    shorten(tmp_path, compare=clone, peerrl={"steps": 8, "batch_size": 8}, promote={"episodes": 10})
    Path("data/peerrl").unlink()  # as DVC does with a stage's outputs
    run_here(cli, "import", "compare", "peerrl", "promote")
    earlier = (served := Path("data/service/policy.safetensors")).read_bytes()

    def supervisor(observation, proposed):
        return reach(observation)

    peerpl.record(served, "rounds/1.h5", peerpl.RecordConfig(episodes=20), supervisor=supervisor)
    run_here(cli, "import", "compare", "peerrl", "promote")
    (gate,) = json.loads(Path("data/service/decision.json").read_text())["gates"]
    assert (gate["rival"], gate["passed"], gate["gain"] > 5) == ("the policy in service", True, True)
    assert Path("data/service/previous.safetensors").read_bytes() == earlier
    assert (
        Path("data/service/policy.onnx").read_bytes() == Path("data/peerrl/seed-0.safetensors").read_bytes()
    )


def test_a_project_for_an_environment_depends_on_its_module(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text("import physics")
    Path("physics.py").write_text("")
    assert cli("init project --env Match-v0 --import mine").status == 0
    stages = read_settings(Path("project/dvc.yaml"), "stages")
    assert " ".join(stages) == "version expert record logs import audit compare evaluate report promote"
    assert stages["expert"]["deps"] == ["../mine.py", "../physics.py", "data/peerpl-version.txt"]
    monkeypatch.chdir("project")
    monkeypatch.syspath_prepend(tmp_path)
    assert stages["version"]["cmd"].endswith(
        "PYTHONPATH=.. peerpl sources --import=mine >> data/peerpl-version.txt"
    )
    for name, shorter in (
        ("expert", "--steps 8 --rollout-steps 1"),
        ("record", "--episodes 3"),
        ("import", ""),
    ):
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
    assert read_settings(tmp_path / "dvc.yaml", "stages")["import"]["outs"] == ["data/with-rounds.h5"]
    assert mine.read_bytes() == demos.read_bytes()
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
        ("--with sqil", "takes peerrl and cotrain"),
        ("--env Pendulum-v1 --with cotrain", "needs Discrete actions"),
        ("--baseline rules:mach", "did you mean match"),
        ("--demos expert.safetensors --with peerrl", "name the environment with --env"),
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
