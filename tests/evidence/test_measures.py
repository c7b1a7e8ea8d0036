"""`--measure` without a simulator, against closed forms, and the columns that a file keeps for it."""

import json

import numpy as np
import pytest

import peerpl
from builders import QUIET
from peerpl import PeerPLError
from peerpl.demos.store import open_store
from peerpl.evidence.measures import measures_of

ROWS = 400


def logged(path, table, **flags):
    peerpl.import_demos(table, path, peerpl.ImportConfig(**flags), runtime=QUIET)
    return path


def values_of(demos, text):
    with open_store(demos, QUIET) as store:
        return measures_of(store, [text])[text]


def kept_in(demos):
    with peerpl.open_demos(demos) as log:
        return [field.name for field in log.kept]


@pytest.fixture(scope="module")
def calls():
    """A call costs 1, and sells for 3 in the north. The logger calls at random."""
    rng = np.random.default_rng(0)
    is_north, called = rng.random((2, ROWS)) < 0.5
    return {
        "region": np.where(is_north, "north", "south"),
        "action": np.where(called, "call", "mail"),
        "propensity": np.full(ROWS, 0.5),
        "cost": called + rng.normal(0, 0.1, ROWS),
        "result": np.where(called & is_north, "sold", "lost"),
        "delay": np.where(called, 2.0, np.nan),
        "customer_id": np.arange(ROWS) + 7000,
        "note": np.array([f"private {row}" for row in range(ROWS)]),
        "token": np.full(ROWS, "hunter2"),
    }


def sales(path, table, **flags):
    reward = "3 * (result = 'sold' and note != 'test' and customer_id > 0)::int - cost"
    return logged(path, table, observations="region", episode_length=1, rewards=reward, **flags)


def test_a_file_keeps_what_the_reward_reads_and_nothing_private(calls, tmp_path):
    assert kept_in(demos := sales(tmp_path / "d", calls)) == ["result", "cost"]
    assert not any(word in demos.read_bytes() for word in (b"private", b"hunter2"))
    assert values_of(demos, "3 * (result = 'sold')::int - cost") == pytest.approx(values_of(demos, "reward"))
    is_wasted = (calls["action"] == "call") & (calls["region"] == "south")
    assert values_of(demos, "action = 'call' and region = 'south'").tolist() == is_wasted.tolist()
    assert kept_in(sales(tmp_path / "none", calls, keep_columns="none")) == []
    with pytest.raises(PeerPLError, match=r"words that recur, and not note"):
        sales(tmp_path / "note", calls, keep_columns="note")


def test_joined_files_keep_each_column_by_its_name_and_each_word_by_its_spelling(calls, tmp_path):
    sold_first = np.argsort(calls["result"])[::-1]
    tables = [{name: own[order] for name, own in calls.items()} for order in (sold_first, sold_first[::-1])]
    files = [sales(tmp_path / "a", tables[0]), sales(tmp_path / "b", tables[1], keep_columns="delay")]
    assert kept_in(demos := logged(tmp_path / "d", files)) == ["result", "cost", "delay"]
    assert values_of(demos, "3 * (result = 'sold')::int - cost") == pytest.approx(values_of(demos, "reward"))
    assert values_of(demos, "coalesce(delay, 0)").sum() == np.nansum(calls["delay"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("token", "'token', which is not there.*result, cost, delay, action, region, reward.*--keep-columns"),
        ("", "an empty entry"),
        ("cost +", "no expression"),
        ("(select 1) + cost", "only the columns of one row"),
        ("result", "gives words"),
        ("delay", r"blank or infinite at \d+ of the log's 400 steps"),
    ],
)
def test_a_bad_measure_is_refused_before_anything_is_trained(calls, tmp_path, text, cause):
    demos = sales(tmp_path / "d", calls, keep_columns="delay")
    with pytest.raises(PeerPLError, match=cause):
        peerpl.compare(demos, tmp_path / "out", peerpl.CompareConfig(measure=text), runtime=QUIET)
    assert not (tmp_path / "out").exists()


