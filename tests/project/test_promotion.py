"""`promote`: which policy is in service."""

import json

import pytest

import peerpl
from builders import QUIET, write_policy
from peerpl import PeerPLError, PromoteConfig
from peerpl.scaffold import promotion


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "decision.json"}


@pytest.fixture
def copied(monkeypatch):
    """The ONNX model is a copy of its checkpoint, which is quicker to make and to recognise."""
    monkeypatch.setattr(
        promotion, "export", lambda file, out, **_: promotion.write_bytes(out, file.read_bytes())
    )


def test_only_a_clearly_better_policy_takes_the_place(folder, cli, copied):
    weak, good = write_policy(folder / "weak", "CartPole-v1", [1, 0]), folder / "expert.safetensors"
    assert cli("promote weak --out service").out == "It is promoted, as the first.\n"
    assert cli("promote weak --out service").out == "It is in service already.\n"
    assert cli("promote expert.safetensors --out service --episodes 20").out.endswith("It is promoted.\n")
    expected = dict.fromkeys(["policy.safetensors", "policy.onnx"], good.read_bytes())
    assert files_in(folder / "service") == expected | {"previous.safetensors": weak.read_bytes()}
    outcome = cli("promote weak --out service --episodes 20 --json")
    assert (outcome.status, json.loads(outcome.out)["gates"][0]["reading"]) == (0, "loss")
    assert files_in(folder / "service").items() > expected.items()


def test_the_first_must_beat_the_baseline(folder, copied):
    weak = write_policy(folder / "weak", "CartPole-v1", [1, 0])
    found = peerpl.promote(
        weak, "service", PromoteConfig(episodes=10), against="expert.safetensors", runtime=QUIET
    )
    assert (found["promoted"], found["served_sha256"], files_in(folder / "service")) == (False, None, {})


def test_without_a_simulator_an_unknown_gain_changes_nothing(folder, copied):
    weak = write_policy(folder / "weak", "CartPole-v1", [1, 0])
    peerpl.promote(weak, "service", runtime=QUIET)
    config = PromoteConfig(accept_estimate=True)
    found = peerpl.promote("expert.safetensors", "service", config, demos="demos.h5", runtime=QUIET)
    assert (found["promoted"], found["gates"][0]["reading"]) == (False, "unknown")


def test_the_model_is_never_that_of_another_policy(folder, copied, monkeypatch):
    def missing(*_):
        raise PeerPLError("this needs onnx")

    weak = write_policy(folder / "weak", "CartPole-v1", [1, 0])
    with monkeypatch.context() as patch:
        patch.setattr(promotion, "require_extra", missing)
        peerpl.promote(weak, "service", runtime=QUIET)
    assert set(files_in(folder / "service")) == {"policy.safetensors"}
    peerpl.promote(weak, "service", runtime=QUIET)
    monkeypatch.setattr(promotion, "require_extra", missing)
    with pytest.raises(PeerPLError, match="needs onnx"):
        peerpl.promote("expert.safetensors", "service", PromoteConfig(episodes=20), runtime=QUIET)
    assert files_in(folder / "service") == dict.fromkeys(
        ["policy.safetensors", "policy.onnx"], weak.read_bytes()
    )
