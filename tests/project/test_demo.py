"""The real demo, under DVC, in a fresh checkout."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from checkout import fresh_checkout
from processes import run, wait_until

pytestmark = pytest.mark.slow
CLONES = {"clone@undertrained", "clone@biased"}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = fresh_checkout(tmp_path_factory.mktemp("demo"))
    run("dvc", "repro", cwd=folder)
    return folder


def dvc(folder, line):
    return run("dvc", *line.split(), cwd=folder)


@contextmanager
def edited(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))
    try:
        yield
    finally:
        path.write_text(text)


def test_the_headline_results(demo):
    shown = json.loads(dvc(demo, "metrics show --json"))
    metrics = shown[""]["data"]["data/report/metrics.json"]["data"]
    undertrained, biased = metrics["undertrained"], metrics["biased"]
    assert undertrained["sampled"]["best"] >= 1.5 * undertrained["sampled"]["bc"]
    assert undertrained["greedy"]["bc"] > undertrained["sampled"]["bc"]
    assert min(biased["sampled"]["best"], biased["greedy"]["best"]) >= 3 * biased["greedy"]["bc"]
    records = json.loads((demo / "data/report/returns.json").read_text())
    assert {record["seeds"] for record in records if "BC" in record["policy"]} == {5}


def test_plots(demo):
    dvc(demo, "plots show")
    page = (demo / "dvc_plots/index.html").read_text()
    assert all(word in page for word in ("Return against xi", "undertrained", "entropy"))


def test_a_second_repro_runs_nothing_and_git_sees_only_the_lock(demo):
    assert re.findall("Running stage '(.*)'", dvc(demo, "repro")) == ["modules"]
    assert run("git", "status", "--porcelain", cwd=demo) == "?? dvc.lock\n"


@pytest.mark.parametrize(
    ("file", "old", "new", "stale"),
    [
        ("params.yaml", "0.55", "0.5", {"record@biased", "report"}),
        ("params.yaml", "0.75", "0.8", CLONES),
        ("params.yaml", "env: CartPole-v1", "env: Pong", {"expert"}),
        ("pipeline/peerpl/selection/train_bc.py", "import sys", "import sys, os", CLONES),
        ("pipeline/peerpl/exports/export.py", '"""', '"""Unused. ', set()),
    ],
)
def test_a_change_makes_stale_just_the_stages_that_read_it(demo, file, old, new, stale):
    with edited(demo / file, old, new):
        assert set(json.loads(dvc(demo, "status --json"))) == {"modules", *stale}


def test_the_report_drops_a_demonstrator_that_params_no_longer_names(demo):
    assert "biased" in run("cli/report", cwd=demo)
    with edited(demo / "params.yaml", "  biased:", "unused:"):
        assert "biased" not in run("cli/report", cwd=demo)


def test_an_edit_to_a_users_environment_changes_what_every_stage_depends_on(tmp_path):
    folder, listings = fresh_checkout(tmp_path), []
    (folder / "mine.py").write_text("import physics")
    for gravity in (9.8, 1.6):
        (folder / "physics.py").write_text(f"GRAVITY = {gravity}")
        run("dvc", "repro", "modules", cwd=folder, env={**os.environ, "PEERPL_IMPORT": "mine"})
        listings.append((folder / "data/modules.txt").read_text())
    assert listings[0] != listings[1]


def test_an_experiment_in_a_temporary_copy_runs_that_copys_code(tmp_path):
    folder = fresh_checkout(tmp_path)
    with edited(folder / "pipeline/peerpl/online/expert.py", '"entropy": entropy', '"entropy": 123.0'):
        dvc(folder, "exp run --temp --name trial -S expert.steps=2048 -S env=Acrobot-v1 expert")
    script = "import dvc.api; print(dvc.api.read('data/expert/curve.csv', rev='trial'), end='')"
    assert run(sys.executable, "-c", script, cwd=folder) == "step,return,entropy\n2048,,123.0\n"


def test_a_killed_stage_resumes_under_dvc(tmp_path):
    folder = fresh_checkout(tmp_path)
    with edited(folder / "params.yaml", "steps: null", "save_every: 0\n  epochs: 4"):
        with subprocess.Popen(["dvc", "repro", "expert"], cwd=folder, start_new_session=True) as process:
            wait_until(lambda: any(folder.glob("data/expert/.*.resume-*/snapshot*")), process)
            os.killpg(process.pid, signal.SIGKILL)
        again = subprocess.run(["dvc", "repro", "expert"], cwd=folder, capture_output=True, text=True)
    assert again.returncode == 0, again.stderr
    assert "train-expert: resuming with" in again.stderr
