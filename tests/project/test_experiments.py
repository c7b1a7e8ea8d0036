import re
import shutil

import pytest

from builders import REPO
from peerpl.config.yaml_files import read_settings
from processes import run

EXPERIMENTS = REPO / "experiments"


@pytest.mark.parametrize(
    "pipeline", sorted(EXPERIMENTS.glob("*/dvc.yaml")), ids=lambda path: path.parent.name
)
def test_an_experiment_depends_on_the_checksums_and_not_on_source_folders(pipeline):
    stages = [stage.get("do", stage) for stage in read_settings(pipeline, "stages").values()]
    for stage in stages:
        scripts = re.findall(r"\S+\.py", str(stage["cmd"]))
        assert set(scripts) <= set(stage["deps"])
        assert all((pipeline.parent / script).is_file() for script in scripts)
        assert "../code.txt" in stage["deps"] or any(dep.startswith("out") for dep in stage["deps"])
        assert not any(dep.startswith("../../") for dep in stage["deps"])


@pytest.mark.slow
def test_an_edit_reruns_an_experiment_and_byte_code_does_not(tmp_path):
    for folder in (
        "pipeline/__pycache__",
        "cli",
        "serving/peerpl_serve",
        "experiments/one",
        "experiments/.dvc",
    ):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("dvc.yaml", ".dvc/config"):
        shutil.copy(EXPERIMENTS / name, tmp_path / "experiments" / name)
    run("git", "init", cwd=tmp_path)
    one = tmp_path / "experiments/one"
    (one / "dvc.yaml").write_text("stages: {work: {cmd: echo ran >> log, deps: [../code.txt]}}")

    def runs_after_writing(name):
        (tmp_path / name).write_text("x = 1")
        run("dvc", "repro", cwd=one)
        return (one / "log").read_text().count("ran")

    names = ("pipeline/a.py", "pipeline/__pycache__/a.pyc", "cli/b.py")
    assert [runs_after_writing(name) for name in names] == [1, 1, 2]
