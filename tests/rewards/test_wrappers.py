import gymnasium
import numpy as np
import pytest

from peerpl import NoisyReward, PeerPLError, PeerReward


def play(env, steps, seed=0):
    observations, rewards, true = [env.reset(seed=seed)[0]], [], []
    for _ in range(steps):
        observation, reward, _, _, info = env.step(0)
        observations.append(observation)
        rewards.append(reward)
        true.append(info.get("true_reward", reward))
    return np.array(observations), np.array(rewards), np.array(true)


def test_noise_is_seeded_and_leaves_the_task_alone():
    def noisy():
        return NoisyReward(gymnasium.make("Endless-v0"), levels=(0, 1), e_minus=0.1, e_plus=0.4)

    observations, rewards, true = play(noisy(), 6000)
    np.testing.assert_equal((observations, true), play(gymnasium.make("Endless-v0"), 6000)[:2])
    np.testing.assert_equal(play(noisy(), 50)[1], rewards[:50])
    assert [rewards[true == level].mean() for level in (0, 1)] == pytest.approx([0.1, 0.6], abs=0.03)


def test_the_peer_reward_over_noise_follows_lemma_1_and_keeps_the_true_reward():
    env = PeerReward(NoisyReward(gymnasium.make("Endless-v0"), levels=(0, 1), noise=0.2), xi=1)
    _, rewards, true = play(env, 12_000)
    assert [rewards[true == level].mean() for level in (0, 1)] == pytest.approx([-0.6 / 3, 1.2 / 3], abs=0.03)


def test_the_wrappers_are_rebuilt_from_their_spec():
    env = PeerReward(NoisyReward(gymnasium.make("Endless-v0"), levels=(0, 1), noise=0.2), xi=0.5)
    np.testing.assert_equal(play(gymnasium.make(env.spec), 20), play(env, 20))


def test_a_scheduled_xi_on_continuous_observations():
    _, rewards, _ = play(PeerReward(gymnasium.make("CartPole-v1"), xi=lambda step: step / 10), 4)
    assert rewards == pytest.approx([1, 0.9, 0.8, 0.7])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda env: NoisyReward(env, noise=0.1), "needs the reward levels"),
        (lambda env: NoisyReward(env, levels=(0, 1), noise=0.5), "no signal"),
        (lambda env: PeerReward(env, xi=-1), "xi: should be"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(PeerPLError, match=cause):
        make(gymnasium.make("CartPole-v1"))
