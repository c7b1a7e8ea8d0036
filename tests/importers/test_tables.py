"""The tables that people without a simulator keep: words, blanks, times, and rows in any order."""

import gzip
import json
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd
import pyarrow
import pytest

import peerpl
from builders import QUIET, imported
from peerpl import PeerPLError
from peerpl.envs.spec import EnvSpec

RNG = np.random.default_rng(0)
ROWS = np.arange(60)
LOG = pd.DataFrame(
    {
        "episode": ROWS // 20,
        "step": ROWS % 20,
        "obs_x": RNG.normal(size=60).round(3),
        "obs_town": np.resize(["Köln", "Århus", "NA"], 60),
        "action": np.resize(["arrêt", "marche"], 60),
        "reward": ROWS % 3,
    }
)
SERIES = pd.DataFrame(
    {
        "timestamp": np.datetime64("2026-03-01T00:00:00") + 900 * (ROWS + 7 * (ROWS >= 25)),
        "obs": (ROWS / 7).round(2),
        "action": RNG.random(60).round(3),
    }
)


def spec(facts):
    return EnvSpec.model_validate(facts["env_spec"])


def contents(episodes):
    return [(one.observations.tolist(), one.actions.tolist(), one.ending) for one in episodes]


def stream(path):
    table = pyarrow.Table.from_pandas(LOG)
    with pyarrow.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


def zstd(path):
    with pyarrow.CompressedOutputStream(str(path), "zstd") as file:
        file.write(LOG.to_json(orient="records", lines=True).encode())


def workbook(path):
    with path.open("wb") as file:
        LOG.to_excel(file, startrow=2, index=False)


def shards(table):
    def write(path):
        path.mkdir()
        for number in range(5):
            table[12 * number : 12 * number + 12].to_csv(path / f"part_{number}.csv.gz", index=False)

    return write


def batches(path):
    """A line of RLlib's may end within an episode."""
    renamed = LOG.drop(columns="step").rename(columns={"episode": "eps_id"})
    path.write_text("\n".join(json.dumps(renamed[at : at + 12].to_dict("list")) for at in range(0, 60, 12)))


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_bytes(gzip.compress(LOG.to_csv().encode())),
        lambda path: LOG.to_csv(path, encoding="cp1252"),
        lambda path: LOG.sample(frac=1, random_state=0).to_csv(path),
        lambda path: LOG[::-1].drop(columns="episode").to_csv(path),
        lambda path: LOG.sample(frac=1, random_state=0).rename(columns={"step": "timestamp"}).assign(
            timestamp=lambda table: pd.to_datetime(table.timestamp, unit="s", utc=True)
        ).to_parquet(path),
        lambda path: LOG.drop(columns="step").to_parquet(path, partition_cols=["episode"]),
        lambda path: LOG.to_parquet(path, partition_cols=["obs_town"]),
        *(partial(LOG.to_json, orient=own) for own in ("columns", "index", "split", "table")),
        shards(LOG.drop(columns="step")),
        shards(LOG.sample(frac=1, random_state=0)),
        batches,
        stream,
        zstd,
        workbook,
    ],
)  # fmt: skip
def test_any_form_of_a_log_reads_as_the_clean_one(tmp_path, write):
    write(tmp_path / "log")
    facts, episodes = imported(tmp_path / "log", tmp_path, observations="obs_x,obs_town")
    assert contents(episodes) == contents(imported(LOG, tmp_path)[1])
    assert (spec(facts).fields[1].values, spec(facts).names.choices) == (
        ("Köln", "NA", "Århus"),
        ("arrêt", "marche"),
    )


def test_a_workbook_with_several_sheets_needs_one_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "log.xlsx") as book:
        LOG.to_excel(book, sheet_name="May")
        SERIES.to_excel(book, sheet_name="June")
    with pytest.raises(PeerPLError, match="sheets May, June; name one with --sheet"):
        imported(path, tmp_path)
    assert list(map(len, imported(path, tmp_path, sheet="June")[1])) == [25, 35]


def test_a_table_of_words_alone_loses_no_row(tmp_path):
    (tmp_path / "d").write_text("obs_a,obs_b,action\nred,big,stop\nred,,go\nblue,big,go\n")
    (episode,) = imported(tmp_path / "d", tmp_path)[1]
    np.testing.assert_equal(episode.observations, [[1, 0], [1, np.nan], [0, 0]])


