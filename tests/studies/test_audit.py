import json

import numpy as np
import pytest

import peerpl
from builders import QUIET, imported, reach, scripted_demos
from peerpl.objectives.noise_estimate import estimate_noise

QUICK = peerpl.AuditConfig(folds=2, steps=500)


@pytest.mark.parametrize(
    "confusion",
    [
        [[0.7, 0.2, 0.1], [0.1, 0.8, 0.1], [0.0, 0.4, 0.6]],
        [[0.4, 0.6, 0.0], [0.0, 1.0, 0.0], [0.0, 0.6, 0.4]],  # the most frequent label is always 1
    ],
)
def test_the_matrix_is_recovered_from_true_probabilities(confusion):
    rng, confusion = np.random.default_rng(0), np.array(confusion)
    intended = rng.choice(3, 30_000, p=[0.5, 0.3, 0.2])
    labels = (rng.random((30_000, 1)) > confusion[intended].cumsum(axis=1)).sum(axis=1)
    estimate = estimate_noise(confusion[intended], labels)
    np.testing.assert_allclose(estimate.confusion, confusion, atol=0.02)
    assert estimate.rate == pytest.approx((labels != intended).mean(), abs=0.01)


@pytest.mark.parametrize(
    ("noise", "confusion"),
    [({"noise": e}, [[1 - e, e], [e, 1 - e]]) for e in (0.1, 0.4)]
    + [({"noise_rates": [0, 0.55]}, [[0.45, 0.55], [0, 1]])],
)
def test_injected_noise_on_a_greedy_expert_is_estimated(expert, tmp_path, noise, confusion):
    demos = peerpl.record(
        expert, tmp_path / "d", peerpl.RecordConfig(greedy=True, episodes=60, **noise), runtime=QUIET
    )
    found = peerpl.audit(demos, QUICK, runtime=QUIET)["audit"]
    np.testing.assert_allclose(found["confusion"], confusion, atol=0.05)
    assert any("large xi is risky" in warning for warning in found["warnings"]) == ("noise_rates" in noise)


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
