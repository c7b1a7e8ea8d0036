"""An output replaces only PeerPL's own file of its kind, and one command writes it at a time."""

import shutil
from pathlib import Path

import pytest

import peerpl
from builders import QUIET
from peerpl import PeerPLError
from peerpl.demos.reader import DemosReader
from peerpl.runtime.inputs import sha256
from peerpl.runtime.outputs import holding
from peerpl.runtime.scratch import scratch_in

BC = "train-bc demos.h5 --xi 0 --steps 1"
PPO = "--env CartPole-v1 --steps 16 --rollout-steps 1 --epochs 1"
COMPARE = "compare demos.h5 --steps 1 --seeds 1 --selection-seeds 1 --xis 1 --max-steps 2 --checkpoints 1"
WRITERS = [
    (f"{BC} --out x", "x"),
    (f"{BC} --out p --log x", "x"),
    (f"train-expert {PPO} --out p --log x", "x"),
    (f"train-expert {PPO} --out p --keep-every 8", "p-checkpoints/step-000000008.safetensors"),
    ("record expert.safetensors --episodes 1 --out x", "x"),
    ("evaluate expert.safetensors --episodes 1 --out x", "x"),
    ("evaluate expert.safetensors --episodes 1 --max-steps 2 --video x.gif", "x.gif"),
    ("evaluate expert.safetensors --episodes 1 --max-steps 2 --video x.mp4", "x.mp4"),
    ("inspect demos.h5 --audit --steps 1 --out x", "x"),
    ("report demos.h5 --out x", "x"),
    ("report demos.h5 --metrics x", "x"),
    ("report demos.h5 --records x", "x"),
    ("tie-breaking --trials 1 --out x", "x"),
    ("train-rl --env CartPole-v1 --steps 1 --out d", "d/metrics.json"),
    (f"cotrain {PPO} --out d", "d/metrics.json"),
    (f"{COMPARE} --out d", "d/metrics.json"),
    ("study s.yaml --out d", "d/study.json"),
    ("study s.yaml --out d", "d/runs/run/scores.json"),
]


@pytest.mark.parametrize(("line", "name"), WRITERS)
def test_a_users_file_is_replaced_only_by_force_and_our_own_freely(folder, cli, done, line, name):
    Path("s.yaml").write_text("{stage: evaluate, input: expert.safetensors, settings: {episodes: 1}}")
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(mine := '{"accuracy": 0.9}')
    before = set(folder.rglob("*"))
    status, _, err = cli(line)
    assert (status, path.read_text(), set(folder.rglob("*"))) == (1, mine, before)
    assert f"{name} exists, and is not PeerPL's own" in err
    assert cli(f"{line} --force").status == cli(line).status == 0
    assert path.read_bytes() != mine.encode()
    assert not list(folder.rglob(".*"))


def test_our_own_file_is_kept_if_it_is_of_another_kind_or_read_only(folder, cli):
    shutil.copy("demos.h5", "other.h5")
    assert "is not PeerPL's own checkpoint" in cli(f"{BC} --out other.h5").err
    Path("expert.safetensors").chmod(0o444)
    assert "is read-only" in cli(f"{BC} --out expert.safetensors").err
    Path("force.yaml").write_text("force: true")
    assert "cannot set 'force'" in cli(f"{BC} --out other.h5 --config force.yaml").err


@pytest.mark.parametrize("line", [BC, COMPARE, "train-rl --env CartPole-v1", "record expert.safetensors"])
def test_a_loop_of_links_gets_one_line(folder, cli, line):
    Path("loop").symlink_to("loop")
    status, _, err = cli(f"{line} --out loop")
    assert (status, err.count("\n")) == (1, 1)
    assert "Too many levels of symbolic links" in err


def test_an_output_in_use_is_refused_whatever_the_settings_and_spelling(folder, cli):
    Path("here").symlink_to(".")
    with holding(Path("p")):
        assert cli(f"{BC} --out here/p").err == "Error: here/p is locked: another run is writing it\n"
        assert cli(f"{BC} --out q").status == 0
    assert cli(f"{BC} --out p").status == 0


def test_leftovers_go_and_scratch_folders_in_use_stay(folder, cli):
    (left := Path(".peerpl-0123456789abcdef/deep")).mkdir(parents=True)
    (left / "half").write_text("of a killed import")
    Path(".peerpl-mine").mkdir()
    with scratch_in(Path()) as used:
        cli("tie-breaking --trials 1 --out x")
        assert set(Path().glob(".*")) == {used, Path(".peerpl-mine")}


def test_experts_keep_their_checkpoints_apart(folder, cli):
    for name, steps in (("e.long", 16), ("e.short", 8), ("e.safetensors", 16)):
        cli(f"train-expert {PPO} --keep-every 8 --steps {steps} --out {name}")
    assert "holds the checkpoints of e.safetensors" in cli(f"train-expert {PPO} --keep-every 8 --out e").err
    kept = {path.name: len(list(path.iterdir())) for path in folder.glob("*-checkpoints")}
    assert kept == {"e.long-checkpoints": 2, "e.short-checkpoints": 1, "e-checkpoints": 2}


def test_scores_name_the_policy_that_was_played(folder, monkeypatch):
    played = sha256(policy := Path("expert.safetensors"))
    monkeypatch.setattr("peerpl.runtime.progress.Progress.update", lambda *_: policy.write_text("another"))
    assert peerpl.evaluate(policy, peerpl.EvaluateConfig(episodes=1), runtime=QUIET).policy_sha256 == played


def test_demonstrations_keep_their_digest_when_replaced_and_fail_when_rewritten(folder):
    digest = sha256(Path(shutil.copy("demos.h5", "twin.h5")))
    with DemosReader("demos.h5") as replaced, DemosReader("twin.h5") as rewritten:
        Path("expert.safetensors").replace("demos.h5")
        assert replaced.sha256 == digest
        shutil.copy("demos.h5", "twin.h5")
        with pytest.raises(PeerPLError, match=r"twin\.h5 changed while it was in use"):
            rewritten[0]
