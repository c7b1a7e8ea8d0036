"""The actor-critic in a simulator."""

import numpy as np
import pytest

import peerpl
from builders import QUIET, reach, scripted_demos
from peerpl import BCConfig, RLConfig
from peerpl.offline.snapshot import Snapshot
from peerpl.online.rl.memory import Memory, Rows

SMALL = RLConfig(steps=400, hidden=(32,), lr=0.01, batch_size=64)


@pytest.fixture(scope="module")
def aimless(tmp_path_factory):
    """A log of random actions, and its clone, which has bins and history."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("aimless")
    demos = scripted_demos(folder / "d", "Reach-v0", lambda _: np.float32(rng.uniform([-1, 0], [1, 4])), 40)
    config = BCConfig(xi=0, head="bins", history=2, steps=5)
    return {"demos": demos, "init": peerpl.train_bc(demos, folder / "p", config, runtime=QUIET)}


def test_a_batch_is_half_of_the_log_and_its_returns_stop_at_an_end():
    def rows(places, is_last):
        seen, none = np.float32(places)[:, None], np.ones((len(places), 0), bool)
        return Rows(
            seen, seen + 1, seen, seen, seen[:, 0], none, none, np.ones(len(places)), is_last, is_last
        )

    memory = Memory(rows([0, 1, 2, 3], np.arange(4) == 3), 5)
    for number in range(2):
        memory.put(number, Rows(*(one[0] for one in rows([10 + number], np.zeros(1, bool)))))
    batch = memory.batch(200, 2, 0.5, np.random.default_rng(0))
    assert (batch["observations"] < 10).mean() == 0.5
    columns = (
        batch[name].ravel().round(3).tolist() for name in ("observations", "after", "returns", "discounts")
    )
    expected = [[0, 3, 1.485, 0.97], [1, 4, 1.485, 0], [2, 4, 0.995, 0], [3, 4, 0.5, 0]]
    expected += [[10, 12, 0.995, 0.98], [11, 12, 0.5, 0.99]]
    assert np.array(sorted(set(zip(*columns, strict=True)))) == pytest.approx(np.array(expected), abs=1e-5)


def test_any_policy_on_vectors_gains_and_the_gain_is_reported(aimless, tmp_path, cli):
    flags = "--steps 400 --hidden 32 --lr 0.01 --batch-size 64"
    said = cli(f"train-rl {flags} --out", tmp_path, "--init", aimless["init"], "--demos", aimless["demos"])
    assert "seed 0 gains +" in said.out
    metrics = peerpl.train_rl(tmp_path, SMALL, **aimless, runtime=QUIET)
    assert metrics["algo"] == "actor-critic"
    assert metrics["gain_low"]["mean"] > 0
    assert metrics["end"]["mean"] > -9
    scores = peerpl.evaluate(
        tmp_path / "seed-0.safetensors", peerpl.EvaluateConfig(episodes=20), runtime=QUIET
    )
    assert scores.greedy.mean == pytest.approx(metrics["end"]["mean"])


def test_a_run_that_gets_no_better_hands_back_its_start(tmp_path):
    demos = scripted_demos(tmp_path / "d", "Reach-v0", reach, 20)
    init = peerpl.train_bc(demos, tmp_path / "p", BCConfig(xi=0, steps=100, hidden=(16,)), runtime=QUIET)
    metrics = peerpl.train_rl(tmp_path / "out", SMALL.replace(steps=20, lr=1e-6), init=init, runtime=QUIET)
    seen = {"goal": np.float32([0.5, 0.5]), "arm/heat": np.full(1, 1000.0)}
    ours, theirs = (
        peerpl.load_policy(one).predict(seen)[0] for one in (tmp_path / "out/seed-0.safetensors", init)
    )
    assert (ours.tolist(), metrics["gain"]["mean"]) == (theirs.tolist(), 0)
    judged = (
        peerpl.evaluate_on_demos(one, demos, runtime=QUIET)
        for one in (tmp_path / "out/seed-0.safetensors", init)
    )
    assert [one["episodes"] for one in judged] == [2, 2]
    assert list(
        peerpl.load_policy(tmp_path / "out/seed-0.safetensors").unfamiliar(seen | {"goal": [9, 0]})
    ) == ["goal[0]"]


def test_choices_are_learnt_under_noise_with_the_peer_reward(tmp_path):
    config = SMALL.replace(env="Match-v0", algo="actor-critic", noise=0.1, levels=(0, 1), reward="peer")
    peerpl.train_rl(tmp_path, config, runtime=QUIET)
    assert peerpl.load_policy(tmp_path / "seed-0.safetensors").predict([5, 6, 7])[0].tolist() == [-1, 0, 1]


def test_action_values_can_be_gone_on_from_in_a_task_with_a_table(tmp_path):
    peerpl.train_rl(tmp_path / "q", RLConfig(env="RandomMDP-v0", algo="q-learning", steps=50), runtime=QUIET)
    metrics = peerpl.train_rl(
        tmp_path, SMALL.replace(steps=10), init=tmp_path / "q/seed-0.safetensors", runtime=QUIET
    )
    assert metrics["value_gap"]["mean"] >= 0


def test_no_illegal_action_is_played(tmp_path):
    config = SMALL.replace(env="Doors-v0", algo="actor-critic", steps=60)
    assert peerpl.train_rl(tmp_path, config, runtime=QUIET)["n_epi"]["mean"] == 6  # an illegal one raises


def test_an_interrupted_run_goes_on_from_its_snapshot(aimless, tmp_path, monkeypatch):
    save, saved = Snapshot.save, []

    def stopping(snapshot, values):
        save(snapshot, values)
        saved.append(values["steps"])
        if len(saved) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Snapshot, "save", stopping)
    config, runtime = SMALL.replace(steps=200), QUIET.replace(save_every=0)
    with pytest.raises(KeyboardInterrupt):
        peerpl.train_rl(tmp_path, config, demos=aimless["demos"], runtime=runtime)
    peerpl.train_rl(tmp_path, config, demos=aimless["demos"], runtime=runtime)
    assert saved == [75, 175]
