import json
import re

import pytest
import torch

import peerpl
from builders import QUIET, actor_weights, planned
from peerpl import PeerPLError, StudyConfig
from processes import started, wait_until

GRID = """
stage: train-bc
input: ../demos.h5
settings: {steps: 20}
grid: {xi: [0, 1], seed: [0, 1]}
selection_seeds: [9]
evaluate: {episodes: 2, max_steps: 30}
"""


def stamps(folder, pattern):
    return {path.parent.name: path.stat().st_mtime_ns for path in folder.glob(f"out/runs/*/{pattern}")}


@pytest.mark.slow
def test_a_grid_equals_single_runs_and_a_rerun_does_only_what_changed(folder, cli):
    (folder / "sub").mkdir()
    (folder / "sub/s.yaml").write_text(GRID)
    assert cli("study sub/s.yaml --out out").status == 0
    cli("train-bc demos.h5 --steps 20 --xi 1 --seed 1 --out alone")
    member = actor_weights(folder / "out/runs/seed=1,xi=1.0/policy.safetensors")
    torch.testing.assert_close(member, actor_weights(folder / "alone"))
    for seed, selects in ((1, False), (9, True)):
        scores = json.loads((folder / f"out/runs/seed={seed},xi=1.0/scores.json").read_text())
        assert scores["config"]["for_selection"] == selects

    policies, scores = stamps(folder, "*.safetensors"), stamps(folder, "scores.json")
    assert len(policies) == len(scores) == 6
    assert "6 of 6 runs done" in cli("study sub/s.yaml --out out").err
    assert (stamps(folder, "*.safetensors"), stamps(folder, "scores.json")) == (policies, scores)

    (folder / "out/runs/seed=0,xi=0.0/policy.safetensors").write_text("damaged")
    (folder / "sub/s.yaml").write_text(
        GRID.replace("episodes: 2", "episodes: 3").replace("xi: [0, 1]", "xi: [0]")
    )
    assert cli("study sub/s.yaml --out out --workers 1").status == 0
    assert [name for name, time in stamps(folder, "*.safetensors").items() if time != policies[name]] == [
        "seed=0,xi=0.0"
    ]
    assert sum(time != scores[name] for name, time in stamps(folder, "scores.json").items()) == 3
    assert "PeerBC" not in cli("report out").out


@pytest.mark.slow
def test_a_failed_or_killed_run_loses_no_other(folder, cli):
    faults = [{"fault": fault} for fault in ("print", "die", "raise", None)] + [{"typo": 1}]
    settings = {"env": "Faulty-v0", "steps": 16, "rollout_steps": 2}
    study = {"stage": "train-expert", "settings": settings, "grid": {"env_kwargs": faults}, "evaluate": None}
    (folder / "s.yaml").write_text(json.dumps(study))
    status, _, err = cli("study s.yaml --out out --workers 1 --import toy_envs")
    assert status == 1
    assert "3 of 5 runs failed" in err.splitlines()[-1]
    runs = json.loads((folder / "out/study.json").read_text())["runs"]
    assert [run["status"] for run in runs] == ["done", "failed", "failed", "done", "failed"]
    assert err.count("study: retrying") == 1
    assert "signal 9" in runs[1]["error"]
    assert "ZeroDivisionError" in runs[2]["error"]
    assert "ZeroDivisionError" in cli("report out").out


@pytest.mark.slow
def test_killing_a_study_stops_its_workers_and_keeps_their_progress(folder, cli):
    (folder / "s.yaml").write_text(
        "{stage: train-bc, input: demos.h5, settings: {steps: 2000, xi: 0}, evaluate: null}"
    )
    with started("study", "s.yaml", "--out", "out", "--save-every", 0.1) as process:
        wait_until(lambda: any(folder.glob("out/runs/run/.*.resume-*/snapshot*")), process)
        process.kill()
        process.stderr.read()  # ends once the worker, which shares the pipe, has gone too
    assert not (folder / "out/runs/run/policy.safetensors").exists()
    assert (
        "resuming with"
        in cli("train-bc demos.h5 --steps 2000 --xi 0 --out out/runs/run/policy.safetensors").err
    )


