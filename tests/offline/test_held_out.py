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
