"""`record --supervisor`."""

import numpy as np
import pytest

import masked_envs
import peerpl
import rules
from builders import QUIET, reach, scripted_demos, store_of, write_policy
from peerpl import BCConfig, PeerPLError, RecordConfig


def record(policy, path, supervisor, **settings):
    config = RecordConfig(**{"episodes": 3} | settings)
    with peerpl.open_demos(
        peerpl.record(policy, path, config, supervisor=supervisor, runtime=QUIET)
    ) as demos:
        return list(demos), store_of(demos)


@pytest.fixture
def guesser(tmp_path):
    return write_policy(tmp_path / "guesser", "Match-v0", [1 / 3] * 3)


def test_the_policy_drives_as_it_would_alone_and_the_teacher_labels(guesser, tmp_path):
    _, alone = record(guesser, tmp_path / "alone", None)
    episodes, taught = record(guesser, tmp_path / "taught", "rules:match")
    np.testing.assert_array_equal(taught.executed, alone.actions)
    np.testing.assert_array_equal(taught.rewards, alone.rewards)
    assert all((one.actions == one.observations[:-1] - 6).all() for one in episodes)
    assert taught.interventions is None


def test_noise_goes_on_the_teacher_s_labels_alone(guesser, tmp_path):
    _, clean = record(guesser, tmp_path / "clean", rules.match, episodes=20)
    _, noisy = record(guesser, tmp_path / "noisy", rules.match, episodes=20, noise_rates=[0, 0, 0.6])
    np.testing.assert_array_equal(noisy.executed, clean.executed)
    assert np.mean(noisy.actions[clean.actions < 1] == 1) == pytest.approx(0.6, abs=0.08)
    with pytest.raises(PeerPLError, match="only gives labels"):
        record(guesser, tmp_path / "d", rules.match, noise=0.1, noise_on="action")


def test_a_supervisor_lets_actions_pass_or_takes_over(guesser, tmp_path):
    def strict(observation, proposed):
        assert type(proposed) is int
        return None if proposed == observation - 6 else observation - 6

    _, alone = record(guesser, tmp_path / "alone", None)
    _, watched = record(guesser, tmp_path / "watched", strict)
    np.testing.assert_array_equal(watched.interventions, alone.rewards == 0)
    np.testing.assert_array_equal(watched.executed, watched.actions)
    assert watched.rewards.all()
    _, idle = record(guesser, tmp_path / "idle", lambda _, proposed: None)
    assert (idle.is_marked.all(), idle.interventions.any()) == (True, False)


def test_a_supervisor_is_reset_and_its_answers_are_checked(guesser, tmp_path):
    episodes, _ = record(rules.always_one, tmp_path / "d", rules.counter, env="Match-v0")
    assert [one.actions[:3].tolist() for one in episodes] == [[0, 1, -1]] * 3
    with pytest.raises(PeerPLError, match=r"returned \(1, True\), which is no action"):
        record(guesser, tmp_path / "e", lambda _, proposed: (1, True))
    with pytest.raises(PeerPLError, match="returned None, which is no action"):
        record(guesser, tmp_path / "e", lambda _: None)


def test_both_keep_to_the_masks(tmp_path):
    policy = write_policy(tmp_path / "p", "Doors-v0")
    for driver, teacher in ((policy, masked_envs.first_open), (masked_envs.first_open, policy)):
        _, store = record(driver, tmp_path / "d", teacher, env="Doors-v0")
        assert store.masks[np.arange(len(store.actions)), [store.actions, store.executed]].all()
        assert (store.actions != store.executed).any()


def test_no_stale_chunk_is_a_label_or_follows_a_takeover(tmp_path):
    config = BCConfig(xi=0, steps=20, chunk=4, replan=4)
    demos = scripted_demos(tmp_path / "demos", "Reach-v0", reach, 3)
    policy = peerpl.train_bc(demos, tmp_path / "p", config, runtime=QUIET)
    (labelled,), _ = record(rules.reach, tmp_path / "d", policy, env="Reach-v0", episodes=1)
    seen, afresh = labelled.observations[:-1], np.ones(10, bool)
    first_actions, _ = peerpl.load_policy(policy).predict(seen, episode_start=afresh, deterministic=True)
    np.testing.assert_allclose(labelled.actions, first_actions, atol=1e-5)
    answers = iter([np.zeros(2), *[None] * 9])
    (helped,), _ = record(policy, tmp_path / "d", lambda _, proposed: next(answers), episodes=1)
    np.testing.assert_allclose(helped.actions[:2], [[0, 0], first_actions[1]], atol=1e-5)


def test_the_command_keeps_its_supervisor_s_file(folder, cli):
    write_policy(folder / "new.safetensors", "CartPole-v1")
    line = "record new.safetensors --supervisor expert.safetensors --episodes 2 --greedy --out"
    assert "also an input" in cli(line, "expert.safetensors", "--force").err
    assert cli(line, "round.h5").status == 0
    with peerpl.open_demos("round.h5") as demos:
        labels = peerpl.load_policy("expert.safetensors").predict(demos[0].stored[:-1], deterministic=True)
        np.testing.assert_array_equal(demos[0].actions, labels[0])
