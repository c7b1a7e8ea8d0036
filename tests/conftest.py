import os
import shutil
import signal
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

import masked_envs  # noqa: F401 (registers the environments)
import peerpl
import toy_envs  # noqa: F401 (registers the environments)
from builders import QUIET, matching
from peerpl.execution.jobs import perform
from peerpl.execution.pool import LocalPool
from peerpl_cli.main import main

torch.set_num_threads(1)
# A shell has its background jobs ignore Ctrl-C, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ.update(
    DVC_NO_ANALYTICS="1",
    SDL_VIDEODRIVER="dummy",
    PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
)
for variable in ("PEERPL_IMPORT", "PEERPL_DEBUG", "PEERPL_RAY_ADDRESS"):
    os.environ.pop(variable, None)


@pytest.fixture(scope="session")
def expert(tmp_path_factory):
    path = tmp_path_factory.mktemp("expert") / "expert.safetensors"
    config = peerpl.ExpertConfig(env="CartPole-v1", steps=4096, epochs=4, lr=1e-3)
    return peerpl.train_expert(path, config, runtime=QUIET)


@pytest.fixture(scope="session")
def demos(expert, tmp_path_factory):
    path = tmp_path_factory.mktemp("demos") / "demos.h5"
    return peerpl.record(expert, path, peerpl.RecordConfig(episodes=10), runtime=QUIET)


@pytest.fixture
def folder(expert, demos, tmp_path, monkeypatch):
    """The current folder, holding expert.safetensors and demos.h5."""
    shutil.copy(expert, tmp_path)
    shutil.copy(demos, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def biased(tmp_path_factory):
    """Match-v0, with 70% of its actions overwritten by one."""
    rng = np.random.default_rng(0)
    return matching(tmp_path_factory.mktemp("biased") / "d.h5", lambda: 1 if rng.random() < 0.7 else None)


@pytest.fixture
def done(monkeypatch):
    """The names of the runs that workers are given, which happens in this process."""
    names = []

    def work(_, waiting):
        while waiting:
            names.extend((job := waiting.popleft()).runs)
            yield job, perform(job)

    monkeypatch.setattr(LocalPool, "work", work)
    return names


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs a command line in this process. Arguments after the first are not split."""

    def call(line, *more):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main([*line.split(), *map(str, more)])
        return Outcome(exit_info.value.code, *capsys.readouterr())

    return call
