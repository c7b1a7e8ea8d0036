import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress

import click
import pytest
from PIL import Image

import peerpl
from builders import REPO
from peerpl.runtime import progress
from peerpl_cli.group import COMMANDS, SITUATIONS, group
from processes import PEERPL, run


def test_the_contracted_json_keys(folder, cli):
    scores = json.loads(cli("evaluate expert.safetensors --episodes 3 --seed 1 --json").out)
    for mode in ("sampled", "greedy"):
        low, high = scores[mode]["ci95"]
        assert low <= scores[mode]["mean"] == pytest.approx(sum(scores[mode]["returns"]) / 3)
        assert high >= scores[mode]["mean"]
        assert scores[mode]["capped"] == scores[mode]["returns"].count(500)
    facts = json.loads(cli("inspect demos.h5 --json").out)
    assert (facts["env"], facts["episodes"]) == ("CartPole-v1", 10)
    assert facts["mean_return"] == facts["steps"] / 10


def test_text_output(folder, cli):
    assert "episodes        10\n" in cli("inspect demos.h5").out
    assert "train-expert, 4,096 steps" in cli("inspect expert.safetensors").out
    lines = cli("evaluate expert.safetensors --episodes 2 --max-steps 4").out.splitlines()
    assert [line.split()[:2] for line in lines[2:]] == [["sampled", "4.00"], ["greedy", "4.00"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_win_over_the_config_which_wins_over_defaults(folder, cli, encoding):
    text = "runs:\r\n  bc:\r\n    xi: 0.2\r\n    lr: 3e-4\r\n    batch-size: 8\r\n"
    text += "    steps: 2\r\n    quiet: true\r\n"
    (folder / "c.yaml").write_bytes(text.encode(encoding))
    assert cli("train-bc demos.h5 --config c.yaml --section runs.bc --xi 0 --hidden 4,5 --out a/b/p") == (
        0,
        "",
        "",
    )
    expected = {"xi": 0, "lr": 3e-4, "batch_size": 8, "steps": 2, "hidden": [4, 5], "validation": 0.1}
    assert peerpl.inspect("a/b/p")["training"]["config"].items() >= expected.items()


@pytest.mark.parametrize("command", COMMANDS)
def test_help(cli, command):
    brief, full = (cli(f"{command} {flag}").out for flag in ("--help", "--help-all"))
    assert brief.startswith(f"Usage: peerpl {command}")
    shown, every = (re.findall(r"^  (?:-h, )?(--[\w-]+)", text, re.MULTILINE) for text in (brief, full))
    parsed = group.get_command(click.Context(group), command)
    options = [one for one in parsed.params if isinstance(one, click.Option)]
    assert sorted(every) == sorted(["--help", *(one.opts[0] for one in options)])
    assert {one.opts[0] for one in options if one.required} <= set(shown)
    assert len(shown) <= 13
    parsed.make_context(command, re.search(rf"Example:\n  peerpl {command} (.*)", brief)[1].split())


def test_help_lists_every_command_once_under_a_situation(cli):
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", cli("--help").out, re.MULTILINE)
    listed = {title: re.findall(r"^  (\w\S*)", lines, re.MULTILINE) for title, lines in sections}
    assert list(listed) == ["Options", *SITUATIONS]
    assert listed["With a log from an agent"][:2] == ["import", "compare"]
    files = [path.stem.replace("_", "-") for path in (REPO / "cli/peerpl_cli/commands").glob("[!_]*.py")]
    assert sorted(name for names in listed.values() for name in names) == sorted(files)


def test_help_loads_no_command_and_inspect_and_report_load_no_torch(folder):
    lines = [["train-bc"], ["study"]]
    lines = [[*line, "--help"] for line in lines] + [
        ["inspect", "demos.h5"],
        ["inspect", "expert.safetensors"],
    ]
    script = (
        "import sys; from peerpl_cli.group import group\n"
        "group.main(['--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'pydantic', 'peerpl_cli.commands'} & set(sys.modules)\n"
        f"for line in {[*lines, ['report', '.']]}: group.main(line, standalone_mode=False)\n"
        "print('torch' in sys.modules)"
    )
    assert run(sys.executable, "-c", script).endswith("False\n")


@pytest.mark.slow
def test_a_users_module_in_the_current_folder(folder):
    shutil.copy(REPO / "tests/support/toy_envs.py", folder / "mine.py")
    options = "--env Faulty-v0 --import mine --steps 16 --rollout-steps 2 --out p --env-kwargs"
    run("peerpl", "train-expert", *options.split(), "fault: print")
    out = run(
        "peerpl", "evaluate", "p", "--json", "--episodes", 1, env={**os.environ, "PEERPL_IMPORT": "mine"}
    )
    assert json.loads(out)["greedy"]["returns"] == [5]


def test_progress_is_plain_lines_with_an_eta_off_a_terminal(folder, cli, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    status, out, err = cli("train-bc demos.h5 --xi 0 --steps 3 --out p")
    assert (status, out) == (0, "")
    assert "train-bc: 1/3 steps (" in err
    assert "ETA 0:" in err
    assert not {"\r", "\x1b"} & set(err)


@pytest.mark.slow
def test_progress_is_a_bar_on_a_terminal(folder):
    ours, theirs = pty.openpty()
    command = [*PEERPL, "train-bc", "demos.h5", "--steps", "20", "--out", "p"]
    shown = b""
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm", "COLUMNS": "120"}):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert all(part in shown for part in (b"\x1b[", b"20/20", b"ETA", b"loss="))


@pytest.mark.slow
def test_every_stage_on_pong(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "grid.yaml").write_text(
        "stage: train-bc\ninput: pong.h5\nsettings: {steps: 3, batch_size: 8}\ngrid: {xi: [0, 0.5]}\n"
        "evaluate: {episodes: 1, max_steps: 5}"
    )
    for line in (
        "train-expert --env Pong --steps 64 --num-envs 2 --rollout-steps 16 --threads 1 --out e.safetensors",
        "record e.safetensors --episodes 2 --max-steps 120 --threads 2 --out pong.h5",
        "train-bc pong.h5 --steps 3 --batch-size 8 --threads 1 --out clone.safetensors",
        "evaluate clone.safetensors --episodes 1 --max-steps 80 --threads 1 --video v.gif --out scores.json",
        "study grid.yaml --workers 1 --threads 1 --out grid",
        "report . --out report.html",
    ):
        outcome = cli(line)
        assert outcome.status == 0, outcome.err
    facts = json.loads(cli("inspect pong.h5 --json").out)
    assert (facts["env"], facts["steps"]) == ("PongNoFrameskip-v4", 240)
    assert facts["mean_return"] < 0
    assert json.loads((tmp_path / "scores.json").read_text())["greedy"]["lengths"] == [80]
    assert "PeerBC xi=0.5" in (tmp_path / "report.html").read_text()
    with Image.open(tmp_path / "v.gif") as gif:
        assert gif.size == (160, 210)
        assert len(set(gif.convert("RGB").getpixel((80, 100)))) == 3
