"""Raw records as stored rows."""

import collections
import dataclasses
import sqlite3

import numpy as np
import pandas as pd
import pyarrow
import pytest

from peerpl import PeerPLError
from peerpl.envs.field_types import Action, Field
from peerpl.envs.names import Names
from peerpl.envs.spaces import BoxSpace, DictSpace, DiscreteSpace, Part
from peerpl_serve import observations
from peerpl_serve.records import with_plain_records
from tables import table_env

FIELDS = [
    Field(name="city", type="category", values=("Köln", "NA", "oslo")),
    Field(name="shop", type="category", values=("30", "7", "009")),
    Field(name="member", type="flag", missing=True),
    Field(name="x"),
]
ACTIONS = [Action(name="a", choices=("no", "yes"))]
ENV, RECORD = table_env(FIELDS, ACTIONS), {"city": "oslo", "shop": 7, "member": True, "x": 1.5}


def as_batch(given, env):
    return observations.as_batch(with_plain_records(given, env.served()), env.served())


@pytest.mark.parametrize(
    ("name", "given", "stored"),
    [
        ("city", [" Ko\u0308ln ", "NA", "Oslo", 2], [0, 1, 3, 3]),
        ("shop", [7, 7.0, "7", "7.0", np.float32(30), "009", 9, 1], [1, 1, 1, 1, 0, 2, 2, 3]),
        ("shop", [None, np.nan, pd.NA, "", " ", "NA"], [np.nan] * 6),
        ("member", [True, np.False_, "TRUE", "no", " yes", "0", 1.0], [1, 0, 1, 0, 1, 0, 1]),
        ("member", [None, np.nan, pd.NA, ""], [np.nan] * 4),
        ("x", ["1e3", " -2 ", 3], [1000, -2, 3]),
    ],
)
def test_each_spelling_of_a_value(name, given, stored):
    rows, _ = as_batch([RECORD | {name: one} for one in given], ENV)
    np.testing.assert_array_equal(rows[:, list(RECORD).index(name)], stored)


def test_each_form_of_a_record():
    table = pd.DataFrame([RECORD, {"city": "rome", "x": 2, "id": "c1"}])
    expected, ordered = [[2, 1, 1, 1.5], [3, np.nan, np.nan, 2]], table[list(RECORD)]
    batches = [table, table.convert_dtypes(), table.astype({"city": "category"}), table.to_dict("list")]
    for batch in (*batches, table.to_dict("records"), ordered.to_numpy(), ordered.to_numpy().tolist()):
        np.testing.assert_array_equal(as_batch(batch, ENV)[0], expected)
    for one in (RECORD, table.iloc[0], list(RECORD.values()), np.float32(expected[0])):
        rows, is_single = as_batch(one, ENV)
        assert (rows.tolist(), is_single) == (expected[:1], True)


def test_whatever_names_its_values_is_read_by_those_names():
    backwards = dict(reversed(RECORD.items()))
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    table = pd.DataFrame([backwards])
    for given in (
        collections.namedtuple("Row", backwards)(**backwards),
        dataclasses.make_dataclass("Row", backwards)(**backwards),
        database.execute("select 1.5 as x, 1 as member, 7 as shop, 'oslo' as city").fetchall(),
        table.itertuples(),
        pd.Series([backwards]),
        table.to_records(),
        table.to_records()[0],
        pyarrow.Table.from_pylist([backwards]),
    ):
        assert as_batch(given, ENV)[0].tolist() == [[2, 1, 1, 1.5]]
    database.close()


@pytest.mark.parametrize(
    ("space", "good", "bad"),
    [
        (DiscreteSpace(n=4), 2.0, 2.5),
        (BoxSpace(shape=(2,), dtype="uint8"), [0.0, 255], [0, 256]),
        (BoxSpace(shape=(1,), dtype="float16"), [0.5], [1e5]),
        (DictSpace(parts=[Part(key="stock", shape=(), dtype="int64")]), {"stock": 3.0}, {"stock": 0.5}),
    ],
)
def test_a_number_takes_the_type_of_training_unless_that_would_change_it(space, good, bad):
    env = table_env([], ACTIONS[:1], observation_space=space)
    assert as_batch(good, env)[0].dtype == space.dtype
    with pytest.raises(PeerPLError, match="was trained on"):
        as_batch(bad, env)


def test_a_frame_of_another_size_is_resized_only_if_it_shows_the_same():
    space = DictSpace(parts=[Part(key="top", shape=(36, 48, 3), dtype="uint8", resized_from=(72, 96, 3))])
    env = table_env([], ACTIONS, observation_space=space)
    for shape in ((36, 48, 3), (72, 96, 3), (54, 72, 3), (2, 144, 192, 3)):
        assert (as_batch({"top": np.full(shape, 7)}, env)[0] == 7).all()
    for shape in ((96, 72, 3), (72, 128, 3), (3, 72, 96), (72, 96, 4), (18, 24, 3)):
        with pytest.raises(PeerPLError, match=r"its camera recorded \(72, 96, 3\)"):
            as_batch({"top": np.full(shape, 7)}, env)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"x": ""}, "'x' holds NaN or nothing, and may not be missing"),
        ({"x": "yes"}, "'x' should be a number"),
        ({"x": "inf"}, "infinite values in 'x'"),
        ({"x": [1, 2]}, r"'x' has the shape \(2,\), and its 'city' \(\)"),
        ({"member": 2}, "'member' is a flag"),
        ({"city": ["oslo", ["rome"]]}, "'city' should be one value"),
    ],
)
def test_a_faulty_value_is_named(changes, cause):
    with pytest.raises(PeerPLError, match=cause):
        as_batch(RECORD | changes, ENV)


def test_an_array_that_may_hold_codes_or_positions_is_refused():
    env = table_env(FIELDS[1::2], ACTIONS)
    assert as_batch(np.array([[7, 0], [55, 0]]), env)[0][:, 0].tolist() == [1, 3]
    assert as_batch([1, 0], env)[0].tolist() == [[3, 0]]
    with pytest.raises(PeerPLError, match="codes of 'shop' that are not listed, or their positions"):
        as_batch(np.array([1, 0]), env)


@pytest.mark.parametrize(
    ("given", "count"),
    [
        ({}, None),
        (RECORD, None),
        ([0], None),
        (pd.Series(RECORD), None),
        ([{}, {}], 2),
        ({"id": [1, 2, 3]}, 3),
        (pd.DataFrame([RECORD] * 2), 2),
    ],
)
def test_with_no_observation_any_record_will_do(given, count):
    rows, is_single = as_batch(given, table_env([Field(name="")], ACTIONS))
    assert (rows.tolist(), is_single) == ([[0]] * (count or 1), count is None)


def test_a_task_beside_a_camera():
    parts = [("top", (36, 36, 3), "uint8"), ("state", (2,), "float32"), ("task", (1,), "float32")]
    space = DictSpace(parts=[Part(key=key, shape=shape, dtype=dtype) for key, shape, dtype in parts])
    fields = [Field(name="a"), Field(name="b"), Field(name="task", type="category", values=("lift", "push"))]
    env = table_env(fields, ACTIONS, observation_space=space, task="task", names=Names())
    seen = {"top": np.zeros((2, 36, 36, 3), np.uint8), "state": [[1, 2], [3, 4]]}
    for task, stored in (("push", [1, 1]), (["push", "fold"], [1, 2]), ([["lift"], ["push"]], [0, 1])):
        assert env.state(as_batch(seen | {"task": task}, env)[0])[:, 2].tolist() == stored
