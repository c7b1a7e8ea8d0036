"""A schema is proposed, written, edited and read by, and gives the same spaces whatever a log holds."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import peerpl
from builders import FORMATS, QUIET
from peerpl import PeerPLError
from peerpl.config.yaml_files import read_settings

WEEK = """episode,obs_plan,obs_age,action_offer,action_rebate,reward
a,free,31,mail,0.25,1
a,paid,,call,0.75,0
b,no,45,mail,0.5,2
"""


def read(source, out, *, schema=None, write_schema=None, **flags):
    config = peerpl.ImportConfig(**flags)
    return peerpl.import_demos(source, out, config, schema=schema, write_schema=write_schema, runtime=QUIET)


@pytest.fixture
def week(tmp_path):
    """Imports a second log by the first one's schema, with some text of that replaced."""
    (first := tmp_path / "first.csv").write_text(WEEK)
    read(first, tmp_path / "first.h5", write_schema=tmp_path / "first.yaml")

    def week(text, old="", new="", *, schema=None, encoding="utf-8", **flags):
        written = (tmp_path / "first.yaml").read_text()
        assert old in written
        (tmp_path / "edited.yaml").write_text(written.replace(old, new) if old else written)
        (tmp_path / "next.csv").write_text(text, encoding)
        read(tmp_path / "next.csv", tmp_path / "next.h5", schema=schema or tmp_path / "edited.yaml", **flags)
        with peerpl.open_demos(tmp_path / "next.h5") as demos:
            return demos.env, np.concatenate([one.observations for one in demos])

    return week


@pytest.mark.parametrize("word", ["1.10", "true", "null", "007"])
def test_a_value_that_is_typed_into_a_schema_keeps_its_spelling(week, word):
    env, seen = week(WEEK.replace("paid", word), "paid]", f"paid, {word}]")
    assert (env.fields[0].values[-1], seen[1, 0]) == (word, 3)


def random_log(seed, kinds, ends, *, is_first):
    """A later log holds other values: unseen words, fewer actions, and whole numbers."""
    rng = np.random.default_rng([seed, is_first])
    rows = 48 if is_first else 12
    numbers = rng.normal(size=rows).round(3 * is_first)
    columns = {
        "obs_number": numbers,
        "obs_blanks": np.where((np.arange(rows) == 1) & is_first, np.nan, numbers),
        "obs_word": rng.choice(["no", "007", "é, b", "true!"] if is_first else ["no", "new"], rows),
        "obs_shop_id": rng.choice([3, 50] if is_first else [3, 7], rows),
        "obs_flag": np.arange(rows) % 2 == is_first,
        "action_word": np.resize(["up", "down", "none"][: 1 + 2 * is_first], rows),
        "action_price": np.resize([19.5, 5, 199][: 1 + 2 * is_first], rows),
        "action_power": np.linspace(-1, 1, rows).round(3 * is_first),
    }
    columns["obs_word"][0] = "no"
    marks = {
        "episode": np.arange(rows) // 4,
        "done": np.arange(rows) % 4 == 3,
        "step": np.arange(rows) % 4,
        "timestamp": np.datetime64("2026-01-05T00:00") + np.arange(rows) + np.arange(rows) // 6 * 9,
        "propensity": np.full(rows, 0.5),
    }
    kept = {name: own for name, own in columns.items() if name in kinds}
    return pd.DataFrame({**kept, ends: marks[ends], "reward": rng.random(rows).round(2)})


