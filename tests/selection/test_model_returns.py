"""Choosing without a simulator, from a file with rewards."""

import json

import numpy as np
import pytest

import peerpl
from builders import QUIET, imported, scripted_demos, store_of
from peerpl.offline.dynamics import Dynamics
from peerpl.offline.pairs import TrainingData
from peerpl.runtime.compute import torch_threads
from peerpl.selection.model_returns import worst_rate

SMALL = peerpl.CompareConfig(steps=120, lr=0.02, hidden=(), seeds=2, selection_seeds=2, offline=True)


def test_models_find_the_good_policy_among_mostly_bad_episodes(tmp_path, done):
    steps = iter(range(1200))
    demos = scripted_demos(
        tmp_path / "d", "Match-v0", lambda seen: seen - 6 if next(steps) < 360 else (seen - 4) % 3 - 1, 60
    )
    metrics = peerpl.compare(
        demos, tmp_path, SMALL.replace(methods=["advantage"], betas=[3], seeds=5), runtime=QUIET
    )
    assert metrics["selection"] == "model"
    assert metrics["shortlist"] == ["BC by advantage beta=3", "BC"]
    assert [metrics[one]["mean"] for one in ("selected", "greedy_bc")] == pytest.approx([20, 0], abs=1)
    low, high = metrics["against_log"]["ci95"]
    assert 0 < low < 20 - metrics["demonstrations"]["mean_return"] < high
    assert (metrics["advice"], metrics["selected"]["against_greedy_bc"]["ci95"]) == ("trial", None)
    assert metrics["best"]["return"] is None
    assert peerpl.load_policy(tmp_path / "best.safetensors").predict([5, 6, 7])[0].tolist() == [-1, 0, 1]


def test_a_model_predicts_where_there_is_data_and_is_lost_where_there_is_none(tmp_path):
    """A point is pushed the way that it already lies, and costs its distance from 0. Past 1, it ends.

    The second number of an observation is a clock.
    """
    rng, episodes = np.random.default_rng(0), []
    for start in rng.uniform(-0.5, 0.5, 100):
        pushes = np.sign(start) * rng.uniform(0.1, 0.2, 12)
        places = start + np.cumsum([0, *pushes])
        steps = int(np.argmax(abs(places) > 1))
        ends = np.arange(steps) == steps - 1
        columns = (
            np.c_[places[: steps + 1], np.arange(steps + 1)],
            pushes[:steps, None],
            -abs(places[:steps]),
            ends,
        )
        episodes.append(
            dict(zip(("observations", "actions", "rewards", "terminations"), columns, strict=True))
        )
    imported(episodes, tmp_path)
    with peerpl.open_demos(tmp_path / "imported.h5") as reader, torch_threads(1):
        store = store_of(reader)
        data = TrainingData(store, np.arange(reader.steps), None, QUIET, clone_steps=250)
        (models := Dynamics(data)).restore(Dynamics(data).learn())
        seen, pushes = np.array([[0.3, 1], [0.97, 4], [0.9, 4]]), np.array([[0.15], [0.18], [-0.2]])
        found = models.step(seen, pushes, np.arange(3), np.full((3, 2), 0.5))
    assert found.lost.tolist() == [False, False, True]
    assert (*found.observations[0], found.rewards[0]) == pytest.approx((0.45, 2, -0.3), abs=0.03)
    assert found.endings[:2] == pytest.approx([0, 1], abs=0.1)
    assert worst_rate(store) == pytest.approx(min(one["rewards"].mean() for one in episodes))


def test_rewards_that_are_noise_put_no_rival_ahead(tmp_path, done):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(40, 10, 3)), rng.integers(2, size=(40, 10)), rng.normal(size=(40, 10))
    imported(
        [{"observations": o, "actions": a, "rewards": r} for o, a, r in zip(*columns, strict=True)], tmp_path
    )
    config = SMALL.replace(methods=["top", "demonstrator"], steps=60)
    metrics = peerpl.compare(tmp_path / "imported.h5", tmp_path, config, runtime=QUIET)
    assert metrics["selected"]["name"] == "BC"
    assert metrics["weights"]["top"]["gain"] == pytest.approx(0, abs=0.05)
    assert metrics["left_out"] == ["BC weighted by demonstrator was not tried: its weights are all equal."]


def test_the_runs_that_may_be_handed_over_play_the_same_starts(tmp_path, done):
    """All actions are one, so all runs are one policy. The reward is the observation, which never changes."""
    starts = np.random.default_rng(0).normal(size=60)
    episodes = [
        {"observations": np.full((5, 1), one), "actions": np.zeros(5, int), "rewards": np.full(5, one)}
        for one in starts
    ]
    imported(episodes, tmp_path)
    peerpl.compare(
        tmp_path / "imported.h5",
        tmp_path,
        SMALL.replace(methods=[], steps=60, selection_seeds=1),
        runtime=QUIET,
    )
    first, second = (
        json.loads((tmp_path / f"trials/bc_seed={seed}/trial.json").read_text())["picks"]["model"]["greedy"]
        for seed in (0, 1)
    )
    assert first["selection"] == pytest.approx(second["selection"])
    assert first["reported"] != pytest.approx(second["reported"])
