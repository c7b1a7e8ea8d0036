import json

import numpy as np
import pytest
import scipy.stats

import peerpl
from builders import QUIET, edited_checkpoint, write_policy
from peerpl import EvaluateConfig, PeerPLError
from peerpl.evaluation.statistics import paired_interval, reading_of


def in_mode(path, mode):
    return edited_checkpoint(path, path, lambda header, _: header.update(mode=mode))


@pytest.fixture
def pair(tmp_path, monkeypatch):
    """On CartPole, a coin lasts longer than a policy that always pushes right."""
    monkeypatch.chdir(tmp_path)
    write_policy(tmp_path / "coin", "CartPole-v1", [0.49, 0.51])
    in_mode(write_policy(tmp_path / "right", "CartPole-v1", [0.49, 0.51]), "greedy")


def test_each_plays_the_same_starts_in_its_own_mode(pair):
    found = peerpl.evaluate("coin", EvaluateConfig(episodes=20), against="right", runtime=QUIET)
    against, alone = found.against, peerpl.evaluate("right", runtime=QUIET)
    assert (against.policy.returns, against.baseline.returns) == (found.sampled.returns, alone.greedy.returns)
    paired = scipy.stats.ttest_rel(against.policy.returns, against.baseline.returns)
    assert against.ci95 == pytest.approx(paired.confidence_interval())
    assert against.gain == pytest.approx(found.sampled.mean - alone.greedy.mean)
    assert (against.reading, against.same_starts, against.baseline.name) == ("gain", True, "right")


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("coin --against right", 0, "A clear gain over the baseline, right"),
        ("right --against coin", 1, "A clear loss against the baseline, coin"),
        (
            "coin --against coin",
            1,
            "No clear gain over the baseline, coin: +0.0 an episode. Keep the baseline.",
        ),
        ("coin --against right --mode greedy", 1, "No clear gain"),
        ("coin --against right --episodes 4", 1, "fewer than 5"),
    ],
)
def test_the_gate_opens_only_for_a_clear_gain_and_the_scores_are_kept(
    pair, cli, tmp_path, line, status, words
):
    outcome = cli(f"evaluate --episodes 20 {line} --require-gain --out scores.json")
    assert (outcome.status, words in outcome.out) == (status, True)
    assert (json.loads((tmp_path / "scores.json").read_text())["against"]["reading"] == "gain") == (
        status == 0
    )


def test_a_gate_needs_a_baseline_which_is_never_overwritten(pair, cli):
    assert "--require-gain needs --against" in cli("evaluate coin --require-gain").err
    assert "also an input" in cli("evaluate coin --against right --out right --force").err


def test_one_mode_alone_is_played_and_reported(pair, cli):
    both = json.loads(cli("evaluate right --json").out)
    own = json.loads(cli("evaluate right --mode own --json --out scores.json").out)
    assert (own["sampled"], own["greedy"]) == (None, both["greedy"])
    assert f"{both['greedy']['mean']:.1f}" in cli("report scores.json").out


def test_the_baseline_plays_with_the_policys_arguments(tmp_path):
    new = write_policy(tmp_path / "new", "CartPole-v1", [0.5, 0.5])
    old = write_policy(tmp_path / "old", "CartPole-v1", [0.5, 0.5], max_episode_steps=3)
    assert peerpl.evaluate(new, EvaluateConfig(episodes=5), against=old, runtime=QUIET).against.ci95 == (0, 0)
    with pytest.raises(PeerPLError, match="other does not fit CartPole-v1"):
        peerpl.evaluate(new, against=write_policy(tmp_path / "other", "Match-v0"), runtime=QUIET)


@pytest.mark.parametrize("episodes", [2, 5, 20, 100])
@pytest.mark.parametrize("kind", ["normal", "skewed", "success"])
def test_equal_policies_pass_at_most_5_times_in_100(kind, episodes):
    rng, shape = np.random.default_rng(0), (2, 500, episodes)
    luck = {
        "normal": rng.normal(size=shape),
        "skewed": rng.lognormal(0, 2, shape),
        "success": rng.random(shape) < 0.5,
    }
    gains = np.subtract(*luck[kind], dtype=float)
    assert np.mean([reading_of(paired_interval(one)) == "gain" for one in gains]) <= 0.05
