import sys

import pytest

import peerpl
from builders import QUIET
from peerpl.envs.user_modules import import_modules
from peerpl.execution.pool import LocalPool

FILES = {
    "my_task.py": """
import importlib, json, numpy, my_rules
importlib.import_module("my_" + "level")
ENTRY_POINT = "my_entry:Env"
def later():
    from my_package.deep import lazy
""",
    "my_rules.py": "import my_physics",
    "my_physics.py": "",
    "my_level.py": "",
    "my_entry.py": "",
    "my_package/__init__.py": "",
    "my_package/deep.py": "",
    "my_stranger.py": "",
}


@pytest.fixture
def modules(folder, monkeypatch):
    (folder / "my_package").mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    monkeypatch.syspath_prepend(folder)
    yield folder
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


@pytest.mark.parametrize("name", FILES)
def test_digests_cover_every_local_module_that_an_import_loads(modules, cli, monkeypatch, name):
    monkeypatch.setenv("PEERPL_IMPORT", "my_task")
    before = cli("sources").out
    assert len(before.splitlines()) == 6
    (modules / name).write_text(FILES[name] + "\nedited = True")
    assert (cli("sources").out == before) == (name == "my_stranger.py")


def test_a_run_fails_if_a_module_is_not_the_one_that_was_planned(modules, done, monkeypatch):
    work = LocalPool.work

    def editing(pool, waiting):
        (modules / "my_physics.py").write_text("gravity = 2")
        return work(pool, waiting)

    monkeypatch.setattr(LocalPool, "work", editing)
    config = peerpl.StudyConfig(stage="evaluate", input="expert.safetensors")
    (run,) = peerpl.study("out", config, runtime=QUIET.replace(imports=["my_task"])).failed
    assert "the module my_physics changed" in run.error
    assert "numpy" not in import_modules(["my_task"])