def test_each_measure_of_decisions_has_its_own_change(calls, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    sales(tmp_path / "d", calls, keep_columns="delay")
    (tmp_path / "callers.py").write_text(
        "def everyone(row): return 'call'\n"
        "def north(row): return 'call' if row['region'] == 'north' else 'mail'"
    )
    line = "evaluate callers:north --against callers:everyone --import callers --demos d --out s.json"
    text = cli(f"{line} --measure cost,coalesce(delay,0)").out
    found, share = json.loads((tmp_path / "s.json").read_text()), np.mean(calls["region"] == "north")
    cost, delay = found["against_log"]["measures"]["cost"], found["against"]["measures"]["coalesce(delay,0)"]
    assert (cost["log"], cost["policy"]) == (
        pytest.approx(calls["cost"].mean()),
        pytest.approx(share, abs=0.02),
    )
    assert cost["ci95"][0] < share - cost["log"] < cost["ci95"][1]
    assert [delay[key] for key in ("baseline", "policy")] == pytest.approx([2, 2 * share], abs=0.01)
    assert delay["ci95"][0] < 2 * share - 2 < delay["ci95"][1] < 0
    assert "Your measures against the baseline" in text


def test_compare_reports_them(calls, tmp_path, done):
    config = peerpl.CompareConfig(steps=1, methods=(), seeds=1, selection_seeds=1, measure="<b>")
    demos = sales(tmp_path / "d", {**calls, "<b>": np.full(ROWS, 5.0)}, keep_columns="<b>")
    own = peerpl.compare(demos, tmp_path, config, runtime=QUIET)["against_log"]["measures"]["<b>"]
    assert [own[key] for key in ("log", "policy", "change")] == pytest.approx([5, 5, 0], abs=1e-6)
    assert "&lt;b&gt;" in (tmp_path / "report.html").read_text()


def pushed(path, **flags):
    """A level keeps half of itself and takes the push, which uses fuel. There are 40 episodes of 10 steps."""
    rng, levels = np.random.default_rng(0), np.zeros((11, 40))
    pushes = rng.uniform(-1, 1, (10, 40))
    for step in range(10):
        levels[step + 1] = levels[step] / 2 + pushes[step] + rng.normal(0, 0.1, 40)
    table = {"level": levels[:-1], "action": pushes, "fuel": 2 + pushes}
    table = {name: column.T.ravel() for name, column in table.items()}
    table["truncated"] = np.arange(ROWS) % 10 == 9
    return table, logged(
        path, table, observations="level", rewards="-fuel - level", **{"shift": False, **flags}
    )


def test_in_models_they_leave_the_gain_alone_and_are_unknown_when_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr("peerpl.evidence.episodes._CONTROLLER_STEPS", 600)
    demos = pushed(tmp_path / "d")[1]

    def judged(push, *measure):
        return peerpl.evaluate_on_demos(lambda seen: 0 * seen + push, demos, measure=measure, runtime=QUIET)[
            "against_log"
        ]

    found = judged(-0.3, "fuel", "level")
    assert found["ci95"] == pytest.approx(judged(-0.3)["ci95"])
    for name, truth in (("fuel", 17), ("level", -0.6 * np.sum(1 - 0.5 ** np.arange(10)))):
        own = found["measures"][name]
        assert (own["policy"], own["steps"]) == (pytest.approx(truth, abs=0.6), 10)
        assert own["ci95"][0] < truth - own["log"] < own["ci95"][1] < 0
    own = judged(1, "fuel")["measures"]["fuel"]
    assert (own["log"], own["policy"], own["ci95"]) == (found["measures"]["fuel"]["log"], None, None)
    assert "range" in [check["name"] for check in own["checks"] if not check["passed"]]


@pytest.mark.parametrize("flags", [{"shift": True}, {"where": "fuel < 2.9"}])
def test_kept_columns_stay_with_their_rewards_through_import_and_curate(tmp_path, flags):
    demos = pushed(tmp_path / "d", **flags)[1]
    peerpl.curate(demos, tmp_path / "e", peerpl.CurateConfig(keep=0.5), runtime=QUIET)
    for file in (demos, tmp_path / "e"):
        assert values_of(file, "-fuel - level") == pytest.approx(values_of(file, "reward"))


def test_none_is_kept_where_a_row_without_an_action_pays(tmp_path):
    table = {
        "obs": np.arange(6.0),
        "action": [0, 1, np.nan] * 2,
        "sale": [0, 0, 5] * 2,
        "episode": [0] * 3 + [1] * 3,
    }
    assert kept_in(logged(tmp_path / "d", table, rewards="2 * sale", shift=False)) == []
