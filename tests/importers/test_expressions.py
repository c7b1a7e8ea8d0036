"""Rewards, filters and flags that are computed from a row's columns, and can reach nothing else."""

import numpy as np
import pandas as pd
import pytest

import peerpl
from builders import QUIET, imported
from peerpl import PeerPLError

TABLE = pd.DataFrame(
    {
        "episode": [0, 0, 0, 1, 1],
        "obs_x": [0.1, 0.2, 0.3, 0.4, 0.5],
        "action": [0, 1, 0, 1, 0],
        "power_kw": [1, 2, 3, 4, 5],
        "price": [0.5, 0.5, 0.25, 0.25, 1],
        "mode": ["auto", "manual", "auto", "auto", "auto"],
        'a"; drop table log; --': [1, 1, 1, 1, 2],
    }
)


@pytest.fixture(params=["frame", "csv"])
def source(request, tmp_path):
    TABLE.to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    return TABLE if request.param == "frame" else tmp_path / "log.csv"


def test_each_role_takes_an_expression(source, tmp_path):
    flags = {"rewards": "-Power_kW * price", "intervention": "mode = 'manual'", "success": "obs_x > 0.45"}
    first, second = imported(source, tmp_path, **flags)[1]
    assert (first.rewards.tolist(), first.interventions.tolist()) == ([-0.5, -1, -0.75], [False, True, False])
    assert [(one.success, one.ending) for one in (first, second)] == [(False, None), (True, "terminated")]
    odd = imported(source, tmp_path, rewards='"a""; drop table log; --" / 2')[1]
    assert odd[1].rewards.tolist() == [0.5, 1]


def test_dates_are_compared_as_dates_and_a_blank_is_not_equal(tmp_path):
    days = TABLE.assign(
        day=[f"2026-03-{day:02}" for day in range(8, 13)], mode=["", "manual", "", "", "auto"]
    )
    assert imported(days, tmp_path, where="day >= '2026-3-9' and mode != 'manual'")[0]["steps"] == 3
    with pytest.raises(PeerPLError, match="'day' letter by letter"):
        imported(days.assign(day="3/9/2026"), tmp_path, where="day >= '10/1/2026'")


def test_an_excluded_row_cuts_its_episode_and_may_hold_anything(tmp_path):
    table = TABLE.assign(obs_x=["0.1", "off", "0.3", "0.4", "0.5"], action=["a", "test", "a", "b", "a"])
    facts, episodes = imported(table, tmp_path, where="mode != 'manual'")
    assert [(one.observations.ravel().tolist(), one.ending) for one in episodes] == [
        ([0.1], "truncated"), ([0.3], None), ([0.4, 0.5], None)
    ]  # fmt: skip
    assert (facts["env_spec"]["names"]["choices"], facts["left_out"]) == (
        ["a", "b"],
        {"rows that --where excludes": 1},
    )


@pytest.mark.parametrize("clock", ["step", "timestamp"])
def test_another_units_rows_cut_nothing(tmp_path, clock):
    table = pd.DataFrame(
        {clock: np.arange(12) // 2, "unit": ["a", "b"] * 6, "obs": np.arange(12) / 8, "action": 1}
    )
    (episode,) = imported(table, tmp_path, where="unit = 'b'")[1]
    assert episode.observations.ravel().tolist() == (np.arange(1, 12, 2) / 8).tolist()


def test_arrays_of_episodes_take_expressions(tmp_path):
    steps = np.arange(6.0).reshape(2, 3)
    table = {"obs": np.ones((2, 4, 1)), "action": steps % 2, "cost": steps}
    episodes = imported(table, tmp_path, rewards="-cost", where="cost != 4")[1]
    assert [one.rewards.tolist() for one in episodes] == [[0, -1, -2], [-3], [-5]]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("(select count(*) from read_text('log.csv'))", "only the columns of one row"),
        ("price) from read_csv('log.csv') where (true", "more than one expression"),
        ("price); copy (select 1) to 'written' (format csv", "no expression"),
        ("price + length(current_setting('temp_directory'))", "calls 'current_setting'"),
        ("price + random()", "calls 'random'"),
        ("price - avg(price)", "calls 'avg'"),
        ("lag(price) over ()", "only the columns of one row"),
        ("price[1] + 1", "double quotes"),
        ("-prize", "names 'prize', which is not there .did you mean price"),
        ("mode * 2", "cannot be computed"),
        ("price / (power_kw - 2)", "row 1 .* an infinite value in its rewards"),
    ],
)
def test_an_expression_is_refused_with_the_cause(tmp_path, monkeypatch, expression, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(PeerPLError, match=cause):
        imported(TABLE, tmp_path, rewards=expression)
    assert not list(tmp_path.iterdir())


def test_a_cost_is_not_taken_for_a_reward(tmp_path):
    table = TABLE.rename(columns={"price": "cost"})
    with pytest.raises(PeerPLError, match="--rewards='-cost' to keep it low"):
        imported(table, tmp_path, rewards="cost")
    assert [imported(table, tmp_path, rewards=f"{sign}cost")[0]["mean_return"] for sign in "-+"] == [
        -1.25,
        1.25,
    ]


def test_a_stored_expression_runs_only_when_it_is_given_as_the_schema(tmp_path, monkeypatch):
    imported(TABLE, tmp_path, rewards="-price")
    with monkeypatch.context() as patch:
        patch.setattr("peerpl.importers.columns.expressions._database", pytest.fail)
        assert peerpl.inspect(tmp_path / "imported.h5")["mean_return"] == -1.25
    again = peerpl.import_demos(TABLE[:2], tmp_path / "b.h5", schema=tmp_path / "imported.h5", runtime=QUIET)
    assert again["mean_return"] == -1
