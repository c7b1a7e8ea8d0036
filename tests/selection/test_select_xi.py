import gymnasium
import numpy as np
import pytest
from safetensors.numpy import load_file

import peerpl
from builders import QUIET, matching, without_environment, write_policy
from peerpl import BCConfig

QUICK = BCConfig(steps=120, lr=0.02, hidden=())


def xi_of(policy):
    return peerpl.inspect(policy)["training"]["config"]["xi"]


def test_biased_labels_gain_with_no_flag(biased, tmp_path, cli):
    outcome = cli("train-bc --steps 120 --lr 0.02 --hidden none", biased, "--out", tmp_path / "p")
    xi = f"{xi_of(tmp_path / 'p'):g}"
    assert (
        outcome.out
        == f"Selected xi = {xi} (PeerBC xi={xi}), with greedy actions, by playing the candidates.\n"
    )
    assert peerpl.load_policy(tmp_path / "p").predict([5, 6, 7] * 9)[0].tolist() == [-1, 0, 1] * 9
    assert [path.name for path in tmp_path.iterdir()] == ["p"]


def test_clean_labels_give_the_very_clone_of_xi_zero(tmp_path, capsys):
    demos = matching(tmp_path / "d")
    chosen = load_file(peerpl.train_bc(demos, tmp_path / "p", QUICK))
    assert "Selected xi = 0 (BC), with greedy actions" in capsys.readouterr().err
    np.testing.assert_equal(chosen, load_file(peerpl.train_bc(demos, tmp_path / "q", QUICK.replace(xi=0))))


def test_a_missing_environment_is_no_obstacle(biased, tmp_path, monkeypatch):
    monkeypatch.delitem(gymnasium.registry, "Match-v0")
    chosen = peerpl.select_xi(biased, tmp_path / "p", QUICK, runtime=QUIET)
    assert (chosen["selection"], chosen["mode"], chosen["step"]) == ("offline", "greedy", 120)
    assert peerpl.load_policy(tmp_path / "p").predict([5, 6, 7])[0].tolist() == [-1, 0, 1]


def test_skewed_clean_labels_keep_xi_at_zero_without_an_environment(tmp_path):
    demos = without_environment(matching(tmp_path / "d"), tmp_path / "bare")
    assert xi_of(peerpl.train_bc(demos, tmp_path / "p", QUICK, runtime=QUIET)) == 0


@pytest.mark.parametrize(("env", "xi"), [("Lamp-v0", 0), pytest.param("Pong", 0.5, marks=pytest.mark.slow)])
def test_images_take_their_usual_xi(tmp_path, env, xi):
    config = peerpl.RecordConfig(episodes=1, max_steps=4)
    demos = peerpl.record(write_policy(tmp_path / "e", env), tmp_path / "d", config, runtime=QUIET)
    assert xi_of(peerpl.train_bc(demos, tmp_path / "p", BCConfig(steps=1, batch_size=2), runtime=QUIET)) == xi
