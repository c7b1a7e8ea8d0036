"""A write that fails, or a limit, stops the command and leaves every output as it was."""

import errno
import re

import pytest

import peerpl
from builders import QUIET
from full_disk import files_up_to
from peerpl.errors import WriteError
from peerpl.runtime.files import together, write_bytes

COMPARE = "compare demos.h5 --out out --offline --methods bc --steps 2 --seeds 2 --selection-seeds 1"


def contents(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def own_files(folder):
    return {path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts}


def fill_disk_at(monkeypatch, is_full):
    """Writing fails for each output that `is_full` picks."""

    def scratch_in(parent, real=peerpl.runtime.files.scratch_in):
        if is_full(parent):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(parent)

    monkeypatch.setattr("peerpl.runtime.files.scratch_in", scratch_in)


@pytest.mark.parametrize(
    ("line", "names"),
    [
        (COMPARE, "best.safetensors report.html metrics.json"),
        ("train-bc demos.h5 --steps 2 --xi 0 --out out/p --log out/c", "p c"),
        (
            "train-expert --env CartPole-v1 --steps 1 --rollout-steps 32 --out out/p --log out/c",
            "p c",
        ),
        ("train-rl --env FrozenLake-v1 --steps 20 --seeds 1 --out out", "seed-0.safetensors metrics.json"),
        ("evaluate expert.safetensors --episodes 2 --out out/s --metrics out/m --records out/r", "s m r"),
    ],
)
def test_a_commands_outputs_change_together(folder, cli, done, monkeypatch, line, names):
    (out := folder / "out").mkdir()
    for name in (names := names.split()):
        (out / name).write_text("earlier")
    begun = []
    fill_disk_at(
        monkeypatch, lambda parent: parent.absolute() == out and (begun.append(1) or begun[len(names) - 1 :])
    )
    status, _, err = cli(f"{line} --quiet --force")
    assert (status, err.splitlines()[-1]) == (1, f"Error: cannot write out/{names[-1]}: the disk is full")
    assert {(out / name).read_bytes() for name in names} == {b"earlier"}
    assert not list(folder.rglob(".peerpl-*"))


def test_a_network_past_the_limit_is_refused_before_any_work(folder, cli, done):
    status, _, err = cli("compare demos.h5 --out out --hidden 16000,16000,16000")
    assert (status, done, (folder / "out").exists()) == (1, [], False)
    assert "512,096,000 weights; the limit is 250,000,000" in err


def test_a_failed_rename_undoes_the_others(tmp_path):
    old, new, blocked = paths = [tmp_path / name for name in ("old", "new", "blocked")]
    old.write_text("earlier")
    blocked.mkdir()
    with together(paths):
        write_bytes(old, b"later")
        write_bytes(new, b"later")
        with pytest.raises(WriteError, match=r"cannot write .*blocked"):
            write_bytes(blocked, b"later")
        assert (old.read_text(), new.exists()) == ("earlier", False)


def test_no_candidate_is_dropped_for_a_write_error(folder, cli, done, monkeypatch):
    fill_disk_at(monkeypatch, lambda parent: "xi=" in parent.name)
    status, _, err = cli(f"{COMPARE} --quiet --methods bc,peer")
    assert status == 1
    assert re.fullmatch(r"Error: cannot write out/trials/.*: the disk is full\n", err)
    assert not (folder / "out/metrics.json").exists()


@pytest.mark.slow
def test_a_workers_write_error_stops_a_study(demos, tmp_path):
    config = peerpl.StudyConfig(stage="train-bc", input=demos, settings={"steps": 1, "xi": 0})
    with files_up_to(10_000), pytest.raises(WriteError, match="File too large"):
        peerpl.study(tmp_path, config, runtime=QUIET)


@pytest.mark.parametrize("size", [100, 3000, 30_000])
def test_a_minari_export_keeps_the_earlier_one(folder, cli, size):
    line = "export demos.h5 --to minari --out my-demos-v0"
    assert cli(line).status == 0
    before = contents(folder)
    with files_up_to(size):
        status, _, err = cli(line)
    assert (status, err) == (1, "Error: cannot write my-demos-v0: File too large\n")
    assert contents(folder) == before


@pytest.mark.parametrize(
    "line",
    [
        "evaluate expert.safetensors --episodes 1 --max-steps 5 --video v.mp4",
        "evaluate expert.safetensors --episodes 1 --max-steps 5 --video v.gif",
        "report expert.safetensors --tensorboard .",
        "init project --env CartPole-v1",
    ],
)
def test_other_programs_writers_fail_cleanly_too(folder, cli, line):
    files = own_files(folder)
    with files_up_to(200):
        status, _, err = cli(line)
    assert status == 1
    assert re.fullmatch(r"Error: cannot write .*", err.splitlines()[-1])
    assert own_files(folder) == files
