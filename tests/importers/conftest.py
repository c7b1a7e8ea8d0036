import gymnasium
import numpy as np
import pytest


class Log:
    """Random play, as episodes and as the columns of a table."""

    def __init__(self, env_id, episodes, **kwargs):
        self.env, self.episodes = env_id, []
        env = gymnasium.make(env_id, disable_env_checker=True, **kwargs)
        env.action_space.seed(0)
        for seed in range(episodes):
            seen, actions, rewards, ended = [env.reset(seed=seed)[0]], [], [], False
            while not ended:
                actions.append(env.action_space.sample())
                observation, reward, terminated, truncated, _ = env.step(actions[-1])
                seen.append(observation)
                rewards.append(reward)
                ended = terminated or truncated
            self.episodes.append((np.array(seen), np.array(actions), np.array(rewards, float)))
        self.lengths = [len(actions) for _, actions, _ in self.episodes]
        self.last = np.concatenate([np.arange(steps) == steps - 1 for steps in self.lengths])
        self.ids = np.repeat(np.arange(episodes), self.lengths)
        self.steps = np.concatenate([np.arange(steps) for steps in self.lengths])
        self.next = np.concatenate([seen[1:] for seen, _, _ in self.episodes])
        self.table = {
            "obs": np.concatenate([seen[:-1] for seen, _, _ in self.episodes]),
            "action": np.concatenate([actions for _, actions, _ in self.episodes]),
            "reward": np.concatenate([rewards for _, _, rewards in self.episodes]),
        }

    def check(self, episodes, final=None):
        assert [len(episode) for episode in episodes] == self.lengths
        for episode, (seen, actions, rewards) in zip(episodes, self.episodes, strict=True):
            assert final in (None, len(episode.observations) == len(seen))
            np.testing.assert_allclose(episode.observations, seen[: len(episode.observations)], rtol=1e-6)
            np.testing.assert_allclose(episode.actions, actions, rtol=1e-6)
            np.testing.assert_allclose(episode.rewards, rewards)


@pytest.fixture(scope="session")
def cart():
    return Log("CartPole-v1", 6)


@pytest.fixture(scope="session")
def swing():
    return Log("Pendulum-v1", 3)


@pytest.fixture(scope="session")
def short_swing():
    return Log("Pendulum-v1", 4, max_episode_steps=12)
