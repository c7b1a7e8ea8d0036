import json
import sys
from pathlib import Path

import numpy as np
import pytest

import peerpl
import rules
from builders import QUIET, write_policy
from peerpl import CompareConfig, EvaluateConfig, PeerPLError, RecordConfig

FEW = EvaluateConfig(env="Match-v0", episodes=5)


def test_a_controller_sees_what_the_environment_gives(tmp_path, cli):
    out = tmp_path / "scores.json"
    assert cli("evaluate rules:match --env Match-v0 --episodes 3 --out", out).status == 0
    assert json.loads(out.read_text())["greedy"]["returns"] == [20, 20, 20]
    assert "rules:match" in cli("report", out).out
    nested = peerpl.evaluate(rules.reach, FEW.replace(env="Reach-v0"), runtime=QUIET)
    assert nested.sampled.mean == pytest.approx(0, abs=1e-5)


def test_a_controller_meets_a_checkpoints_starts_on_either_side(tmp_path):
    one = write_policy(tmp_path / "one", "Match-v0", [0, 0, 1])
    same = peerpl.evaluate(one, FEW, against="rules:always_one", runtime=QUIET).against
    assert same.policy.returns == same.baseline.returns
    assert len(set(same.policy.returns)) > 1
    better = peerpl.evaluate("rules:match", FEW.replace(env=None), against=one, runtime=QUIET).against
    assert (better.reading, better.gain) == ("gain", pytest.approx(20 - same.policy.mean))


def test_a_controller_with_state_is_recorded_one_episode_at_a_time(tmp_path):
    config = RecordConfig(env="Match-v0", episodes=3, noise=0.5, noise_on="label")
    with peerpl.open_demos(peerpl.record("rules:counter", tmp_path / "d.h5", config, runtime=QUIET)) as demos:
        for episode in demos:
            assert episode.clean_actions.tolist() == [step % 3 - 1 for step in range(1, 21)]
            assert (episode.actions != episode.clean_actions).any()


@pytest.mark.parametrize(
    ("controller", "cause"),
    [
        ("rules:mach", "did you mean match"),
        ("rules.py:match", "as rules:match"),
        ("ruls:match", "cannot import ruls"),
        ("rules:Counter", "should be a function"),
        (Path("rules:match"), "does not exist"),
        (lambda _: 1 / 0, "raised ZeroDivisionError"),
        *(
            (lambda _, x=x: x, "no action of Discrete")
            for x in (2, 0.5, None, "1", np.nan, (0, None), [0, 1])
        ),
    ],
)
def test_a_faulty_controller_is_named(controller, cause):
    with pytest.raises(PeerPLError, match=cause):
        peerpl.evaluate(controller, FEW, runtime=QUIET)


def test_no_file_can_name_a_controller(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    Path("planted.py").write_text("act = abs")
    Path("compare.yaml").write_text("baseline: planted:act")
    Path("study.yaml").write_text("{stage: evaluate, input: 'planted:act', settings: {env: CartPole-v1}}")
    assert "cannot set 'baseline'" in cli("compare demos.h5 --out out --config compare.yaml").err
    assert "planted:act does not exist" in cli("study study.yaml --out out").err
    assert "planted" not in sys.modules
    assert "add --env" in cli("evaluate planted:act").err


def test_compare_says_to_keep_a_baseline_that_it_does_not_beat(biased, tmp_path, done, monkeypatch):
    monkeypatch.setattr("peerpl.evidence.episodes._CONTROLLER_STEPS", 600)
    config = CompareConfig(steps=5, hidden=(), methods=(), seeds=1, selection_seeds=1, episodes=6)
    found = peerpl.compare(biased, tmp_path, config, baseline="rules:match", runtime=QUIET)
    assert found["verdict"].startswith("A clear loss against the baseline, rules:match")
    assert "Keep the baseline." in (tmp_path / "report.html").read_text()
    assert found["against"]["gain"] == pytest.approx(found["best"]["return"] - 20)
    found = peerpl.compare(
        biased, tmp_path, config.replace(offline=True), baseline=rules.match, runtime=QUIET
    )
    assert (found["against"]["estimator"], found["against"]["reading"]) == ("model", "loss")
    assert found["verdict"].startswith("Keep what is in service. A clear loss against the baseline, match")
    with pytest.raises(PeerPLError, match="also an input"):
        peerpl.compare(biased, tmp_path, config, baseline=tmp_path / "best.safetensors", runtime=QUIET)
