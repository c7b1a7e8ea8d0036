"""Gains that are read from a log alone, against closed forms."""

import itertools
import json

import numpy as np
import pytest

import peerpl
from builders import QUIET, write_policy
from peerpl.demos.reader import DemosReader
from peerpl.demos.store import open_store
from peerpl.evaluation.controllers import Controller
from peerpl.evaluation.scoring import Lengths
from peerpl.evidence.conduct import conduct_of
from peerpl.evidence.decisions import row_gains
from peerpl.evidence.rollouts import gain_by_rollouts
from peerpl.evidence.rules import Branch, _within
from peerpl.evidence.verdict import trial_for
from peerpl.models.regression import Ridge
from peerpl.models.series import unmoved_columns
from peerpl.models.tables import Table
from peerpl.reports.conduct import conduct_chapters


@pytest.fixture(autouse=True)
def few_lanes(monkeypatch):
    monkeypatch.setattr("peerpl.evidence.episodes._CONTROLLER_STEPS", 600)


def logged(path, table, **flags):
    peerpl.import_demos(table, path, peerpl.ImportConfig(**flags), runtime=QUIET)
    return path


def judged(policy, demos, **named):
    return peerpl.evaluate_on_demos(policy, demos, runtime=QUIET, **named)


def failed(estimate):
    return {check["name"]: check["detail"] for check in estimate["checks"] if not check["passed"]}


def offers(path, *, effect=1, explored=0.5, propensity=1.0, rows=400):
    """A call earns `effect` in the north and loses it in the south. The logger mostly calls the rich."""
    rng = np.random.default_rng(0)
    is_north, wealth = rng.random(rows) < 0.5, rng.normal(size=rows)
    chance = np.where(wealth > 0, 1 - explored / 2, explored / 2)
    calls = rng.random(rows) < chance
    table = {
        "obs_region": np.where(is_north, "north", "south"),
        "obs_wealth": wealth,
        "action": np.where(calls, "call", "mail"),
        "reward": wealth + effect * calls * (2 * is_north - 1) + rng.normal(0, 0.2, rows),
    }
    table |= {"propensity": propensity * np.where(calls, chance, 1 - chance)} if propensity else {}
    return logged(path, table, episode_length=1)


def by_region(row):
    return "call" if row["obs_region"] == "north" else "mail"


def against_region(row):
    return "mail" if row["obs_region"] == "north" else "call"


def test_the_doubly_robust_gain_of_a_row():
    gains = row_gains(np.array([3, 3]), np.array([1, 1]), np.array([1, 5]), np.array([4, 0]))
    assert gains.tolist() == [1 + 4 * 2 - 3, 5 - 3]


@pytest.mark.parametrize(
    ("log", "policy", "truth", "reading", "advice"),
    [
        ({}, by_region, 0.5, "gain", "switch"),
        ({"propensity": None}, by_region, 0.5, "gain", "trial"),
        ({}, against_region, -0.5, "loss", "keep"),
        ({"effect": 0, "propensity": None}, lambda row: "call", 0, "unclear", "trial"),
    ],
)
def test_decisions(tmp_path, log, policy, truth, reading, advice):
    found = judged(policy, offers(tmp_path / "d", **log))
    own = found["against_log"]
    assert (own["estimator"], own["reading"], found["advice"]) == ("doubly-robust", reading, advice)
    assert truth - 0.15 < own["ci95"][0] < truth < own["ci95"][1] < truth + 0.15
    assert (own["trial"] is None) == (advice != "trial")


def test_a_baseline_is_judged_on_the_same_decisions(tmp_path):
    found = judged(against_region, offers(tmp_path / "d"), against=lambda row: "call")
    assert (found["against"]["gain"], found["advice"]) == (pytest.approx(-0.5, abs=0.1), "keep")


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ({"explored": 0}, "never tried what the policy does there, above all action = "),
        ({"explored": 0, "propensity": None}, "never tried"),
        ({"propensity": 0.25}, "propensities are too small"),
        ({"rows": 12}, "Only 12 episodes"),
    ],
)
def test_a_log_that_cannot_tell_gives_no_figure(tmp_path, log, cause):
    own = judged(by_region, offers(tmp_path / "d", **log))["against_log"]
    assert (own["reading"], own["gain"], own["ci95"]) == ("unknown", None, None)
    assert cause in " ".join(failed(own).values())


