"""However a user's code ends the process, a command does not succeed."""

import subprocess
import sys

import gymnasium
import pytest

import peerpl
from builders import QUIET
from peerpl import EvaluateConfig, PeerPLError
from processes import PEERPL

GATE = "evaluate {0}:act --against {0}:act --env CartPole-v1 --episodes 5 --require-gain"


@pytest.fixture
def module(tmp_path, monkeypatch):
    def write(text):
        (tmp_path / "quitter.py").write_text(f"import atexit, ctypes, os, sys\n{text}\n")
        return "quitter"

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield write
    sys.modules.pop("quitter", None)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("sys.exit()", "cannot import quitter: SystemExit, by calling sys.exit()"),
        ("def act(_): sys.exit(0)", "the controller quitter:act raised SystemExit, by calling sys.exit(0)"),
        ("def act(_): return 0\nact.reset = sys.exit", "the controller quitter:act raised SystemExit"),
        (
            "def __getattr__(name):\n  if name == 'act': sys.exit()\n  raise AttributeError",
            "line 3 of quitter.py",
        ),
    ],
)
def test_sys_exit_closes_the_gate_and_is_named(module, cli, text, named):
    outcome = cli(GATE.format(module(text)))
    assert (outcome.status, named in outcome.err) == (1, True)


def test_init_fails_on_a_module_that_exits(module, cli, tmp_path):
    assert cli(f"init project --baseline {module('sys.exit()')}:act").status == 1
    assert not (tmp_path / "project").exists()


@pytest.mark.parametrize("method", ["__init__", "reset", "step", "close"])
def test_an_environment_that_exits_is_an_error_in_python_too(monkeypatch, method):
    monkeypatch.setattr(type(gymnasium.make("CartPole-v1").unwrapped), method, lambda *_, **__: sys.exit())
    with pytest.raises(PeerPLError, match=r"CartPole-v1 failed to \w+: SystemExit"):
        peerpl.evaluate(lambda _: 0, EvaluateConfig(env="CartPole-v1", episodes=1), runtime=QUIET)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("ctypes.CDLL(None).exit(0)", "ended before the command had finished"),
        ("atexit.register(os._exit, 0)\ndef act(_): return 0", "--require-gain is not met"),
    ],
)
def test_an_exit_that_python_cannot_catch_closes_the_gate(module, text, named):
    done = subprocess.run([*PEERPL, *GATE.format(module(text)).split()], capture_output=True, text=True)
    assert (done.returncode, named in done.stderr) == (1, True)
