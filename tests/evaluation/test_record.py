import gymnasium
import h5py
import numpy as np
import pytest

import peerpl
from builders import QUIET, store_of, write_policy
from peerpl import RecordConfig
from peerpl.demos.reader import DemosReader
from peerpl.evaluation import rollouts


def record(policy, path, **settings):
    with peerpl.open_demos(peerpl.record(policy, path, RecordConfig(**settings), runtime=QUIET)) as demos:
        return list(demos)


def test_stored_steps_are_the_environments(demos):
    env = gymnasium.make("CartPole-v1").unwrapped
    with peerpl.open_demos(demos) as file:
        for episode in file:
            env.reset()
            for step, action in enumerate(episode.actions):
                env.state = episode.observations[step].astype(float)
                observation, reward, terminated, *_ = env.step(action)
                np.testing.assert_allclose(observation, episode.observations[step + 1], atol=1e-5)
                assert reward == episode.rewards[step]
            assert terminated == (episode.ending == "terminated")


def test_label_noise_leaves_the_trajectory_alone(expert, demos, tmp_path):
    noisy = record(expert, tmp_path / "d", episodes=10, noise=0.3)
    with peerpl.open_demos(demos) as clean:
        for episode, original in zip(noisy, clean, strict=True):
            np.testing.assert_array_equal(episode.observations, original.observations)
            np.testing.assert_array_equal(episode.clean_actions, original.actions)
    assert peerpl.inspect(tmp_path / "d")["changed_labels"] == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize(("noise_on", "executed"), [("label", "clean_actions"), ("action", "actions")])
def test_noise_follows_its_matrix_and_reaches_what_it_should(tmp_path, noise_on, executed):
    matrix = [[0.6, 0.4, 0], [0, 1, 0], [0.2, 0.3, 0.5]]
    policy = write_policy(tmp_path / "p", "Endless-v0", [1 / 3] * 3)
    episodes = record(
        policy, tmp_path / "d", episodes=10, max_steps=600, noise_matrix=matrix, noise_on=noise_on
    )
    counts = np.zeros((3, 3))
    for episode in episodes:
        np.add.at(counts, (episode.clean_actions + 1, episode.actions + 1), 1)
        np.testing.assert_array_equal(
            episode.rewards, getattr(episode, executed) == episode.observations[:-1] - 6
        )
    np.testing.assert_allclose(counts / counts.sum(axis=1, keepdims=True), matrix, atol=0.04)
    with h5py.File(tmp_path / "d") as file:
        assert file.attrs["executed"].decode() == executed


def test_greedy_takes_the_most_likely_action(expert, tmp_path):
    (episode,) = record(expert, tmp_path / "d", episodes=1, greedy=True)
    expected, _ = peerpl.load_policy(expert).predict(episode.observations[:-1], deterministic=True)
    np.testing.assert_array_equal(episode.actions, expected)


@pytest.mark.slow
def test_rebuilt_stacks_are_what_the_demonstrator_saw(tmp_path, monkeypatch):
    """Whole games of Breakout, one after the other, so lost lives and game-overs are crossed."""
    seen, probabilities = [], rollouts.outputs_of

    def spy(network, observations, device):
        seen.append(observations[0, 0].copy())
        return probabilities(network, observations, device)

    monkeypatch.setattr(rollouts, "outputs_of", spy)
    episodes = record(write_policy(tmp_path / "p", "Breakout"), tmp_path / "d", episodes=3, num_envs=1)
    assert [episode.ending for episode in episodes] == ["terminated"] * 3
    assert episodes[0].stored.shape == (len(episodes[0]) + 1, 84, 84)
    assert np.array_equal(np.concatenate([episode.observations[:-1] for episode in episodes]), seen)
    assert all(episode.stored[-1].any() for episode in episodes)

    actions = np.concatenate([episode.actions for episode in episodes])
    expected = sorted(zip((stack.tobytes() for stack in seen), actions, strict=True))
    with DemosReader(tmp_path / "d") as reader:
        for budget in (2**30, 2**19):
            store = store_of(reader, budget)
            stacks = (stack.tobytes() for stack in store.observations(np.arange(len(seen))))
            assert sorted(zip(stacks, store.actions, strict=True)) == expected


@pytest.mark.parametrize(("max_steps", "limit"), [(None, 500), (7, 7)])
def test_the_file_has_the_step_limit(expert, tmp_path, max_steps, limit):
    record(expert, tmp_path / "d", episodes=1, max_steps=max_steps)
    assert peerpl.inspect(tmp_path / "d")["env_spec"]["step_limit"] == limit