@pytest.mark.parametrize("case", ["a corner", "a rule's edge", "a fixed dose", "copies", "rare rewards"])
def test_no_gain_is_read_from_what_the_log_cannot_show(tmp_path, case):
    rng, against = np.random.default_rng(1), None
    x, luck, draws = rng.random((3, 1000))
    table, policy = {"obs": x, "reward": x}, lambda row: 1
    if case == "a corner":
        chance = np.where(x > 0.88, 0, 0.2)
        calls = draws < chance
        table |= {
            "action": 1 * calls,
            "reward": calls + luck,
            "propensity": np.where(calls, chance, 1 - chance),
        }
    elif case == "a rule's edge":
        table, policy = (
            table | {"action": 1 * (x > 0.5), "reward": 1 * (x > 0.5)},
            lambda row: int(row[0] > 0.38),
        )
    elif case == "a fixed dose":
        table, policy = table | {"action": x}, lambda row: row + 0.1
    elif case == "copies":
        table = {"obs": x, "action": 1 * (draws < 0.5), "reward": luck, "propensity": 0.5 + 0 * x}
        table = {name: np.repeat(own[:50], 20) for name, own in table.items()}
    else:
        calls, against = draws > 0.03, lambda row: 0
        table |= {
            "action": 1 * calls,
            "reward": calls * (luck < 0.03) * 1,
            "propensity": np.where(calls, 0.97, 0.03),
        }
    found = judged(policy, logged(tmp_path / "d", table, episode_length=1), against=against)
    assert (found["against"] or found["against_log"])["reading"] in ("unknown", "unclear")


@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_what_is_paid_at_the_last_step_counts(tmp_path, flag):
    """Each push earns 0.1, and the last one costs 3."""
    step, pushes = np.arange(500) % 10, np.random.default_rng(0).integers(2, size=500)
    table = {"obs": step, "action": pushes, "reward": pushes * np.where(step == 9, -3, 0.1), flag: step == 9}
    own = judged(lambda seen: 1, logged(tmp_path / "d", table))["against_log"]
    assert own["ci95"][0] < -2.1 - own["log_mean"] < own["ci95"][1]


def test_the_gate_opens_on_a_measured_gain_or_an_accepted_estimate(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "desk.py").write_text("def act(row):\n    return 'mail' if row[0] else 'call'")
    gate = "evaluate desk:act --require-gain --demos"
    measured, estimated = offers(tmp_path / "a"), offers(tmp_path / "b", propensity=None)
    opened, closed = cli(gate, measured), cli(gate, estimated)
    assert (opened.status, opened.out[:22]) == (0, "Switch to this policy.")
    assert (closed.status, "only an estimate" in closed.err) == (1, True)
    accepted = cli(gate, estimated, "--accept-estimate", "--json")
    assert (accepted.status, json.loads(accepted.out)["advice"]) == (0, "trial")


def drifting(path, effect=1.0):
    """A level keeps half of itself and takes the push. It costs its square, in 40 episodes of 10 steps."""
    rng, levels = np.random.default_rng(0), np.zeros((11, 40))
    pushes = rng.uniform(-1, 1, (10, 40))
    for step in range(10):
        levels[step + 1] = levels[step] / 2 + effect * pushes[step] + rng.normal(0, 0.1, 40)
    table = {"obs_level": levels[:-1], "action": pushes, "reward": -(levels[1:] ** 2)}
    table = {name: column.T.ravel() for name, column in table.items()}
    return logged(path, {**table, "truncated": np.arange(400) % 10 == 9}, shift=False)


def test_models_tell_a_gain_from_none_and_see_a_runaway(tmp_path):
    demos = drifting(tmp_path / "d")
    found = judged(lambda seen: -seen / 2, demos)
    own = found["against_log"]
    assert (own["estimator"], own["reading"], found["advice"]) == ("model", "gain", "trial")
    assert own["ci95"][0] < -0.1 - own["log_mean"] < own["ci95"][1]
    assert judged(lambda seen: 0 * seen, drifting(tmp_path / "e", 0))["against_log"]["reading"] == "unclear"
    found = judged(lambda seen: 0 * seen + 1, demos)
    assert (found["advice"], found["against_log"]["gain"]) == ("keep", None)
    assert "drives obs_level up" in failed(found["against_log"])["range"]


def test_a_function_that_fails_on_a_made_up_state_gives_no_figure(tmp_path):
    with peerpl.open_demos(demos := drifting(tmp_path / "d")) as log:
        known = {float(seen[0]): 0.0 for episode in log for seen in episode.observations}
    assert "KeyError" in failed(judged(lambda seen: known[float(seen[0])], demos)["against_log"])["states"]


def test_models_that_miss_the_logs_returns_give_no_figure(tmp_path, monkeypatch):
    monkeypatch.setattr("peerpl.models.columns.Columns.following", lambda _, now, *rest: 0 * now + 2)
    own = judged(lambda seen: -seen / 2, drifting(tmp_path / "d"))["against_log"]
    assert (own["reading"], list(failed(own))) == ("unknown", ["returns"])


def test_the_weather_and_the_clock_are_replayed_and_what_follows_the_action_is_not():
    rng, rows = np.random.default_rng(0), np.zeros((1200, 4))
    heat = rng.normal(size=(1200, 1))
    for step in range(1199):
        hour, weather, radiator, room = rows[step]
        moved = [0.9 * weather, 0.5 * radiator + heat[step, 0], 0.8 * room + 0.2 * (weather + radiator)]
        rows[step + 1] = (hour + 1) % 24, *rng.normal(moved, 0.1)
    found = unmoved_columns(Table(rows, np.zeros(4, bool)), heat, np.arange(0, 1200, 100), rng)
    assert found.tolist() == [True, True, False, False]


