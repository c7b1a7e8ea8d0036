"""dvc.yaml lists exactly the code that each stage imports, so an edit reruns just what depends on it."""

import ast
import re

import pytest

from builders import REPO
from peerpl.config.yaml_files import read_settings
from peerpl.runtime.fingerprint import source_files
from peerpl.studies.stages import STAGES

PACKAGE = REPO / "pipeline" / "peerpl"
LAYERS = (
    ["config", "runtime"],
    ["objectives", "envs"],
    ["rewards"],
    ["demos", "policies"],
    ["evaluation", "exports"],
    ["learners"],
)


@pytest.mark.parametrize("name", read_settings(REPO / "dvc.yaml", "stages"))
def test_a_stage_lists_its_modules(name):
    stage = read_settings(REPO / "dvc.yaml", f"stages.{name}")
    stage = stage.get("do", stage)
    command = stage["cmd"].split()[1]
    entry = [REPO / "cli/peerpl_cli" / file for file in ("main.py", "options.py")]
    entry.append(REPO / f"cli/peerpl_cli/commands/{command.replace('-', '_')}.py")
    modules = re.findall(r"from (peerpl\.[\w.]+) import", "".join(path.read_text() for path in entry))
    if command == "study":
        modules += [
            STAGES[read_settings(REPO / "params.yaml", name)["stage"]].module,
            STAGES["evaluate"].module,
        ]
    listed = {REPO / dep for dep in stage["deps"] if not dep.startswith("data/")}
    listed = {file for dep in listed for file in (dep.rglob("[!_]*.py") if dep.is_dir() else [dep])}
    if command == "report":
        entry += [PACKAGE / "reports/page.html", PACKAGE / "reports/frame.html"]
    assert listed == {REPO / "cli/stage", *entry}.union(*map(source_files, modules))


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (f"import {alias.name}" for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


def test_imports_have_the_form_that_fingerprints_follow_and_run_one_way():
    order = [*LAYERS, ["studies", "reports"]]
    rank = {package: index for index, packages in enumerate(order) for package in packages}
    for path in PACKAGE.glob("*/**/*.py"):
        package = path.relative_to(PACKAGE).parts[0]
        for module in imports_of(path):
            assert not re.match(r"\.|import peerpl|peerpl$|peerpl_cli|(import )?(click|dvc)\b", module), path
            if module.startswith("peerpl.") and package != "config":
                assert rank.get(module.split(".")[1], 0) <= rank[package], (path, module)
