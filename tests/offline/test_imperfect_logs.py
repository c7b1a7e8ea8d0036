"""Clones of logs with glitches, and the xi that their labels call for."""

import numpy as np
import pytest
from stable_baselines3 import PPO

import peerpl
from builders import QUIET, store_of, write_demos
from peerpl.auditing.cross_validation import xi_without_rollouts
from peerpl.demos.action_scales import bins_for
from peerpl.demos.episode import Episode
from peerpl.demos.reader import DemosReader
from peerpl.envs.spaces import BoxSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec

SEEN = np.random.default_rng(0).normal(size=(1000, 2))
RIGHT = (SEEN.sum(axis=1) > 0).astype(int)
TWO = DiscreteSpace(n=2)
QUICK = peerpl.BCConfig(xi=0, steps=100)


def written(folder, seen, actions, space=TWO, inferred=False):
    observation_space = BoxSpace(shape=(2,), dtype=seen.dtype.name)
    env = EnvSpec(id=None, observation_space=observation_space, action_space=space, inferred=inferred)
    return write_demos(folder / "d", env, [Episode(stored=seen, actions=actions)])


@pytest.mark.parametrize(("dtype", "offset"), [("float64", 1.7e9), ("int64", 1.7e9), ("float32", 0)])
def test_offsets_and_wild_values_do_not_spoil_a_clone(tmp_path, dtype, offset):
    clean = (10 * SEEN + [offset, 0]).astype(dtype)
    seen = clean.copy()
    seen[0, 0], seen[::30, 1] = 1e18, -9999
    policy = peerpl.train_bc(written(tmp_path, seen, RIGHT), tmp_path / "p", QUICK, runtime=QUIET)
    assert (peerpl.load_policy(policy).probabilities(clean).argmax(axis=1) == RIGHT).mean() > 0.96


def test_a_sentinel_is_clipped_wherever_the_policy_acts(tmp_path):
    seen, actions = np.float32(SEEN * [1, 0.1]), np.float32(SEEN[:, :1])
    seen[::10, 1] = -999
    demos = written(tmp_path, seen, actions, BoxSpace(shape=(1,), dtype="float32", low=-9, high=9))
    policy = peerpl.train_bc(demos, tmp_path / "p", QUICK.replace(steps=400), runtime=QUIET)
    ours = peerpl.load_policy(policy).predict(seen)[0]
    assert np.abs(ours - actions)[::10].mean() < 0.05
    zipped = peerpl.export(policy, tmp_path / "p.zip", to="sb3")
    np.testing.assert_allclose(PPO.load(zipped, device="cpu").predict(seen)[0], ours, atol=1e-4)


@pytest.mark.parametrize(("bound", "inferred", "end"), [(500, True, 1), (2, False, 1), (500, False, 500)])
def test_a_wild_action_stretches_the_bins_only_within_declared_bounds(tmp_path, bound, inferred, end):
    actions = SEEN[:, :1].clip(-1, 1)
    actions[7] = 500
    space = BoxSpace(shape=(1,), dtype="float64", low=-bound, high=bound)
    with DemosReader(written(tmp_path, SEEN, actions, space, inferred)) as reader:
        bins = bins_for(store_of(reader), 21)
    assert (bins.low, bins.high) == ((-1,), (end,))


@pytest.mark.parametrize(("rate", "biased"), [(0, False), (0.55, True)])
def test_only_biased_labels_call_for_the_peer_term(tmp_path, rate, biased):
    labels = RIGHT | (np.random.default_rng(1).random(1000) < rate)
    with DemosReader(written(tmp_path, SEEN, labels)) as reader:
        xi = xi_without_rollouts(store_of(reader), QUICK, QUIET)
    assert (xi > 0) == biased
