import itertools
import json

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import peerpl
from builders import QUIET, imported, write_policy
from crews import spoiled
from peerpl.demos.episode import Episode
from peerpl.demos.splits import split_file
from peerpl.demos.store import open_store
from peerpl.demos.writer import write_demos
from peerpl.envs.registry import resolve

QUICK = peerpl.BCConfig(xi=0, steps=200, validation=0.2, preset="none")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    demos = spoiled((folder := tmp_path_factory.mktemp("held")) / "d.h5", idle=10)
    return demos, peerpl.train_bc(demos, folder / "p.safetensors", QUICK, runtime=QUIET)


def test_only_unseen_episodes_count_and_the_errors_are_the_policys(trained, cli):
    demos, policy = trained
    found = json.loads(cli("evaluate --json", policy, "--demos", demos).out)
    with open_store(demos, QUIET) as store:
        held_out = split_file(store, 0.2, 0).held_out
        seen, actions = store.observations(steps := store.steps_of(held_out)), store.actions[steps]
    assert [one["episode"] for one in found["by_episode"]] == held_out.tolist()
    errors = np.abs(peerpl.load_policy(policy).predict(seen)[0] - actions)
    assert [one["policy"] for one in found["by_dimension"]] == pytest.approx(errors.mean(0), rel=1e-4)
    assert found["by_episode"][0]["policy"] == pytest.approx(errors[:30].mean(), rel=1e-4)
    assert found["constant"] == pytest.approx(np.abs(actions - np.median(actions, axis=0)).mean())
    assert "clearly better than the best constant" in " ".join(
        cli("evaluate", policy, "--demos", demos).out.split()
    )
    assert cli("evaluate --episodes 3", policy, "--demos", demos).status == 2


def test_agreement_beside_the_baselines_in_closed_form(tmp_path):
    policy = write_policy(tmp_path / "p", "CartPole-v1", [0.1, 0.9])
    played = [
        Episode(stored=np.zeros((5, 4), "f4"), actions=np.array(a))
        for a in ([0, 0, 0, 0, 1], [1, 1, 0, 0, 0])
    ]
    write_demos(tmp_path / "d", played, resolve("CartPole-v1", {}), {})
    found = peerpl.evaluate_on_demos(policy, tmp_path / "d", runtime=QUIET)
    assert [found[key] for key in ("measure", "policy", "constant", "repeat")] == ["agreement", 0.3, 0.7, 0.7]
    assert [one["repeat"] for one in found["by_episode"]] == [0.8, 0.6]


def test_neither_a_trimmed_nor_a_dropped_episode_passes_as_held_out(trained, tmp_path):
    (demos, _), better, everything = trained, tmp_path / "better.h5", QUICK.replace(steps=1, validation=0)
    done = peerpl.curate(demos, better, runtime=QUIET)
    assert [one["episode"] for one in done["trimmed"]] == [5]
    policy = peerpl.train_bc(better, tmp_path / "p", everything, runtime=QUIET)
    with pytest.raises(peerpl.PeerPLError, match=r"learnt from every episode .* that curate kept"):
        peerpl.evaluate_on_demos(policy, demos, runtime=QUIET)
    with pytest.raises(peerpl.PeerPLError, match="learnt from every episode"):
        peerpl.evaluate_on_demos(
            peerpl.train_bc(demos, policy, everything, runtime=QUIET), better, runtime=QUIET
        )


def test_columns_in_another_order_are_refused(tmp_path):
    (table := tmp_path / "t.csv").write_text("episode,x,y,action\n" + "0,1,2,0\n0,2,4,1\n1,3,1,1\n1,5,0,0\n")
    imported(table, tmp_path, observations=["x", "y"])
    policy = peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", QUICK.replace(steps=1), runtime=QUIET)
    imported(table, tmp_path, observations=["y", "x"])
    with pytest.raises(peerpl.PeerPLError, match="has 'y' where"):
        peerpl.evaluate_on_demos(policy, tmp_path / "imported.h5", runtime=QUIET)


def test_curves_reach_tensorboard(trained, tmp_path, cli):
    assert cli("report", trained[1], "--tensorboard", tmp_path).status == 0
    events, curve = EventAccumulator(str(tmp_path / "p")).Reload(), peerpl.inspect(trained[1])["curve"]
    for tag, name in (("train/loss", "loss"), ("validation/loss", "val_loss")):
        written = [(one.step, one.value) for one in events.Scalars(tag)]
        np.testing.assert_allclose(written, [(point["step"], point[name]) for point in curve], rtol=1e-6)


def in_types(path, actions, observations, digits=17):
    rng, env = np.random.default_rng(0), resolve("Pendulum-v1", {})
    spaces = {
        "action_space": env.action_space.model_copy(update={"dtype": actions}),
        "observation_space": env.observation_space.model_copy(update={"dtype": observations}),
    }
    episodes = [
        Episode(stored=one[:, :3].astype(observations), actions=one[:5, 3:].astype(actions))
        for one in rng.uniform(-1, 1, (10, 6, 4)).round(digits)
    ]
    write_demos(path, episodes, env.model_copy(update=spaces), {"source_sha256": "log"})
    return path


@pytest.mark.parametrize("learnt", [("float64", "float64"), ("float32", "float32"), ("float64", "float32")])
def test_training_episodes_are_recognised_in_any_number_type(tmp_path, learnt):
    config = QUICK.replace(steps=1)
    policy = peerpl.train_bc(in_types(tmp_path / "d", *learnt), tmp_path / "p", config, runtime=QUIET)
    for types in itertools.product(["float32", "float64"], repeat=2):
        found = peerpl.evaluate_on_demos(policy, in_types(tmp_path / "again", *types), runtime=QUIET)
        assert (found["trained_on"], found["episodes"], found["gain_ci95"]["constant"]) == (8, 2, None)


@pytest.mark.parametrize("digits", [4, 17])
def test_an_older_checkpoint_knows_its_float64_episodes_or_says_that_it_cannot(tmp_path, monkeypatch, digits):
    monkeypatch.setattr("peerpl.offline.learning.digests_in_float32", lambda _: None)
    wide, narrow = (in_types(tmp_path / one, one, one, digits) for one in ("float64", "float32"))
    policy = peerpl.train_bc(wide, tmp_path / "p", QUICK.replace(steps=1), runtime=QUIET)
    assert peerpl.evaluate_on_demos(policy, wide, runtime=QUIET)["trained_on"] == 8
    if digits == 4:
        assert peerpl.evaluate_on_demos(policy, narrow, runtime=QUIET)["trained_on"] == 8
    else:
        with pytest.raises(peerpl.PeerPLError, match="does not say from which episodes in float32"):
            peerpl.evaluate_on_demos(policy, narrow, runtime=QUIET)