SEEN = st.sets(st.sampled_from(["number", "blanks", "word", "shop_id", "flag"]), min_size=2)
DONE = st.sets(st.sampled_from(["word", "price", "power"]), min_size=1)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    seen=SEEN,
    done=DONE,
    ends=st.sampled_from(["episode", "done", "step", "timestamp", "propensity"]),
    form=st.sampled_from(["csv", "semicolons", "parquet", "json"]),
)
def test_a_log_gives_the_same_file_by_its_own_schema_and_another_the_same_spaces(
    tmp_path_factory, seed, seen, done, ends, form
):
    folder, kinds = (
        tmp_path_factory.mktemp("schema"),
        {*map("obs_{}".format, seen), *map("action_{}".format, done)},
    )
    for name, is_first in (("first", True), ("second", False)):
        log = random_log(seed, kinds, ends, is_first=is_first)
        {
            "csv": lambda path, log=log: log.to_csv(path, index=False),
            "semicolons": lambda path, log=log: log.to_csv(path, sep=";", decimal=",", encoding="utf-16"),
            "parquet": log.to_parquet,
            "json": lambda path, log=log: log.to_json(path, orient="records", lines=True, date_format="iso"),
        }[form](folder / name)
    flags = {"observations": "obs_*", "decimal": "," if form == "semicolons" else None}
    flags |= {"episode_length": 1} if ends == "propensity" else {}
    first = read(folder / "first", folder / "a.h5", write_schema=folder / "s.yaml", **flags)
    read(folder / "first", folder / "b.h5", schema=folder / "s.yaml")
    assert (folder / "a.h5").read_bytes() == (folder / "b.h5").read_bytes()
    assert read(folder / "second", folder / "c.h5", schema=folder / "a.h5")["env_spec"] == first["env_spec"]


def test_the_schema_says_each_type_and_who_said_it(week, tmp_path):
    schema = read_settings(tmp_path / "first.yaml")
    assert schema["observations"] == [
        {"name": "obs_plan", "type": "category", "values": ["free", "no", "paid"]},
        {"name": "obs_age", "type": "number", "missing": True},
    ]
    assert schema["actions"] == [
        {"name": "action_offer", "choices": ["call", "mail"], "ordered": False},
        {"name": "action_rebate", "low": 0.25, "high": 0.75},
    ]
    assert (schema["episodes_by"], schema["rewards"], schema["done"]) == ("id-runs", "reward", "none")
    read(
        tmp_path / "first.csv", tmp_path / "first.h5", write_schema=tmp_path / "first.yaml", rewards="-reward"
    )
    declared = set(schema["proposed"]) - set(read_settings(tmp_path / "first.yaml")["proposed"])
    assert declared == {"rewards"}


def test_an_unseen_category_fits_and_new_columns_stay_unread(week):
    env, seen = week(
        "done,obs_new,action_rebate,obs_age,episode,obs_plan,action_offer,reward\n1,2,.5,7,x,trial,Mail,0"
    )
    assert (env.names.observations, seen.tolist()) == (("obs_plan", "obs_age"), [[3, 7]])


@pytest.mark.parametrize(
    ("text", "edit", "cause"),
    [
        (WEEK.replace("call", "visit"), (), "row 3 has 'visit' under 'action_offer', which is not among"),
        (WEEK.replace("31", "old"), (), "row 2 has 'old' under 'obs_age'"),
        (WEEK.replace("obs_age", "years"), (), "names 'obs_age', which is not there"),
        (WEEK.replace("reward", "paid"), (), "names 'reward', which is not there"),
        ("Week 2\n" + WEEK, (), "row 1, the schema's header_row, does not name .* row 2 does"),
        (WEEK.replace(",", ";"), (), "check its delimiter"),
        (WEEK, (", missing: true", ""), "row 3 has a missing value .* under 'obs_age', and the schema"),
        (WEEK, ("low: 0.25, high: 0.75", "levels: [0.25, 0.5]"), "row 3 has 0.75 .* under 'action_rebate'"),
        (
            WEEK.replace(",1\n", ",\n"),
            (),
            "blank but for each episode's last row, unlike .* last_reward_only",
        ),
        (WEEK, ("rewards:", "reward:"), "no valid schema: unknown key 'reward' .did you mean rewards"),
        (WEEK, ("type: category", "type: number"), "'obs_plan' has values, which needs the type category"),
    ],
)
def test_a_log_that_does_not_fit_is_refused_with_the_column_and_the_row(week, tmp_path, text, edit, cause):
    with pytest.raises(PeerPLError, match=cause):
        week(text, *edit)
    assert not (tmp_path / "next.h5").exists()


