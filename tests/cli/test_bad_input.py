"""One line that names the cause, a non-zero exit, and every file as it was."""

import os
import pickle
import re
import shutil

import pytest

from builders import edited_checkpoint
from full_disk import files_up_to
from peerpl.evaluation import record

FILES = {
    "empty": b"",
    "text": b"hello, this is no checkpoint",
    "pickled": pickle.dumps([1]),
    "pointer": b"version https://git-lfs.github.com/spec/v1",
    "absurd": (2**60).to_bytes(8, "little") + b'{"a": 1}',
    "notes": b"a file of the user's",
    "typo.yaml": b"batchsize: 3",
    "broken.yaml": b"xi: [1\nlr: 2",
    "twice.yaml": b"xi: 1\nxi: 2",
    "spellings.yaml": b"batch-size: 1\nbatch_size: 2",
    "list.yaml": b"- 1",
    "code.yaml": b"xi: !!python/object/apply:os.getpid []",
    "cycle.yaml": b"hidden: &a [*a]",
    "imports.yaml": b"imports: [os]",
    "workers.yaml": b"workers: 1",
    "large.yaml": b"#" * 300_000,
    "parts.yaml": b"bc: {xi: 0}",
    "good.yaml": b"xi: 0",
}
BC, RECORD = "train-bc demos.h5 --out earlier", "record expert.safetensors --out earlier"
COTRAIN = "cotrain --out pair --env CartPole-v1"
RL = "train-rl --out rl --env CartPole-v1"
EXPERT = "train-expert --out earlier --env"


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{EXPERT} CartPol-v1", "unknown environment .*did you mean CartPole-v1"),
        (f"{EXPERT} pong", "did you mean Pong"),
        (f"{EXPERT} Pong-v4", "random number of frames"),
        (f"{EXPERT} Blackjack-v1", "Tuple observations"),
        (f"{EXPERT} CartPole-v1 --env-kwargs {{gravity:}}", "failed to start: .*gravity"),
        (f"{EXPERT} Pong --env-kwargs {{frame_skip:}}", "did you mean frameskip"),
        (f"{EXPERT} CartPole-v1 --import nowhere", "cannot import nowhere"),
        (f"{EXPERT} CartPole-v1 --import my/envs.py", "module's name, such as envs"),
        (f"{EXPERT} CartPole-v1 --steps 100 --schedule-steps 50", "exceeds schedule_steps"),
        (f"{EXPERT} CartPole-v1 --rollout-steps 1000000000", "past the limit"),
        (f"{EXPERT} CartPole-v1 --hidden 16384,16384,16384", "the limit is 250,000,000"),
        ("train-expert --out earlier", "'env' is required"),
        ("train-bc nowhere --out earlier", "nowhere does not exist"),
        ("train-bc empty --out earlier", "empty is empty"),
        ("train-bc . --out earlier", "is a folder"),
        ("train-bc pipe --out earlier", "not a regular file"),
        ("train-bc half.h5 --out earlier", "half.h5 is truncated"),
        ("train-bc expert.safetensors --out earlier", "looks like a policy checkpoint"),
        ("evaluate demos.h5", "looks like a demonstration file"),
        ("evaluate half.safetensors", "truncated or damaged"),
        ("evaluate absurd", "truncated or damaged"),
        ("evaluate pickled", "a pickle"),
        ("inspect pointer", "Git LFS pointer"),
        ("inspect text", "not a demonstration file or a policy checkpoint"),
        ("evaluate unregistered", "--import MODULE or PEERPL_IMPORT"),
        ("evaluate misfit", r"does not fit Acrobot-v1: its observation space is Box\(\(4,\)"),
        ("evaluate expert.safetensors --sticky", "Atari setting"),
        ("evaluate expert.safetensors --video v.avi", r"\.gif or \.mp4"),
        ("evaluate expert.safetensors --episodes 0", "episodes: should be greater"),
        (f"{BC} --xi -1", "xi: should be greater than or equal to 0"),
        (f"{BC} --xi nan", "xi: should be"),
        (f"{BC} --xi much", "--xi"),
        (f"{BC} --seed -1", "seed: should be"),
        (f"{BC} --xii 1", "No such option"),
        (f"{BC} --config typo.yaml", "unknown key 'batchsize' .did you mean batch_size"),
        (f"{BC} --config broken.yaml", "not valid YAML on line 2"),
        (f"{BC} --config twice.yaml", "duplicate key"),
        (f"{BC} --config spellings.yaml", "'batch_size' is given twice"),
        (f"{BC} --config list.yaml", "not a list"),
        (f"{BC} --config code.yaml", "not valid YAML"),
        (f"{BC} --config cycle.yaml", "expands to more than"),
        (f"{BC} --config imports.yaml", "cannot name modules"),
        ("compare demos.h5 --out new --config workers.yaml", "workers.yaml cannot set .* give --workers"),
        (f"{BC} --config large.yaml", "limit is 256 KiB"),
        (f"{BC} --config good.yaml --section bc", "no section 'bc'"),
        (f"{BC} --config parts.yaml", "add --section"),
        (f"{EXPERT} FrozenLake-v1 --env-kwargs is_slippery=false", "write it as in '{name: 1"),
        (f"{RECORD} --noise-matrix 1,0;0,1", r"write it as in '\[\["),
        ("train-bc demos.h5 --out new/", "names a folder"),
        (f"{RL} --noise 0.5", "1 - e- - e. > 0"),
        (f"{RL} --e-minus 0.7 --e-plus 0.4", "1 - e- - e. > 0, .*got -0.1"),
        (f"{RL} --levels -1,0,1 --noise 0.7", "below 0.6667"),
        (f"{RL} --levels -1,0,1 --noise-matrix [[1,0,0],[0,0.5,0.5],[0,0.5,0.5]]", "singular"),
        (f"{RL} --noise-rates 0.1,0.1,0.1", "is for 3 reward levels, but there are 2"),
        (f"{RL} --noise-rates 0.5,0.5", "sum to less than 1"),
        (f"{RL} --noise 0.1 --e-plus 0.1", "only one of"),
        (f"{RL} --levels 1,0", "must ascend"),
        (f"{RL} --xi 1", "no minimum for xi >= 1"),
        (f"{RL} --reward surrogate", "needs the noise"),
        (f"{RL} --algo q-learning", "needs Discrete observations"),
        (f"{RL} --algo reinforce --temperature 2", "temperature is not a setting of reinforce"),
        (f"{RL} --algo ppo --preset table-a2", "is for dqn"),
        (f"{RL} --algo dqn --init expert.safetensors", "starts a policy learner"),
        (f"{RL} --algo ppo --init expert.safetensors --hidden 3", r"that of --init, \[64, 64\]"),
        ("train-rl --out rl --env Pong --algo dqn", "needs vector observations"),
        ("train-rl --out rl --env Faulty-v0 --noise 0.1", "levels of Faulty-v0 are not known"),
        ("train-rl --out rl --env Acrobot-v1 --demos demos.h5", "does not fit Acrobot-v1"),
        ("train-rl --out rl", "give --env, or --demos or --init"),
        ("train-rl --env CartPole-v1 --out notes", "notes is a file, not a folder"),
        (f"{RL} --epsilon 0.3", "epsilon is not a setting of boltzmann"),
        (f"{RL} --noise 0.7 --no-inject", "no signal"),
        (f"{COTRAIN} --mask-a 4", "names coordinate 4, but CartPole-v1 has only 0 to 3"),
        (f"{COTRAIN} --mask-b 0,1,2,3", "hides all 4 coordinates"),
        (f"{COTRAIN} --mask-a odd", "has no images"),
        (f"{COTRAIN} --mask-a left", "mask_a: the observation has no field 'left'"),
        (f"{COTRAIN} --exchange-start 75", "only 75 iterations"),
        (f"{COTRAIN} --pretrain steps:", "pretrain needs --demos"),
        (f"{COTRAIN} --demos demos.h5 --pretrain stepz:", "did you mean steps"),
        (f"{COTRAIN} --init demos.h5", "not a policy"),
        ("tie-breaking --samples 0", "samples: should be"),
        (f"{BC} --log earlier", "two outputs"),
        (f"{RECORD} --noise 1.5", "noise: should be less than 1"),
        (f"{RECORD} --noise-rates 0.6,0.6", "sum to less than 1"),
        (f"{RECORD} --noise-rates 0,0,0.1", "names action 2"),
        (f"{RECORD} --noise-matrix [[1,0],[0.5,0.4]]", "row 1 of noise_matrix sums to 0.9"),
        (f"{RECORD} --noise-matrix [[1,0],[1]]", "must be square"),
        (f"{RECORD} --noise-matrix [[1]]", "is 1x1, but the environment has 2"),
        (f"{RECORD} --noise-matrix [[2,-1],[0,1]]", "noise_matrix.0.0"),
        (f"{RECORD} --noise 0.1 --noise-rates 0,0.1", "only one of"),
        ("train-bc demos.h5 --out ./demos.h5", "also an input"),
        ("train-bc demos.h5 --out link", "also an input"),
        ("train-bc demos.h5 --config good.yaml --out good.yaml", "also an input"),
        ("record expert.safetensors --out expert.safetensors", "also an input"),
        ("evaluate expert.safetensors --out expert.safetensors", "also an input"),
        ("report . --out demos.h5", "also an input"),
        ("train-bc demos.h5 --out .", "is a folder"),
        ("train-bc demos.h5 --out pipe", "not a regular file"),
        ("train-bc demos.h5 --out text/p", "text is a file, not a folder"),
        ("report nowhere", "nowhere does not exist"),
        ("trainbc", "did you mean train-bc"),
    ],
)
def test_refusal(folder, cli, line, cause):
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    for source, name in (("demos.h5", "half.h5"), ("expert.safetensors", "half.safetensors")):
        (folder / name).write_bytes((folder / source).read_bytes()[:9000])
    for name, env in (("unregistered", "Mine-v0"), ("misfit", "Acrobot-v1")):
        edited_checkpoint("expert.safetensors", name, lambda header, _, env=env: header["env"].update(id=env))
    (folder / "link").symlink_to("demos.h5")
    os.mkfifo(folder / "pipe")
    before = contents(folder)
    status, out, err = cli(line)
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert re.match(f"Error: .*{cause}", err), err
    assert contents(folder) == before


