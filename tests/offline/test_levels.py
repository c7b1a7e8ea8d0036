"""Choices among listed levels, and actions that mix choices and numbers."""

import numpy as np
import pytest

import peerpl
from peerpl import PeerPLError
from peerpl.envs.field_types import Action, Field, action_space_of
from peerpl.envs.spaces import fits
from tables import cloned, table_env, write_table

X = [Field(name="x")]
MODE, POWER = Action(name="mode", choices=("off", "heat", "cool")), Action(name="power", low=-9, high=9)


@pytest.mark.parametrize(
    ("actions", "text", "dtype"),
    [
        ([Action(name="a", levels=(3, 4, 5))], "Discrete(3, start=3)", "int64"),
        ([Action(name="a", levels=(199, 499, 999))], "Discrete(3, levels=[199, 499, 999])", "int64"),
        (
            [MODE, Action(name="a", levels=(0.5, 4))],
            "MultiDiscrete([3, 2], levels=[[0, 1, 2], [0.5, 4]])",
            "float64",
        ),
        ([MODE, POWER], "Mixed([0, 1, 2], number)", "float32"),
        ([Action(name="a", levels=(0.1, 4)), POWER], "Mixed([0.1, 4], number)", "float64"),
        ([POWER], "Box((1,), float32)", "float32"),
    ],
)
def test_a_space_holds_each_level_exactly(actions, text, dtype):
    space = action_space_of(actions, (len(actions),), "float32")
    assert (str(space), space.dtype) == (text, dtype)


def test_only_listed_choices_and_finite_numbers_fit():
    actions = np.array([[1, 20], [1.38, 0], [3, np.nan]])
    found = fits(actions, action_space_of([MODE, POWER], (2,), "float32"))
    assert found.tolist() == [[True, True], [False, True], [False, False]]


@pytest.mark.parametrize("levels", [(199, 499, 99_999), (0.1, 1.5, 4)])
def test_levels_are_a_discrete_choice(tmp_path, levels):
    x = np.random.default_rng(0).integers(3, size=(300, 1))
    env = table_env(X, [Action(name="price", levels=levels)])
    demos = write_table(tmp_path / "d.h5", env, x, np.take(levels, x))
    assert peerpl.inspect(demos)["action_counts"] == np.bincount(x[:, 0]).tolist()
    with peerpl.open_demos(demos) as episodes:
        assert set(episodes[0].actions.tolist()) == set(levels)
    policy = cloned(demos, xi=0.2, steps=100)
    assert policy.predict([[0], [1], [2]])[0].tolist() == list(levels)
    assert policy.probabilities([0]).shape == (3,)
    assert policy.predict([2], action_masks=[1, 1, 0])[0] == levels[1]
    with pytest.raises(PeerPLError, match="chooses among levels"):
        peerpl.export(demos.with_suffix(".safetensors"), tmp_path / "p.zip", to="sb3")


def _mixed(path):
    """Two modes are about as likely everywhere, and each has a power of its own."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1000)
    mode = np.where(rng.random(1000) < np.where(x > 0, 0.7, 0.3), 2, 0)
    return write_table(
        path, table_env(X, [MODE, POWER]), x[:, None], np.c_[mode, np.where(mode, 5 + x, -5 * x)]
    )


@pytest.mark.parametrize("xi", [0, 0.3])
def test_a_mixed_actions_number_suits_its_choice(tmp_path, xi):
    x = np.linspace(-0.9, 0.9, 41)
    mode, power = cloned(_mixed(tmp_path / "d.h5"), xi=xi).predict(x[:, None])[0].T
    assert set(mode) == {0, 2}
    assert np.abs(power - np.where(mode, 5 + x, -5 * x)).max() < 0.15


@pytest.mark.parametrize("head", ["bins", "flow"])
def test_every_head_gives_a_listed_choice(tmp_path, head):
    policy = cloned(_mixed(tmp_path / "d.h5"), head=head, steps=3, hidden=(8,))
    assert set(policy.predict(np.zeros((50, 1)), deterministic=False)[0][:, 0]) <= {0, 1, 2}