def test_codes_are_categories_and_ids_are_no_observations(tmp_path):
    columns = {
        "visit": [f"v{row}" for row in ROWS],
        "user_id": ROWS * 7,
        "shop_id": ROWS % 3 * 50,
        "aisle": ROWS % 2,
    }
    table = pd.DataFrame({**columns, "band": np.resize(["18-25", "65+"], 60), "action": ROWS % 2})
    facts, _ = imported(table, tmp_path, observations="visit..band", categories="aisle")
    found = {field.name: field.values for field in spec(facts).fields}
    assert found == {"shop_id": ("0", "50", "100"), "aisle": ("0", "1"), "band": ("18-25", "65+")}
    stays = table.assign(episode=ROWS // 2, visit=[f"v{row // 2}" for row in ROWS])
    assert spec(imported(stays, tmp_path, observations="visit,band")[0]).names.observations == ("band",)


def test_a_category_has_a_limit(tmp_path):
    table = {"obs_x": np.zeros(200_002), "obs_code": np.arange(200_002) // 2, "action": np.zeros(200_002)}
    with pytest.raises(PeerPLError, match="100,001 values, and a category may have 100,000"):
        imported(table, tmp_path)


def test_a_policy_takes_the_raw_rows_of_its_log(tmp_path):
    town, age = RNG.choice(["Köln", "Bonn", ""], 400), RNG.choice([20, 60, -1], 400)
    price = np.where(age == -1, 199, np.where(town == "Köln", 499, 999))
    table = pd.DataFrame({"town": town, "age": age, "price": price, "propensity": 1.0})
    flags = {"observations": "town,age", "actions": "price", "missing": "-1", "episode_length": 1}
    imported(table, tmp_path, **flags)
    config = peerpl.BCConfig(steps=150, xi=0, hidden=[16], lr=0.03)
    policy = peerpl.load_policy(
        peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", config, runtime=QUIET)
    )
    assert policy.predict(table)[0].tolist() == price.tolist()
    session = onnxruntime.InferenceSession(peerpl.export(tmp_path / "p", tmp_path / "p.onnx", to="onnx"))
    feed = {"observation/town": town.astype(object), "observation/age": age.astype(float)}
    assert session.run(["action"], feed)[0].tolist() == price.tolist()


@pytest.mark.parametrize(
    ("actions", "space"),
    [
        ({"action": np.resize([199, 499, 999], 60)}, "Discrete(3, levels=[199, 499, 999])"),
        ({"action": np.resize([9.99, 19.99], 60)}, "Discrete(2, levels=[9.99, 19.99])"),
        ({"action": np.resize([1, 3], 60)}, "Discrete(4)"),
        ({"action": np.resize([3, 4, 5], 60)}, "Discrete(3, start=3)"),
        ({"action_mode": ROWS % 3, "action_power": SERIES.action}, "Mixed([0, 1, 2], number)"),
        (
            {"action_0": SERIES.action, "action_confidence": 0.5, "action_latency_ms": ROWS},
            "Box((1,), float64)",
        ),
    ],
)
def test_choices_among_levels_and_mixed_actions(tmp_path, actions, space):
    assert (
        str(spec(imported(pd.DataFrame({"obs": SERIES.obs, **actions}), tmp_path)[0]).action_space) == space
    )


@pytest.mark.parametrize("order", [ROWS, ROWS[::-1], RNG.permutation(60)])
def test_a_series_is_cut_at_its_gaps(tmp_path, order):
    SERIES.iloc[order].to_csv(tmp_path / "d")
    episodes = imported(tmp_path / "d", tmp_path)[1]
    assert [(len(one), one.ending) for one in episodes] == [(25, "truncated"), (35, "truncated")]
    assert np.concatenate([one.observations for one in episodes]).ravel().tolist() == SERIES.obs.tolist()


def test_a_series_goes_on_in_the_next_file_and_stops_where_its_time_jumps_back(tmp_path):
    shards(SERIES)(tmp_path / "days")
    for flags in ({}, {"time": "timestamp"}):
        assert list(map(len, imported(tmp_path / "days", tmp_path, **flags)[1])) == [25, 35]
    table = SERIES.assign(step=ROWS, day=1 + ROWS // 50, hour=ROWS % 20).drop(columns="timestamp")
    episodes = imported(table, tmp_path, time="make_timestamp(2026, 3, day, hour, 0, 0)")[1]
    assert list(map(len, episodes)) == [20, 20, 10, 10]


@pytest.mark.parametrize(
    "write",
    [
        lambda path: SERIES.to_json(path, orient="records", date_format="iso"),
        lambda path: SERIES.assign(timestamp=SERIES.timestamp.dt.strftime("%Y%m%d%H%M")).to_csv(path),
        lambda path: SERIES.rename(columns={"timestamp": "ts"}).sample(frac=1, random_state=0).to_csv(path),
    ],
)
def test_a_time_in_another_form_gives_the_same_series(tmp_path, write):
    write(tmp_path / "d")
    assert list(map(len, imported(tmp_path / "d", tmp_path)[1])) == [25, 35]


def test_a_logger_that_is_often_late_is_cut_at_its_pauses_alone(tmp_path):
    seconds = np.cumsum(np.where(ROWS == 25, 600, np.where(ROWS % 7 == 0, 20, 10)))
    assert list(map(len, imported(SERIES.assign(timestamp=2e9 + seconds), tmp_path)[1])) == [25, 35]


def test_a_time_that_could_be_read_in_two_ways_is_asked_about(tmp_path):
    table = SERIES.assign(timestamp=SERIES.timestamp.dt.strftime("%d/%m/%Y %H:%M"))
    with pytest.raises(PeerPLError, match=r"'01/03/2026 00:00' under 'timestamp'.*strptime"):
        imported(table, tmp_path)
    assert imported(table, tmp_path, time="strptime(timestamp, '%d/%m/%Y %H:%M')")[0]["episodes"] == 2


def test_a_duration_or_a_clock_that_starts_again_gives_no_order(tmp_path):
    clean, jitter = contents(imported(LOG, tmp_path)[1]), RNG.random(60)
    assert contents(imported(LOG.drop(columns="step").assign(time=jitter), tmp_path)[1]) == clean
    table = LOG.assign(done=LOG.step == 19, at=LOG.step + jitter / 9).drop(columns=["episode", "step"])
    assert contents(imported(table, tmp_path, time="at")[1]) == clean


def test_separate_decisions_are_proposed_or_asked_about(tmp_path):
    table = LOG[["obs_x", "action", "reward"]]
    with pytest.raises(PeerPLError, match="add --episode-length 1"):
        imported(table, tmp_path)
    events = SERIES.assign(timestamp=np.cumsum(RNG.exponential(size=60)) + 2e9)
    with pytest.raises(PeerPLError, match=r"steady rate.* --episode-length 1"):
        imported(events, tmp_path)
    for source in (table.assign(propensity=0.5), table.drop(columns="obs_x")):
        facts, episodes = imported(source, tmp_path)
        assert (facts["endings"]["terminated"], facts["mean_return"]) == (60, 1)
    assert (spec(facts).sees_nothing, episodes[0].observations.tolist()) == (True, [[0]])


def test_equal_decisions_in_two_files_are_no_repeats(tmp_path):
    shards(pd.DataFrame({"obs": 0.5, "action": ROWS % 2}))(tmp_path / "days")
    assert imported(tmp_path / "days", tmp_path, episode_length=1)[0]["episodes"] == 60


def test_usual_names_are_kept_and_success_pays_once(tmp_path):
    extras = {"pscore": 0.25, "is_intervention": ROWS == 3, "success": ROWS > 50, "task_id": 7 + ROWS // 40}
    facts, episodes = imported(LOG.drop(columns="reward").assign(**extras), tmp_path)
    assert [(one.rewards.sum(), one.success, one.task) for one in episodes] == [(0, False, "7")] * 2 + [
        (1, True, "8")
    ]
    assert (episodes[0].propensities[0], episodes[0].interventions.argmax()) == (0.25, 3)
    assert (spec(facts).names.observations[-1], episodes[2].observations[0, -1]) == ("task_id", 1)
    again = imported(LOG.assign(probability=7, success=0, task="only"), tmp_path)[1][0]
    assert (again.propensities, again.success, again.observations.shape) == (None, None, (20, 2))


def test_a_column_named_task_that_changes_within_episodes_is_none(tmp_path):
    facts, episodes = imported(LOG.assign(task=np.resize(["load", "wait"], 60)), tmp_path)
    assert (spec(facts).names.observations, episodes[0].task) == (("obs_x", "obs_town"), None)


def test_rewards_are_progress_only_where_success_ends_on_them(tmp_path):
    rising = LOG.assign(reward=(1 + LOG.step) / 20)
    cases = [(rising, {}), (rising, {"progress": True}), (rising, {"success": "reward = 1"})]
    assert [spec(imported(table, tmp_path, **flags)[0]).progress for table, flags in cases] == [
        False,
        True,
        True,
    ]


def test_a_reward_may_stand_on_the_last_row_alone(tmp_path):
    table = LOG.assign(reward=np.where(LOG.step == 19, LOG.episode, np.nan))
    episodes = imported(table, tmp_path)[1]
    assert [one.rewards.tolist() for one in episodes] == [[0] * 19 + [paid] for paid in range(3)]
    episodes = imported(table.assign(fuel=1), tmp_path, rewards="reward - fuel")[1]
    assert [one.rewards.tolist() for one in episodes] == [[-1] * 19 + [paid - 1] for paid in range(3)]


@pytest.mark.parametrize(
    ("lengths", "limit"), [([9, 14, 17, 22, 25, 26, 28, 31, 33, 33], None), ([9, 14, 22, *[33] * 6], 33)]
)
def test_a_limit_is_proposed_only_where_chance_cannot_explain_it(tmp_path, lengths, limit):
    table = {"episode": np.repeat(range(len(lengths)), lengths), "obs": RNG.random(sum(lengths))}
    assert spec(imported({**table, "action": table["episode"] % 2}, tmp_path)[0]).step_limit == limit


def test_a_last_row_that_is_cut_short_is_left_out(tmp_path):
    (tmp_path / "d").write_text("obs,action,reward,done\n.1,1,2.5,0\n.2,0,0.")
    facts, _ = imported(tmp_path / "d", tmp_path)
    assert (facts["mean_return"], facts["left_out"]) == (2.5, {"last rows within which their file ends": 1})


@pytest.mark.parametrize(
    ("table", "flags", "cause"),
    [
        (
            LOG.assign(reward=np.where(ROWS == 7, -999, 1)),
            {},
            "row 7 .* -999 under 'reward'.* --missing=-999",
        ),
        (LOG.assign(kw=np.where(ROWS == 7, -999, 1)), {"rewards": "-kw / 4"}, "row 7 .* -999 under 'kw'"),
        (LOG.assign(reward=np.where(ROWS == 7, 2**31 - 1, 1)), {}, "--missing=2147483647 "),
        (LOG.assign(obs_time=2e9 + ROWS), {}, "'obs_time' is named like an observation"),
        (LOG.assign(obs_x=[f"{row} kg" for row in ROWS % 30]), {}, "'0 kg' under 'obs_x'"),
        (LOG.drop(columns="action").assign(action_0=1, action_speed=2), {}, "'action_speed' could be a part"),
        (SERIES.assign(reward=1, propensity=0.5), {}, "it has propensities.* --episode-length 1"),
        (SERIES.assign(timestamp=ROWS * 1000), {"time": "timestamp", "gap": 2}, "would cut after every row"),
        (SERIES.drop(columns="timestamp").assign(date="2026-03-01", time="06:00"), {}, "both 'date' and"),
        (LOG.assign(obs_value=ROWS), {}, "'obs_value' is named like an observation.* --observations"),
        (
            LOG.drop(columns="obs_town").assign(obs_left=(20 - LOG.step) * LOG.episode, reward=LOG.episode),
            {},
            "to come",
        ),
        (LOG.rename(columns={"reward": "r"}).assign(outcome=5), {}, "'r' could be the reward.* outcome"),
        (LOG.assign(done=ROWS % 10 == 9, terminal=ROWS % 20 == 19), {}, "after every 20 steps.* --truncated"),
        (LOG.assign(p=ROWS / 60), {"propensity": "p"}, "row 0 .* has 0 in its propensity"),
        (
            LOG[["action", "step"]].assign(x=0, v=0, angle=0, action_prob=1),
            {"env": "CartPole-v1"},
            "4 values, not 3",
        ),
        (
            {"obs": np.full((60, 4), 3.0), "action": ROWS % 2},
            {"env": "CartPole-v1"},
            "100% of the rows.* --keep-outside",
        ),
    ],
)
def test_what_may_mean_something_else_is_asked_about(tmp_path, table, flags, cause):
    with pytest.raises(PeerPLError, match=cause):
        imported(table, tmp_path, **flags)


def test_a_sentinel_is_missing_or_paid_as_the_user_says(tmp_path):
    table = LOG.assign(reward=np.where(ROWS == 7, -999, 1))
    assert imported(table, tmp_path, missing="none")[0]["mean_return"] == pytest.approx(-940 / 3)
    assert imported(table, tmp_path, missing=-999, drop_missing="episodes")[0]["mean_return"] == 20


def test_an_apostrophe_is_no_prime(tmp_path):
    facts, _ = imported(LOG.rename(columns={"obs_x": "obs_driver's_speed"}), tmp_path)
    assert spec(facts).names.observations == ("obs_driver's_speed", "obs_town")


def test_observations_from_after_their_actions_show_without_an_environment(tmp_path, cart):
    with pytest.raises(PeerPLError, match="add --shift"):
        imported({**cart.table, "obs": cart.next, "done": cart.last}, tmp_path)


@pytest.mark.parametrize(("legal", "action"), [([1, 0, 1], 2), (["2", "0"], 2), (["c", "a"], "c")])
def test_reagents_timelines(tmp_path, legal, action):
    others = {"action": "b", "possible_actions": ["b"]} if action == "c" else {}
    rows = [
        {"mdp_id": "x", "sequence_number": step, "state_features": {"0": step / 2}, "action": action}
        | {"possible_actions": legal, **(others if step == 2 else {})}
        for step in (1, 2, 0)
    ]
    (tmp_path / "d").write_text("\n".join(map(json.dumps, rows)))
    (episode,) = imported(tmp_path / "d", tmp_path)[1]
    assert (episode.observations.ravel().tolist(), episode.action_masks[0].tolist()) == (
        [0, 0.5, 1],
        [1, 0, 1],
    )


def test_packed_observations_are_named_as_the_cause(tmp_path):
    (tmp_path / "d").write_text(json.dumps({"obs": "BCJNGGhA", "actions": [0, 1], "rewards": [1, 1]}))
    with pytest.raises(PeerPLError, match="'obs' are packed pickles"):
        imported(tmp_path / "d", tmp_path)


def test_keys_that_keep_changing_are_not_carried_along(tmp_path, monkeypatch):
    monkeypatch.setattr("peerpl.importers.readers.json._BLOCK_CHARACTERS", 400)
    monkeypatch.setattr("peerpl.importers.readers.blocks.MAX_COLUMNS", 20)
    (tmp_path / "d").write_text("".join(f'{{"obs_0": {row}.5, "action": 1, "k{row}": 0}}\n' for row in ROWS))
    assert imported(tmp_path / "d", tmp_path)[0]["steps"] == 60


@pytest.mark.parametrize(
    ("time", "gap"),
    [
        ("timestamp", "1,350 seconds"),
        ("strptime(day, '%d/%m/%Y %H:%M')", "1,350 seconds"),
        ("tick", "3 in the time column's own unit"),
    ],
)
def test_a_gap_is_told_with_its_unit(tmp_path, time, gap):
    table = SERIES.assign(
        day=SERIES.timestamp.dt.strftime("%d/%m/%Y %H:%M"), tick=2 * ROWS + 9 * (ROWS >= 25)
    )
    facts, _ = imported(table, tmp_path, time=time, observations="obs")
    assert f"episodes: cut at 1 gap of more than {gap}" in facts["decisions"]


def test_endings_that_the_log_lacks_are_counted_as_they_are_taken(tmp_path, cli):
    LOG.assign(episode=ROWS // 14, step=ROWS % 14).to_csv(tmp_path / "log.csv", index=False)
    printed = cli("import", tmp_path / "log.csv", "--out", tmp_path / "d.h5").out
    assert "end flag: taken as truncated if they have 14 steps, else as terminated" in printed
    assert "endings: 1 taken as terminated, 4 taken as truncated;" in printed
