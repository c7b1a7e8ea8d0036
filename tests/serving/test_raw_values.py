"""Exports of categories, missing values and mixed actions, alone and through `peerpl_serve`."""

import subprocess
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest

import peerpl
import peerpl_serve
from peerpl import PeerPLError
from peerpl.envs.field_types import Action, Field
from peerpl_serve import UnfamiliarInputWarning
from peerpl_serve.familiar import Familiar
from served import assert_served_alike
from tables import cloned, table_env, write_table

FIELDS = [
    Field(name="shop", type="category", values=("7", "Köln")),
    Field(name="age", missing=True),
    Field(name="x"),
]
ACTIONS = [Action(name="price", levels=(0.1, 1.5, 4)), Action(name="power", low=0, high=9)]
RECORD = {"shop": "Köln", "age": 0, "x": 0.5}


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.integers(2, size=200), rng.normal(size=(200, 2))]
    rows[::4, 1], rows[1, 1] = np.nan, -999
    actions = np.c_[np.where(rows[:, 0], 0.1, 4), 3 * np.isnan(rows[:, 1])]
    path = write_table(tmp_path_factory.mktemp("fields") / "d.h5", table_env(FIELDS, ACTIONS), rows, actions)
    cloned(path, steps=30)
    return path


@pytest.fixture(scope="module")
def model(demos):
    return peerpl.export(demos.with_suffix(".safetensors"), demos.with_suffix(".onnx"), to="onnx")


@pytest.fixture(params=["checkpoint", "export"])
def policy(request, model):
    if request.param == "export":
        return peerpl_serve.load(model, threads=1)
    return peerpl.load_policy(model.with_suffix(".safetensors"))


def test_an_onnx_model_takes_raw_values(demos, model):
    policy = demos.with_suffix(".safetensors")
    session = onnxruntime.InferenceSession(model)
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


def test_records_are_served_as_the_checkpoint_reads_them(model):
    records = [RECORD, [7, None, 1], {"shop": " Oslo", "age": "NA", "x": "-2"}, RECORD | {"shop": None}]
    assert_served_alike(model.with_suffix(".safetensors"), model, records)
    assert_served_alike(model.with_suffix(".safetensors"), model, [[RECORD] * 3])


def test_an_action_by_name_and_an_empty_batch(policy):
    assert policy.named(policy.predict(RECORD)[0]) == {"price": 0.1, "power": pytest.approx(0, abs=0.5)}
    assert policy.predict([])[0].shape == (0, 2)
    with pytest.raises(PeerPLError, match="the action alone"):
        policy.named(policy.predict(RECORD))


def test_what_training_never_saw_is_told(policy):
    low, high = np.float32(policy.ranges["x"])
    records = [
        RECORD | {"x": float(high + (high - low) / 25), "age": None},
        RECORD | {"x": 40, "shop": 8},
        RECORD | {"shop": ""},
    ]
    assert policy.unfamiliar(records) == [
        {},
        {"shop": "a value that training never saw", "x": f"40, where training saw {low:.4g} to {high:.4g}"},
        {"shop": "missing, which it never was in training"},
    ]
    with warnings.catch_warnings(record=True, action="always") as told:
        for record in (*records, *records, RECORD | {"age": 99}):
            policy.predict(record)
    assert [(one.category, one.filename) for one in told] == [(UnfamiliarInputWarning, __file__)] * 2
    assert ("'x' is 40," in str(told[0].message), "'age' is 99," in str(told[1].message)) == (True, True)


@pytest.mark.parametrize(
    ("ends", "value", "reason"),
    [
        ((0.0123456789, 1.001), 1.004, None),
        ((0.0123456789, 1.001), 1.0612345678, "1.061, where training saw 0.01235 to 1.001"),
        ((0, 1), -0.06, "-0.06, where training saw 0 to 1"),
        ((1000.01, 1000.02), 1000.03, "1000.03, where training saw 1000.01 to 1000.02"),
        ((5, 5), 123456.7, "123457, where training saw 5 to 5"),
    ],
)
def test_a_number_may_pass_its_range_by_a_little_and_is_spelt_briefly(ends, value, reason):
    spec = SimpleNamespace(fields=(), categories=[], state=lambda batch: batch)
    assert Familiar(spec, {"x": ends}).findings(np.array([[value]]))[0].get("x") == reason


def test_a_warning_that_is_made_an_error_refuses_every_time(policy):
    with warnings.catch_warnings(action="error", category=UnfamiliarInputWarning):
        for _ in range(2):
            with pytest.raises(UnfamiliarInputWarning):
                policy.predict(RECORD | {"x": 40})


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda whole: b"", "not a whole ONNX model"),
        (lambda whole: whole[:-9], "cannot load"),
        (lambda whole: whole.replace(b"peerpl_format", b"peerpl_absent"), "write it again"),
        (lambda whole: whole.replace(b"peerpl_format\x12\x011", b"peerpl_format\x12\x019"), "a later PeerPL"),
    ],
)
def test_a_file_that_cannot_be_served_is_refused(model, tmp_path, edit, cause):
    (tmp_path / "p.onnx").write_bytes(edit(model.read_bytes()))
    with pytest.raises(PeerPLError, match=cause):
        peerpl_serve.load(tmp_path / "p.onnx")


def test_a_model_that_has_lost_a_control_is_refused(model, tmp_path):
    edited = onnx.load(model)
    onnx.helper.set_model_props(
        edited, {one.key: one.value for one in edited.metadata_props} | {"peerpl_controls": "peerpl/legal"}
    )
    onnx.save(edited, tmp_path / "p.onnx")
    with pytest.raises(PeerPLError, match="a tool took the constant peerpl/legal"):
        peerpl_serve.load(tmp_path / "p.onnx")


def test_serving_imports_only_what_it_declares_and_prints_nothing(model):
    code = f"""
import sys, numpy.random, onnxruntime, PIL.Image
before = set(sys.modules)
import peerpl_serve
peerpl_serve.load(sys.argv[1]).predict({RECORD})
print(*{{name for name in set(sys.modules) - before if "." not in name}} - sys.stdlib_module_names)
"""
    done = subprocess.run([sys.executable, "-c", code, model], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("peerpl_serve\n", "")


def test_other_libraries_are_not_given_positions_as_numbers(demos, tmp_path):
    with pytest.raises(PeerPLError, match="'shop' is a category, which Minari would misread"):
        peerpl.export(demos, tmp_path / "d-v0", to="minari")
    with pytest.raises(PeerPLError, match="'shop' is a category, which imitation would misread"):
        peerpl.to_trajectories(demos)
    with pytest.raises(PeerPLError, match="export this policy to ONNX"):
        peerpl.export(demos.with_suffix(".safetensors"), tmp_path / "p.zip", to="sb3")