def test_cuda_without_a_gpu(folder, cli, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    assert "no usable GPU" in cli(f"{BC} --device cuda").err


@pytest.mark.parametrize("line", [BC, RECORD, f"{EXPERT} CartPole-v1"])
def test_a_full_disk_is_seen_before_the_work(folder, cli, monkeypatch, line):
    usage = shutil.disk_usage(folder)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert re.fullmatch("Error: cannot write earlier: the disk is full .*\n", cli(line).err)


def test_a_recording_that_will_not_fit_stops_at_its_first_episode(folder, cli, monkeypatch):
    usage = shutil.disk_usage(folder)._replace(free=5 * 2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "the disk is full" in cli(f"{RECORD} --episodes 1000 --greedy").err
    assert len(list(folder.glob(".*.resume-*/episode-*"))) == 1


@pytest.mark.parametrize("size", [100, 10_000])
@pytest.mark.parametrize("line", [f"{BC} --steps 5", f"{RECORD} --episodes 20"])
def test_a_failed_write_keeps_the_earlier_output(folder, cli, line, size):
    (folder / "earlier").write_text("earlier")
    with files_up_to(size):
        status, _, err = cli(f"{line} --quiet --force")
    assert status == 1
    assert re.fullmatch("Error: cannot write .*: File too large\n", err)
    assert (folder / "earlier").read_text() == "earlier"
    assert not list(folder.rglob(".peerpl-*"))


def test_episodes_outlast_a_failure_to_put_them_together(folder, cli, monkeypatch):
    write = record.write_demos
    with monkeypatch.context() as patch:
        patch.setattr(record, "write_demos", files_up_to(5000)(write))
        assert cli(f"{RECORD} --episodes 20").status == 1
    assert "resuming with 20 of 20" in cli(f"{RECORD} --episodes 20").err