def test_a_log_in_another_encoding_is_not_read_as_other_words(week):
    with pytest.raises(PeerPLError, match="saved as utf-8, and the schema's encoding is cp1252"):
        week(WEEK.replace("free", "frée"), "encoding: utf-8", "encoding: cp1252")
    with pytest.raises(PeerPLError, match=r"not all utf-8 text .* --encoding"):
        week(WEEK.replace("free", "frée"), encoding="cp1252")
    assert week(WEEK, encoding="utf-8-sig")[1][0, 0] == 0


def test_a_person_may_change_a_type_or_leave_it_open(week):
    env, seen = week(WEEK, "type: number, missing: true", "type: category")
    assert (env.fields[1].values, seen[2].tolist()) == (("31", "45"), [1, 1])
    assert week(WEEK, "{name: obs_age, type: number, missing: true}", "obs_age")[0].fields[1].missing
    with pytest.raises(PeerPLError, match="--categories disagrees with the schema's observations"):
        week(WEEK, categories="obs_age")
    assert (
        week(WEEK.replace("no", "free"), observations="obs_plan,obs_age", actions="action_*")[0]
        .fields[0]
        .values[1]
        == "no"
    )


def test_a_checkpoint_and_an_old_file_hold_a_schema(week, tmp_path):
    policy = peerpl.train_bc(
        tmp_path / "first.h5", tmp_path / "p", peerpl.BCConfig(steps=1, xi=0), runtime=QUIET
    )
    assert week(WEEK.replace("free", "paid"), schema=policy)[1][:, 0].tolist() == [2, 2, 1]
    log = {"obs": np.zeros((2, 4)), "action": [0, 0]}
    found = read(log, tmp_path / "old.h5", schema=FORMATS / "cartpole-v1.h5")
    assert (found["env"], found["env_spec"]["action_space"]["n"]) == ("CartPole-v1", 2)


def test_a_refusal_writes_its_question_and_an_edited_schema_is_never_replaced(tmp_path, cli):
    (log := tmp_path / "log.csv").write_text("x;push\n0,5;1\n")
    schema, out = tmp_path / "s.yaml", tmp_path / "d.h5"
    assert cli("import", log, "--out", out, "--write-schema", schema).status == 1
    written = read_settings(schema)
    assert (written["delimiter"], "--actions" in written["questions"][0], out.exists()) == (";", True, False)
    schema.write_text(edited := f"observations: [x]\nactions: [push]\n{schema.read_text()}")
    assert cli("import", log, "--out", out, "--schema", schema).status == 0
    assert "--force" in cli("import", log, "--out", out, "--write-schema", schema).err
    assert schema.read_text() == edited
    assert cli("import", log, "--out", out, "--schema", schema, "--write-schema", schema).status == 0
    assert "questions" not in (whole := read_settings(schema))
    assert whole["observations"] == [{"name": "x", "type": "number"}]
    schema.write_text(edited := f"# Mine\n{schema.read_text()}")
    for text in ("x;push\n0,7;0\n", "x;pull\n0,7;0\n"):
        log.write_text(text)
        assert cli("import", log, "--out", out, "--schema", schema, "--write-schema", schema).status == (
            "pull" in text
        )
        assert schema.read_text() == edited


def test_a_schema_says_how_decisions_end_and_what_was_not_read(tmp_path):
    table = pd.DataFrame({"customer_id": list("abc"), "obs": [1.5, 2, 3], "action": [0, 1, 0]})
    read(table, tmp_path / "a.h5", write_schema=tmp_path / "a.yaml", episode_length=1)
    written = read_settings(tmp_path / "a.yaml")
    assert (written["unflagged"], written["unread"]) == ("terminated", ["customer_id"])
    read(table.assign(note=1), tmp_path / "b.h5", schema=tmp_path / "a.h5", write_schema=tmp_path / "b.yaml")
    assert read_settings(tmp_path / "b.yaml")["unread"] == ["customer_id", "note"]
