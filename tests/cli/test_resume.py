"""Stopping each long stage from outside, and running the same command again."""

import re
import shutil
import signal
from pathlib import Path

import pytest

import peerpl
from builders import stopping_at, write_policy
from processes import started, wait_until

pytestmark = pytest.mark.slow


def interrupt(line, saved, how=signal.SIGKILL):
    """Stop the command once a file that matches `saved` stands in its resume folder."""
    with started(*line.split()) as process:
        wait_until(lambda: any(Path().glob(f".*.resume-*/{saved}")), process)
        process.send_signal(how)
        return process.wait(), process.stderr.read()


def resumed_at(outcome):
    assert outcome.status == 0, outcome.err
    found = re.search(r"resuming with ([\d,]+)", outcome.err)
    return int(found[1].replace(",", "")) if found else 0


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_train_bc_ends_with_the_same_bytes(folder, cli, how):
    line = "train-bc demos.h5 --xi 0.5 --steps 1500 --xi-schedule triangular --out"
    shutil.copy("expert.safetensors", "p")
    status, message = interrupt(f"{line} p --save-every 0.15", "snapshot*", how)
    if how == signal.SIGINT:
        assert status == 130
        assert message.splitlines()[-1].startswith("Interrupted")
    assert (folder / "p").read_bytes() == (folder / "expert.safetensors").read_bytes()
    assert 0 < resumed_at(cli(f"{line} p")) < 1500
    assert resumed_at(cli(f"{line} whole")) == 0
    assert (folder / "p").read_bytes() == (folder / "whole").read_bytes()
    assert not list(folder.glob(".*"))


def test_record_ends_with_the_same_bytes(folder, cli):
    line = "record expert.safetensors --episodes 80 --num-envs 3 --noise 0.2 --noise-on action --out"
    interrupt(f"{line} d", "episode-7.shard")
    assert not (folder / "d").exists()
    next(folder.glob(".*.resume-*/episode-7.shard")).write_bytes(b"lost with the power")
    assert 0 < resumed_at(cli(f"{line} d")) < 80
    cli(f"{line} whole")
    assert (folder / "d").read_bytes() == (folder / "whole").read_bytes()


def test_train_expert_goes_on_and_restores_its_kept_checkpoints(folder, cli):
    line = (
        "train-expert --env CartPole-v1 --steps 4096 --rollout-steps 32 --epochs 2 --keep-every 256 --out p"
    )
    interrupt(f"{line} --save-every 0", "step-000000768*")
    shutil.rmtree(folder / "p-checkpoints")
    assert 512 <= resumed_at(cli(line)) < 4096
    assert [point["step"] for point in peerpl.inspect("p")["curve"]] == list(range(256, 4097, 256))
    assert len(list((folder / "p-checkpoints").iterdir())) == 16


@pytest.fixture
def stop_at_step_five(cli):
    def call(line):
        with stopping_at(5):
            assert cli(f"{line} --save-every 0").status == 130

    return call


def test_state_of_other_settings_or_inputs_is_ignored_and_kept(folder, cli, stop_at_step_five):
    line = "train-bc demos.h5 --xi 0.5 --steps 10 --out p"
    stop_at_step_five(line)
    assert resumed_at(cli(f"{line} --xi 0.1")) == 0
    shutil.move("demos.h5", "first.h5")
    cli("record expert.safetensors --episodes 2 --out demos.h5")
    assert resumed_at(cli(line)) == 0
    shutil.move("first.h5", "demos.h5")
    assert resumed_at(cli(line)) == 5


def test_damaged_state_starts_again(folder, cli, stop_at_step_five):
    stop_at_step_five(line := "train-bc demos.h5 --xi 0.5 --steps 10 --out p")
    next(folder.glob(".*.resume-*/snapshot*")).write_bytes(b"lost with the power")
    outcome = cli(line)
    assert resumed_at(outcome) == 0
    assert "starts again" in outcome.err


def test_a_cnn_resumes_to_the_same_bytes_under_another_memory_budget(folder, cli, stop_at_step_five):
    write_policy(folder / "pong", "Pong")
    cli("record pong --episodes 1 --max-steps 200 --out pong.h5")
    line = "train-bc pong.h5 --steps 14 --batch-size 8 --threads 1 --out"
    stop_at_step_five(f"{line} p")
    assert resumed_at(cli(f"{line} p --memory-budget 1")) == 5
    cli(f"{line} whole")
    assert (folder / "p").read_bytes() == (folder / "whole").read_bytes()


def test_the_same_run_cannot_be_started_twice(folder, cli):
    line = "train-bc demos.h5 --xi 0.5 --steps 1000000 --save-every 0 --out p"
    with started(*line.split()) as process:
        wait_until(lambda: any(folder.glob(".*.resume-*/snapshot*")), process)
        assert cli(line).err == "Error: p is locked: another run is writing it\n"
