import json

import numpy as np
import pytest

import peerpl
from builders import QUIET, imported, reach, scripted_demos, write_demos
from peerpl.auditing.audit import write_audit
from peerpl.demos.episode import Episode
from peerpl.envs.names import Names
from peerpl.envs.spaces import BoxSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.reports.document import as_text

QUICK = peerpl.AuditConfig(folds=2, steps=500)


@pytest.fixture(autouse=True)
def _hasty_ranking(monkeypatch):
    """It has tests of its own."""
    monkeypatch.setattr("peerpl.offline.ranking.judges._MOST_STEPS", 1)
    monkeypatch.setattr("peerpl.offline.ranking.judges._MOST_VECTORS", 500)


@pytest.mark.parametrize(
    ("noise", "confusion"),
    [({"noise": 0.4}, [[0.6, 0.4], [0.4, 0.6]]), ({"noise_rates": [0, 0.55]}, [[0.45, 0.55], [0, 1]])],
)
def test_injected_noise_on_a_greedy_expert_is_estimated(expert, tmp_path, noise, confusion):
    demos = peerpl.record(
        expert, tmp_path / "d", peerpl.RecordConfig(greedy=True, episodes=60, **noise), runtime=QUIET
    )
    found = peerpl.audit(demos, QUICK, runtime=QUIET)["audit"]
    np.testing.assert_allclose(found["confusion"], confusion, atol=0.05)
    assert found["dimensions"][0]["skew"] == ("biased noise" if "noise_rates" in noise else None)


def test_planted_mistakes_are_the_suspects(tmp_path, cli):
    seen = np.random.default_rng(0).uniform(-1, 1, (20, 100, 1))
    seen[3, 42] = 0.999
    actions = (seen[..., 0] > 0).astype(int)
    actions[3, 42] = 0
    actions[11] ^= np.abs(seen[11, :, 0]) < 0.3
    imported([{"obs": s, "acts": a} for s, a in zip(seen, actions, strict=True)], tmp_path, env="<b>Mine</b>")
    outcome = cli(
        "inspect --audit --json --folds 2 --steps 300 --suspects 99",
        tmp_path / "imported.h5",
        "--out",
        tmp_path / "a.html",
    )
    found = json.loads(outcome.out)["audit"]
    assert found["suspect_episodes"][0]["episode"] == 11
    listed = {(step["episode"], step["step"]): step for step in found["suspect_steps"]}
    assert (listed[3, 42]["action"], listed[3, 42]["likely_action"]) == (0, 1)
    assert {episode for episode, _ in list(listed)[:15]} == {3, 11}
    page = (tmp_path / "a.html").read_text()
    assert (page.count("<img"), "<b>Mine" in page, "&lt;b&gt;Mine" in page) == (2, False, True)
    text = " ".join(cli("inspect --audit --folds 2 --steps 10", tmp_path / "imported.h5").out.split())
    assert "cannot tell a stochastic expert from a noisy one" in text


def test_each_dimension_of_a_continuous_action_has_its_own_estimate(tmp_path):
    demos = scripted_demos(tmp_path / "d", "Reach-v0", reach, episodes=100)
    found = peerpl.audit(demos, QUICK.replace(bins=3), out=tmp_path / "a.html", runtime=QUIET)["audit"]
    assert [one["noise_rate"] for one in found["dimensions"]] == pytest.approx([0, 0], abs=0.02)
    assert found["dimensions"][1]["actions"] == pytest.approx([0, 2, 4], abs=0.05)
    assert found["lengths"]["median"] == 10


def logged(path, seen, actions, space, names=None):
    """Ten episodes, named run 0 to run 9."""
    observation_space = BoxSpace(shape=seen.shape[1:], dtype="float64")
    env = EnvSpec(id=None, observation_space=observation_space, action_space=space, names=names or Names())
    parts = zip(np.split(seen, 10), np.split(actions, 10), strict=True)
    return write_demos(
        path, env, [Episode(stored=s, actions=a, name=f"run {i}") for i, (s, a) in enumerate(parts)]
    )


def test_clones_that_have_learnt_too_little_give_no_rate(tmp_path):
    seen = np.random.default_rng(0).random((2000, 2))
    demos = logged(tmp_path / "d", seen, (seen * [25, 20]).astype(int) @ [20, 1], DiscreteSpace(n=500))
    facts, document = write_audit(demos, QUICK.replace(steps=50), None, QUIET)
    assert (facts["audit"]["noise_rate"], facts["audit"]["confusion"]) == (None, None)
    assert set(facts["audit"]["dimensions"][0]["rates"]) == {None}
    assert as_text(document).startswith("Too little evidence")


def test_a_sentinel_is_not_blamed_on_the_labels_and_names_stay_text(tmp_path):
    seen = np.random.default_rng(0).normal(size=(2000, 2))
    actions = (seen[:, 1] > 0.8).astype(int)
    seen[::25, 1], seen[403], actions[403] = -999, [0, 3], 0
    names = Names(observations=("x", "<i>heat"), choices=("<b>wait", r"$\go$"))
    demos = logged(tmp_path / "d", seen, actions, DiscreteSpace(n=2), names)
    facts, document = write_audit(demos, QUICK.replace(steps=200), tmp_path / "a.html", QUIET)
    found, page = facts["audit"], (tmp_path / "a.html").read_text()
    assert found["noise_rate"] == pytest.approx(0, abs=0.005)
    assert (found["predicted_steps"], found["dimensions"][0]["skew"]) == (1920, "real")
    worst = found["suspect_steps"][0]
    assert (worst["name"], worst["step"], worst["likely_action_name"]) == ("run 2", 3, r"$\go$")
    for text in ("<i>heat", "<b>wait"):
        assert text in as_text(document)
        assert (text in page, text.replace("<", "&lt;").replace(">", "&gt;") in page) == (False, True)
