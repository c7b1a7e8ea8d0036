"""When there is evidence enough to call a gain clear."""

import gymnasium
import numpy as np
import pytest

import peerpl
from builders import QUIET
from peerpl import CompareConfig, EvaluateConfig
from peerpl.config.evaluate import deciding_episodes
from peerpl.envs.registry import resolve
from peerpl.evaluation.over_seeds import contrast
from peerpl.evaluation.statistics import gains_of, paired_interval, reading_of
from peerpl.reports.decision import decision
from peerpl.reports.wording import with_interval


class Bet(gymnasium.Env):
    """Action 1 gains 1, but loses `loss` one time in 20."""

    observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, loss):
        self.loss, self.stake = loss, np.ones(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.stake, {}

    def step(self, action):
        won = -self.loss if self.np_random.random() < 0.05 else self.stake[0]
        return self.stake, action * won, True, False, {}


gymnasium.register("Bet-v0", Bet)


def gate(loss, policy=lambda _: 1, **settings):
    config = EvaluateConfig(env="Bet-v0", env_kwargs={"loss": loss}, **settings)
    return peerpl.evaluate(policy, config, against=lambda _: 0, runtime=QUIET).against


def test_by_default_the_gate_meets_a_rare_loss_and_passes_a_better_policy():
    assert [gate(100, seed=seed).reading for seed in range(2)] == ["loss"] * 2
    assert (len((better := gate(5)).seeds), better.reading) == (400, "gain")


@pytest.mark.parametrize(
    ("env", "loss", "least", "most"),
    [("CartPole-v1", 100, 0, 0), ("Lamp-v0", 100, 0, 0.01), ("CartPole-v1", 5, 0.999, 1)],
)
def test_how_often_a_policy_with_a_rare_loss_passes(env, loss, least, most):
    luck = np.random.default_rng(0).random((1000, deciding_episodes(resolve(env, {}))))
    passes = [reading_of(paired_interval(one)) == "gain" for one in np.where(luck < 0.05, -loss, 1.0)]
    assert least <= np.mean(passes) <= most


def test_episodes_that_all_agree_must_be_many():
    few, many = gate(-1, episodes=59), gate(-1, episodes=60)
    assert (few.reading, few.ci95, many.reading) == ("unclear", None, "gain")
    assert "too little evidence" in decision(few)[2]
    assert "rarer than 1 in 20." in decision(many)[2]


def test_replays_of_a_few_starts_count_as_agreeing_but_narrow_no_interval():
    assert paired_interval([42.0] * 100, range(30, 100)) == (42, 42)
    assert paired_interval([1.0, 2.0] * 50, range(2, 100)) is None


@pytest.mark.parametrize(
    ("gains", "reading"),
    [
        ([1, 1], "unclear"),
        ([1, 1.01], "unclear"),
        ([-1] * 4, "unclear"),
        ([1, 1.01, 1], "gain"),
        ([1] * 5, "gain"),
    ],
)
def test_few_seeds_are_too_little_evidence(gains, reading):
    found = contrast(gains, [0] * len(gains))
    assert found.reading == reading
    assert {found.ci95 is None, found.bootstrap_ci95 is None} == {reading == "unclear"}


def test_rounding_is_no_gain_and_an_interval_shows_its_width():
    assert gains_of([0.1 + 0.2, 3], [0.3, 1]) == [0, 2]
    assert with_interval(1.003, (0.989, 1.018), "+") == "+1.00 (+0.99 to +1.02)"


def test_a_controller_cannot_change_the_state_of_its_environment():
    def greedy(stake):
        stake[:] = 9
        return 1

    assert gate(-1, greedy, episodes=5).gain == 1


@pytest.mark.parametrize(("settings", "episodes"), [({}, 400), ({"seeds": 1}, 400), ({"episodes": 3}, 15)])
def test_compare_plays_as_many_against_a_baseline_unless_it_is_told(settings, episodes):
    assert CompareConfig(**settings).for_file(resolve("CartPole-v1", {})).final_episodes == episodes
