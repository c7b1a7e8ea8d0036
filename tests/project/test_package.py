import importlib.metadata
import re
import runpy
import shutil
import sys
import tomllib
import warnings
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

import peerpl
from builders import QUIET, REPO
from peerpl.compat import TO_GYMNASIUM_1
from processes import run

PACKAGES = [REPO / "pipeline/peerpl", REPO / "cli/peerpl_cli", REPO / "serving/peerpl_serve"]
FILES = [path for one in PACKAGES for path in one.rglob("*.*") if "__pycache__" not in path.parts]


def test_the_wheel_and_the_sdist_hold_the_three_packages_and_nothing_else():
    wheel, sdist = (
        {file.distribution_path for file in builder(str(REPO)).recurse_included_files()}
        for builder in (WheelBuilder, SdistBuilder)
    )
    sources = {str(path.relative_to(REPO)) for path in FILES}
    assert wheel == {name.partition("/")[2] for name in sources}
    assert {path.suffix for path in FILES} == {".py", ".pyi", ".typed", ".html"}
    assert sdist == sources | {"CHANGELOG.md"}  # the build adds pyproject.toml, the README and the licence


@pytest.mark.parametrize("folder", ["serving", "serving/lerobot_plugin"])
def test_the_small_wheels_carry_the_same_source_and_require_nothing_of_ours(folder):
    builder = WheelBuilder(str(REPO / folder))
    carried = {Path(file.path).resolve() for file in builder.recurse_included_files()}
    own = set((REPO / folder).glob("lerobot_policy_peerpl/*.py"))
    assert carried == own | {path for path in FILES if "peerpl_serve" in path.parts}
    required = {one.partition(">")[0] for one in builder.metadata.core.dependencies}
    assert required - {"lerobot"} == {"numpy", "onnxruntime", "pillow"}


def test_the_declared_dependencies_are_the_imported_ones():
    def names(requirements):
        return {re.match(r"[\w.-]+", one)[0].replace("-", "_") for one in requirements}

    project = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    required, for_tests = names(project["dependencies"]), names(extras.pop("dev"))
    optional = names(one for extra in extras.values() for one in extra)
    code = "".join(path.read_text() for path in FILES if path.suffix == ".py")
    modules = set(re.findall(r"^ *(?:import|from(?= \S+ import)) (\w+)", code, re.MULTILINE))
    renamed = {"PIL": "pillow", "grpc": "grpcio", "ruamel": "ruamel.yaml", "sklearn": "scikit_learn"}
    imported = {
        renamed.get(one, one) for one in modules - sys.stdlib_module_names - {one.name for one in PACKAGES}
    }
    assert imported <= required | optional
    assert required <= imported
    assert optional <= for_tests


def test_a_project_lists_the_extras_that_it_needs(tmp_path):
    extras = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    _, *listed = (peerpl.init_project(tmp_path) / "requirements.txt").read_text().splitlines()
    assert listed == extras["dvc"] + extras["onnx"]


def test_the_command_for_gymnasium_1_installs_the_stack_that_is_tested():
    _, *tested = (REPO / "requirements/current.txt").read_text().splitlines()
    assert TO_GYMNASIUM_1.split()[3:] == tested
    assert TO_GYMNASIUM_1 in (REPO / "docs/setup.md").read_text()


def test_the_version_is_known_to_a_build_with_nothing_installed():
    source = tomllib.loads((REPO / "pyproject.toml").read_text())["tool"]["hatch"]["version"]
    code = "import runpy, sys; sys.path += sys.argv[2:]; print(runpy.run_path(sys.argv[1])['__version__'])"
    found = run(sys.executable, "-I", "-S", "-c", code, source["path"], *source["search-paths"], cwd=REPO)
    assert found.strip() == peerpl.__version__


def test_the_version_follows_the_code(tmp_path):
    package = shutil.copytree(
        REPO / "pipeline/peerpl", tmp_path / "peerpl", ignore=shutil.ignore_patterns("__pycache__")
    )
    assert runpy.run_path(package / "version.py")["__version__"] == peerpl.__version__
    (package / "errors.py").write_text("edited")
    assert runpy.run_path(package / "version.py")["__version__"] != peerpl.__version__


def test_a_stack_that_cannot_work_gets_one_line(cli, monkeypatch):
    versions = {"gymnasium": "1.2.0", "stable-baselines3": "2.2.1"}
    monkeypatch.setattr(importlib.metadata, "version", versions.get)
    monkeypatch.setitem(sys.modules, peerpl.train_expert.__module__, None)
    status, _, err = cli("train-expert --env CartPole-v1 --out p")
    assert (status, err.count("\n")) == (1, 1)
    assert "stable-baselines3 2.2.1 does not work with gymnasium 1.2.0" in err


def test_training_leaves_the_warnings_filters_alone(tmp_path):
    config = peerpl.ExpertConfig(env="CartPole-v1", steps=8, rollout_steps=1, batch_size=3)
    train, before = peerpl.train_expert, list(warnings.filters)
    train(tmp_path / "p", config, runtime=QUIET)
    assert warnings.filters == before
