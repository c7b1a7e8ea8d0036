"""dvc.yaml lists exactly the packages that each stage imports, so an edit reruns what depends on it."""

import grimp
import pytest

from builders import REPO
from peerpl.config.methods import HEADS, LOSSES, METHODS, PEER, WEIGHERS
from peerpl.config.yaml_files import read_settings
from peerpl.studies.stages import STAGES

STAGES_OF_DVC = {name: one.get("do", one) for name, one in read_settings(REPO / "dvc.yaml", "stages").items()}


@pytest.fixture(scope="module")
def graph():
    return grimp.build_graph("peerpl", "peerpl_cli", cache_dir=None)


@pytest.mark.parametrize("name", [name for name, one in STAGES_OF_DVC.items() if "deps" in one])
def test_a_stage_lists_the_packages_that_it_loads(graph, name):
    script, command, *_ = STAGES_OF_DVC[name]["cmd"].split()
    command = "report" if script == "cli/report" else command.replace("-", "_")
    named = [f"peerpl_cli.commands.{command}", "peerpl_cli.main"]
    if command == "study":
        stage = read_settings(REPO / "params.yaml", name)["stage"]
        named += [*STAGES[stage].code, *STAGES["evaluate"].code]
        if stage == "train-bc":
            named += [
                METHODS[PEER].trainer,
                *(one.code for table in (HEADS, LOSSES, WEIGHERS) for one in table.values()),
            ]
    modules = {code.partition(":")[0] for code in named if code}
    modules = modules.union(*map(graph.find_upstream_modules, modules))
    loaded = {module.split(".")[1] for module in modules if module.startswith("peerpl.")} - {"version"}
    deps = STAGES_OF_DVC[name]["deps"]
    listed = [dep.removeprefix("${src}/") for dep in deps if dep.startswith("${src}/")]
    assert {one.removesuffix(".py") for one in listed} == loaded
    assert {"cli", "serving/peerpl_serve"} <= set(deps)
    assert all((REPO / "pipeline/peerpl" / one).exists() for one in listed)