@pytest.mark.slow
def test_workers_import_once_and_share_the_cores(expert, tmp_path, monkeypatch):
    (tmp_path / "witness.py").write_text(
        f"import os\nwith open({str(tmp_path / 'imports')!r}, 'a') as file:\n"
        "    print(os.environ.get('OMP_NUM_THREADS', '-'), file=file)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 6)
    config = StudyConfig(
        stage="record", input=expert, settings={"episodes": 2}, grid={"noise": [0, 0.1, 0.2, 0.3]}
    )
    index = peerpl.study(
        tmp_path / "out", config, workers=2, runtime=QUIET.replace(threads=None, imports=["witness"])
    )
    assert [run.files for run in index.runs][1] == ["runs/noise=0.1/demos.h5"]
    assert (tmp_path / "imports").read_text().split() == ["-", "3", "3"]


def test_keys_follow_the_inputs_content_and_the_users_modules(folder):
    config = StudyConfig(stage="evaluate", input="expert.safetensors")
    keys = [planned(config, folder, modules)[0].steps[0].key for modules in ({}, {}, {"mine": "edited"})]
    peerpl.train_bc("demos.h5", "expert.safetensors", peerpl.BCConfig(steps=1, xi=0), runtime=QUIET)
    assert keys[0] == keys[1]
    assert len({*keys, planned(config, folder)[0].steps[0].key}) == 3


def test_a_clone_is_not_trained_again_for_another_module_or_spelling_of_its_path(folder):
    peerpl.record("expert.safetensors", "more.h5", peerpl.RecordConfig(episodes=1), runtime=QUIET)
    plans = [
        planned(
            StudyConfig(stage="train-bc", input=[root / "demos.h5", root / "more.h5"], settings={"xi": 0}),
            folder,
            modules,
        )
        for root, modules in ((folder, {}), (folder / ".." / folder.name, {"mine": "any"}))
    ]
    first, second = ([(run.name, run.steps[0].key) for run in runs] for runs in plans)
    assert first == second


def test_threads_do_not_depend_on_how_many_runs_are_left(folder, monkeypatch):
    used = []

    def work(pool, jobs):
        used.append((len(jobs), pool.threads))
        yield from ()

    monkeypatch.setattr("peerpl.execution.pool.available_cores", lambda: 8)
    monkeypatch.setattr("peerpl.execution.pool.LocalPool.work", work)
    monkeypatch.setattr("peerpl.execution.runs.Step.is_done", lambda step: step.settings["seed"] > 0)
    config = StudyConfig(stage="train-bc", input="demos.h5", grid={"seed": [0, 1, 2, 3]}, evaluate=None)
    peerpl.study("out", config, runtime=QUIET.replace(threads=None))
    assert used == [(1, 2)]


def test_grid_values_cannot_steer_where_runs_are_written(tmp_path):
    names = ["../../up", "a/b", "a b", "x" * 500, "x" * 501]
    runs = planned(StudyConfig(stage="train-expert", grid={"env": names}), tmp_path)
    assert len({run.name for run in runs}) == 5
    assert all(re.fullmatch(r"env=[\w.-]{,120}", run.name) for run in runs)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"stage": "train_bc"}, "did you mean train-bc"),
        ({"grid": {"xii": [1]}}, "unknown key 'xii'"),
        ({"grid": {"xi": [0, -1]}}, "xi: should be greater"),
        ({"grid": {"xi": []}}, "grid.xi"),
        ({"grid": {"xi": 0.5}}, "grid.xi: should be a valid list"),
        ({"grid": {"xi": [1, 1.0]}}, "repeats"),
        ({"grid": {"seed": [0, 1]}, "selection_seeds": [1]}, "selection_seeds must differ"),
        ({"grid": {"xi": [0]}, "settings": {"xi": 1}}, "both settings and grid"),
        ({"grid": {"seed": list(range(1000)), "steps": list(range(1, 1000))}}, "the limit is 10,000"),
        ({"settings": {"threads": 1}}, "top level"),
        ({"evaluate": {"sticky": True}}, "Atari setting"),
        ({"stage": "train-expert", "input": [], "settings": {"env": "CartPol-v1"}}, "did you mean CartPole"),
        ({"stage": "record", "input": "expert.safetensors", "settings": {"noise_matrix": [[1]]}}, "is 1x1"),
        (
            {"stage": "train-rl", "settings": {"seeds": 3}, "selection_seeds": [2]},
            "selection_seeds is for train-bc",
        ),
        ({"stage": "cotrain", "settings": {"mask_b": 9}}, "mask_b: the mask names coordinate 9"),
        ({"stage": "train-rl", "settings": {"seeds": 3}, "grid": {"seed": [0, 2]}}, "repeats"),
        ({"input": []}, "needs 'input'"),
        ({"input": "expert.safetensors"}, "not a demonstration file"),
        ({"evaluate": {"episode": 3}}, "did you mean episodes"),
    ],
)
def test_a_bad_study_is_refused_before_any_run(folder, changes, cause):
    with pytest.raises(PeerPLError, match=cause):
        peerpl.study("out", StudyConfig(**{"stage": "train-bc", "input": "demos.h5", **changes}))
    assert not (folder / "out").exists()
