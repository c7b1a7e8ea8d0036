import importlib.metadata
import runpy
import shutil
import sys
import warnings

import peerpl
from builders import QUIET, REPO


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
