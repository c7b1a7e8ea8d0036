"""Categories and missing values in the learners."""

import numpy as np
import pytest
import torch

import peerpl
from builders import QUIET, stopping_at
from peerpl import BCConfig, PeerPLError
from peerpl.demos.moments import Moments
from peerpl.demos.sampler import Draws
from peerpl.demos.store import open_store
from peerpl.envs.field_types import Action, Field
from peerpl.offline.dynamics import Dynamics
from peerpl.offline.learning import learn
from peerpl.offline.members import Member
from peerpl.offline.pairs import TrainingData
from peerpl.offline.ranking.judges import Judges
from tables import cloned, table_env, write_table

# The last two codes are never in a file, and the one before them only once.
SHOP = Field(name="shop", type="category", values=tuple(map(str, range(100, 113))))
AGE = Field(name="age", missing=True)
OFFER = Action(name="offer", choices=("a", "b", "c"))


def shops(path, actions=(OFFER,)):
    """Odd shops get b and others a, unless the age is missing."""
    rng = np.random.default_rng(0)
    shop, age = rng.choice(10, 800, p=[0.16, 0.04] * 5), rng.normal(40, 10, 800)
    shop[0], age[rng.random(800) < 0.15] = 10, np.nan
    chosen = np.where(np.isnan(age), 2, shop % 2)
    chosen[0] = 1
    return write_table(path, table_env([SHOP, AGE], actions), np.c_[shop, age], chosen, shop % 2)


def test_each_code_and_a_missing_number_have_their_own_effect(tmp_path):
    policy = cloned(shops(tmp_path / "d.h5"), steps=200)
    assert policy.predict({"shop": range(100, 110), "age": [40] * 10})[0].tolist() == [0, 1] * 5
    assert policy.predict({"shop": 101, "age": None})[0] == 2
    rare, listed, unlisted, missing = policy.probabilities([[shop, 40] for shop in (110, 111, 999, None)])
    assert rare.tolist() == listed.tolist() == unlisted.tolist() != missing.tolist()
    assert unlisted.argmax() == missing.argmax() == 0  # the commonest, as training taught both
    with peerpl.open_demos(tmp_path / "d.h5") as demos:
        assert policy.predict(demos[1].observations[:9])[0].tolist() == demos[1].actions[:9].tolist()


def test_members_learn_nothing_from_each_others_steps(tmp_path):
    with open_store(shops(tmp_path / "d.h5"), QUIET) as store:
        config, steps = BCConfig(xi=0, steps=10).for_data(store.env, 800), np.arange(800)
        is_low = store.states(steps)[:, 0] < 5
        members = [Member(config, Draws(steps[own], 0), steps[:0]) for own in (is_low, ~is_low)]
        runs = [*learn(store, members, QUIET, None), *learn(store, members[1:], QUIET, None)]
    low, high, alone = (run[-1].network.encoder.fields.vectors[1:11] for run in runs)
    assert low.any(dim=1).tolist() == [True] * 5 + [False] * 5 == (~high.any(dim=1)).tolist()
    torch.testing.assert_close(high, alone)


def test_a_resumed_run_hides_the_same_values(tmp_path):
    demos, config, runtime = shops(tmp_path / "d.h5"), BCConfig(xi=0, steps=6), QUIET.replace(save_every=0)
    with stopping_at(3), pytest.raises(KeyboardInterrupt):
        peerpl.train_bc(demos, tmp_path / "a", config, runtime=runtime)
    resumed, whole = (peerpl.train_bc(demos, tmp_path / name, config, runtime=runtime) for name in "ab")
    assert resumed.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize(
    "settings",
    [
        {"history": 2, "chunk": 2, "weights": ("advantage", "peer"), "xi": 0.2},
        {"head": "flow", "hidden": (8,), "history": 2, "standardise": False},
    ],
)
def test_weighers_and_heads_take_them(tmp_path, settings):
    demos = shops(tmp_path / "d.h5", [Action(name="price", low=0, high=2)])
    policy = cloned(demos, steps=4, **settings)
    assert 0 <= policy.predict({"shop": "new", "age": ""}, episode_start=True)[0] <= 2


def test_a_model_moves_among_a_categorys_values(tmp_path):
    """The day goes round three of its values, and the number is missing on one of them."""
    fields = [Field(name="day", type="category", values=tuple("abcdef")), AGE]
    day = np.resize([0, 5, 2], 300)
    rows = np.c_[day, np.where(day == 2, np.nan, 20 + day)]
    demos = write_table(tmp_path / "d.h5", table_env(fields, [OFFER]), rows, day * 0, day)
    with open_store(demos, QUIET) as store:
        model = Dynamics(TrainingData(store, np.arange(300), None, QUIET, 100))
        model.restore(model.learn())
        found = model.step(
            store.observations(np.arange(3)), day[:3] * 0, np.arange(3), np.full((3, model.draws), 0.5)
        )
    np.testing.assert_array_equal(found.observations, rows[1:4])


def test_scales_pass_over_missing_values_and_categories():
    moments = Moments(4, 3)
    moments.add(np.array([[np.nan, 0, np.nan], [np.nan, 1, np.nan]]))
    moments.add(np.array([[1, 0, np.nan], [5, 90_000, np.nan]]))
    mean, std, fences = moments.scale([1])
    assert (mean.tolist(), std.tolist(), fences) == ([3, 0, 0], [2, 1, 0], None)
    assert moments.range.tolist() == [[1, 0, 0], [5, 90_000, 0]]


def test_a_file_that_lists_other_values_is_refused(tmp_path):
    cloned(shops(tmp_path / "d.h5"), steps=1)
    other = table_env([SHOP.model_copy(update={"values": SHOP.values[::-1]}), AGE], [OFFER])
    demos = write_table(tmp_path / "other.h5", other, [[0, 1]] * 4, [0] * 4)
    with pytest.raises(PeerPLError, match="lists other values of 'shop'"):
        peerpl.evaluate_on_demos(tmp_path / "d.safetensors", demos, runtime=QUIET)


def test_a_judge_learns_each_of_many_codes(tmp_path):
    field = Field(name="shop", type="category", values=tuple(map(str, range(150))))
    rng = np.random.default_rng(0)
    shop, rule = rng.integers(150, size=1500), rng.integers(3, size=150)
    demos = write_table(tmp_path / "d.h5", table_env([field], [OFFER]), shop[:, None], rule[shop])
    with open_store(demos, QUIET) as store:
        judges = Judges(store, np.arange(30), np.arange(1500), quiet=True)
        (misses,) = judges.errors([judges.rows < 25], [False]).misses
    assert misses[judges.rows >= 25].mean() < 0.03


def test_a_policy_takes_a_file_with_fewer_gaps_than_its_own_and_not_more(tmp_path):
    gaps = write_table(tmp_path / "gaps.h5", table_env([AGE], [OFFER]), [[np.nan], [1]], [0, 1])
    whole = write_table(tmp_path / "whole.h5", table_env([AGE], [OFFER], fields=()), [[0], [1]], [0, 1])
    cloned(gaps, steps=1), cloned(whole, steps=1)
    config, out = BCConfig(steps=1), tmp_path / "tuned"
    peerpl.train_bc(whole, out, config, init=gaps.with_suffix(".safetensors"), runtime=QUIET)
    assert peerpl.load_policy(out).probabilities({"age": None}).sum() == pytest.approx(1)
    with pytest.raises(PeerPLError, match="'age' may be missing in the data"):
        peerpl.evaluate_on_demos(whole.with_suffix(".safetensors"), gaps, runtime=QUIET)
