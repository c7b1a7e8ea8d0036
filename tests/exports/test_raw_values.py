"""Exports of categories, missing values and mixed actions."""

import numpy as np
import onnxruntime
import pytest

import peerpl
from peerpl import PeerPLError
from peerpl.envs.field_types import Action, Field
from tables import cloned, table_env, write_table

FIELDS = [
    Field(name="shop", type="category", values=("7", "Köln")),
    Field(name="age", missing=True),
    Field(name="x"),
]
ACTIONS = [Action(name="price", levels=(0.1, 1.5, 4)), Action(name="power", low=0, high=9)]


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.integers(2, size=200), rng.normal(size=(200, 2))]
    rows[::4, 1], rows[1, 1] = np.nan, -999
    actions = np.c_[np.where(rows[:, 0], 0.1, 4), 3 * np.isnan(rows[:, 1])]
    path = write_table(tmp_path_factory.mktemp("fields") / "d.h5", table_env(FIELDS, ACTIONS), rows, actions)
    cloned(path, steps=30)
    return path


def test_an_onnx_model_takes_raw_values(demos, tmp_path):
    policy = demos.with_suffix(".safetensors")
    session = onnxruntime.InferenceSession(peerpl.export(policy, tmp_path / "p.onnx", to="onnx"))
    table = {
        "shop": np.array(["7", "7.0", "Köln", "Oslo", ""], object),
        "age": np.float32([0, np.nan, 1, np.nan, -999]),
        "x": np.zeros(5, np.float32),
    }
    feed = {f"observation/{name}": column for name, column in table.items()}
    (found,) = session.run(["action"], feed)
    assert found[:3, 0].tolist() == [4, 4, 0.1]
    np.testing.assert_allclose(found, peerpl.load_policy(policy).predict(table)[0], atol=1e-5)
    with pytest.raises(Exception, match="x may not be missing"):
        session.run(["action"], feed | {"observation/x": table["age"]})


def test_other_libraries_are_not_given_positions_as_numbers(demos, tmp_path):
    with pytest.raises(PeerPLError, match="'shop' is a category, which Minari would misread"):
        peerpl.export(demos, tmp_path / "d-v0", to="minari")
    with pytest.raises(PeerPLError, match="'shop' is a category, which imitation would misread"):
        peerpl.to_trajectories(demos)
    with pytest.raises(PeerPLError, match="export this policy to ONNX"):
        peerpl.export(demos.with_suffix(".safetensors"), tmp_path / "p.zip", to="sb3")