def test_weighted_groups_give_weighted_least_squares():
    rng = np.random.default_rng(0)
    inputs, targets, groups = rng.normal(size=(40, 3)), rng.normal(size=(40, 1)), np.arange(40) % 4
    rows = np.repeat(np.arange(40), np.array([2, 0, 1, 1])[groups])
    fitted = Ridge(inputs, targets, groups, 3).fit(np.array([2.0, 0, 1, 1]))
    assert fitted == pytest.approx(np.linalg.lstsq(inputs[rows], targets[rows])[0], abs=1e-4)


def test_a_log_without_rewards_shows_no_gain(tmp_path):
    table = {"obs": np.zeros((20, 4)), "action": np.arange(20) % 2}
    demos = logged(tmp_path / "d", table, env="CartPole-v1")
    found = judged(write_policy(tmp_path / "p", "CartPole-v1"), demos)
    assert (found["against_log"]["estimator"], found["against_log"]["gain"]) == ("agreement", None)


def test_played_returns_are_set_only_against_whole_episodes(tmp_path):
    with DemosReader(drifting(tmp_path / "d")) as log:
        returns = np.array(log.returns())
        found = gain_by_rollouts(log, returns + 2, Lengths(10, 10))
        half = 1.9908 * returns.std(ddof=1) * np.sqrt(2 / 40)  # Student's, with 78 degrees of freedom
        assert (found.ci95, found.advice) == (pytest.approx((2 - half, 2 + half), abs=1e-3), "switch")
        for length in (5, 500):
            played = Lengths(length, length)
            assert gain_by_rollouts(log, returns + 2, played).reading == "unknown"
        assert gain_by_rollouts(log, [0, 1], Lengths(10, 10)).reading == "unknown"


def test_the_size_of_a_trial():
    assert trial_for(0.5, 1).episodes == 63


def test_a_policy_is_shown_as_rules_and_against_the_fields_that_matter(tmp_path):
    def rule(row):
        return "call" if row["obs_region"] == "north" and row["obs_wealth"] > 0 else "mail"

    with open_store(offers(tmp_path / "d"), QUIET) as store:
        found = conduct_of(Controller(rule, store.env), store)
    (calls,) = (one.when for one in found.rules if one.action == "call")
    region, wealth = sorted(calls)
    assert region in ("obs_region is north", "obs_region is not south")
    assert (float(wealth.removeprefix("obs_wealth > ")), found.agreement) == (pytest.approx(0, abs=0.05), 1)
    (line, _), at = next((one.lines, one.at) for one in found.curves if one.field == "obs_region")
    assert (line.name, line.policy[at.index("south")]) == ("call", 0)
    assert b"obs_wealth" in conduct_chapters(found)[0].plots()[0].svg


def test_a_rule_keeps_the_digits_in_which_a_field_varies():
    prices = np.array([1000.0, 1000.2, 1000.3, 1000.5])
    branches = [Branch(0, True, 1000.1, prices > 1000.1), Branch(0, False, 1000.4, prices <= 1000.4)]
    assert _within(prices, np.array([False, True, True, False]), branches) == "is 1000.1 to 1000.4"


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        (lambda row: 30 <= row["obs_age"] <= 34, ["obs_age is 30 to 34"]),
        (lambda row: row["obs_age"] == 39 and row["obs_weekend"] == 0, ["obs_age is 39", "obs_weekend is 0"]),
        (lambda row: row["obs_age"] > 34 and row["obs_town"] == "a", ["obs_age >= 35", "obs_town is a"]),
        (lambda row: row["obs_town"] not in "ab", ["obs_town is not a or b"]),
        (lambda row: not row["obs_debt"] or not row["obs_debt"] <= 2, ["obs_debt >= 3 (or missing)"]),
    ],
)
def test_a_rule_has_one_plain_condition_for_each_field(tmp_path, calls, expected):
    grid = itertools.product(range(28, 42), (0, 1), "abcde", (1, 2, 3, 4, np.nan))
    table = dict(
        zip(
            ("obs_age", "obs_weekend", "obs_town", "obs_debt"),
            map(np.array, zip(*grid, strict=True)),
            strict=True,
        )
    )
    demos = logged(tmp_path / "d", table | {"action": np.resize(["call", "mail"], 700)}, episode_length=1)
    with open_store(demos, QUIET) as store:
        rules = conduct_of(Controller(lambda row: "call" if calls(row) else "mail", store.env), store).rules
    assert sum(one.share for one in rules) == pytest.approx(1)
    assert all(len({text.split()[0] for text in one.when}) == len(one.when) for one in rules)
    assert [one.when for one in rules if one.action == "call"] == [expected]
