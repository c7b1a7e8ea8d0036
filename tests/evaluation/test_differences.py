import itertools
import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import peerpl
from builders import QUIET, write_policy
from peerpl import EvaluateConfig, PeerPLError
from peerpl.demos.episode import Episode
from peerpl.demos.reader import DemosReader
from peerpl.demos.writer import write_demos
from peerpl.envs.registry import resolve
from peerpl.evaluation.differences import differences_of
from peerpl.evaluation.shadowing import differences_from_log
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.reports.changes import action_chapters
from toy_envs import Match


class Metered(Match):
    def step(self, action):
        return *super().step(action)[:4], {"cost": np.float32([action + 2]), "<b>": np.True_, "note": "text"}


gymnasium.register("Metered-v0", Metered, max_episode_steps=4)


def test_the_field_that_explains_a_disagreement_is_found_and_noise_is_not():
    env, rng = resolve("CartPole-v1", {}), np.random.default_rng(0)
    seen, theirs = rng.uniform(size=(1000, 4)), np.zeros(1000, int)
    found = differences_of(env, seen, (seen[:, 2] > 0.75).astype(int), theirs)
    (band,) = found.fields
    assert (band.field, band.disagreement, band.share) == ("observation[2]", 1, 0.2)
    assert (band.policy, band.other, band.low) == ("action = 1", "action = 0", pytest.approx(0.8, abs=0.03))
    assert (found.mix[1].policy, found.mix[1].other) == ((seen[:, 2] > 0.75).mean(), 0)
    assert differences_of(env, seen, rng.integers(2, size=1000), theirs).fields == []


@pytest.mark.parametrize(("mode", "shares"), [("sampled", [0.2, 0.3, 0.5]), ("greedy", [0, 0, 1])])
def test_shares_are_of_the_saved_mode_and_of_all_the_logs_rows(tmp_path, mode, shares):
    actor = Actor.of(load_checkpoint(write_policy(tmp_path / "p", "Metered-v0", [0.2, 0.3, 0.5])))
    actions = np.arange(300) % 3 + actor.env.action_space.start
    episodes = (Episode(stored=np.array([5]), actions=one[None]) for one in actions)
    write_demos(tmp_path / "d", episodes, actor.env, {})
    with DemosReader(tmp_path / "d") as log:
        found = differences_from_log(replace(actor, mode=mode), log, QUIET)
    assert [one.policy for one in found.mix] == pytest.approx(shares)
    assert [one.other for one in found.mix] == pytest.approx([1 / 3] * 3)
    assert f"took {mode} actions" in str(action_chapters(found, "log"))


def test_shares_against_a_baseline_are_of_all_the_episodes():
    turns, config = itertools.count(), EvaluateConfig(env="CartPole-v1", max_steps=1, episodes=150)
    found = peerpl.evaluate(lambda _: 0, config, against=lambda _: int(next(turns) >= 100), runtime=QUIET)
    assert [one.other for one in found.against.differences.mix] == pytest.approx([2 / 3, 1 / 3])


def test_continuous_actions_differ_by_more_than_half_their_spread():
    env, rng = resolve("Reach-v0", {}), np.random.default_rng(0)
    seen, theirs = rng.uniform(size=(1000, 3)), rng.normal(size=(1000, 2))
    found = differences_of(env, seen, theirs + 0.2 + np.outer(seen[:, 0] < 0.25, [0, 1]), theirs)
    assert found.disagreement == (seen[:, 0] < 0.25).mean()
    assert [(band.field, band.policy[:9]) for band in found.fields] == [("goal[0]", "action[1]")]


def test_measures_worst_episodes_and_states_reach_the_report(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    write_policy(tmp_path / "one", "Metered-v0", [0, 0, 1])
    line = "evaluate one --against rules:match --measure cost --measure <b> --episodes 50 --out s.json"
    assert "cost, sum" in cli(line).out
    against = json.loads((tmp_path / "s.json").read_text())["against"]
    assert against["policy"]["measures"]["cost"] == {"sum": [12] * 50, "last": [3] * 50}
    assert {band["low"] for band in against["differences"]["fields"]} == {5, 6}
    env = gymnasium.make("Metered-v0", disable_env_checker=True)
    env.reset(seed=against["seeds"][7])
    assert sum(env.step(1)[1] for _ in range(4)) == against["policy"]["returns"][7]
    assert cli("report s.json --out r.html").out.startswith("A clear loss against the baseline, rules:match")
    assert "&lt;b&gt;, sum" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("key", "cause"), [("cots", "never gave 'cots'.*did you mean cost"), ("note", "takes numbers")]
)
def test_a_measure_that_is_no_number_is_refused(key, cause):
    with pytest.raises(PeerPLError, match=cause):
        peerpl.evaluate(
            "rules:match", EvaluateConfig(env="Metered-v0", episodes=1, measure=key), runtime=QUIET
        )


def test_a_measure_need_turn_up_for_only_one_policy(biased, tmp_path, done, capsys, monkeypatch):
    """The controller is always right, and only a wrong action has `slip` in its info."""
    step = Match.step

    def slipping(self, action):
        *result, _ = step(self, action)
        return *result, {} if result[1] else {"slip": 1}

    monkeypatch.setattr(Match, "step", slipping)
    config = peerpl.CompareConfig(
        steps=1, methods=(), seeds=1, selection_seeds=1, measure=("slip", "slop"), final_episodes=20
    )
    against = peerpl.compare(biased, tmp_path, config, baseline="rules:match", runtime=QUIET)["against"]
    assert "never gave 'slop'" in capsys.readouterr().err
    assert against["baseline"]["measures"] == {"slip": {"sum": [0] * 20, "last": [0] * 20}}
    assert sum(against["policy"]["measures"]["slip"]["sum"]) > 0


def test_another_score_is_not_set_beside_the_demonstrations_sum(biased, tmp_path, done):
    config = peerpl.CompareConfig(steps=5, hidden=(), methods=(), seeds=1, selection_seeds=1, score="max")
    found = peerpl.compare(biased, tmp_path, config, runtime=QUIET)
    assert "No clear gain over greedy BC in highest reward." in found["verdict"]
    assert found["against_log"]["reading"] == "unknown"
    assert (found["offline_choice"], "demonstrations average" in found["verdict"]) == (None, False)
    assert "far below" not in (tmp_path / "report.html").read_text()
