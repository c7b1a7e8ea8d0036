import gymnasium
import numpy as np
import pytest

from peerpl.envs.finite import finite_mdp
from peerpl.envs.lanes import CartPoleLanes, GymLanes, make_lanes
from peerpl.envs.registry import resolve


def test_the_batched_cartpole_is_gymnasiums():
    """Random pushes topple the pole, and a lopsided controller runs the cart off the track."""
    lanes, rng, endings = make_lanes(resolve("CartPole-v1", {}), 2), np.random.default_rng(0), set()
    assert (type(lanes), lanes.step_limit) == (CartPoleLanes, 500)
    envs, ended = [gymnasium.make("CartPole-v1").unwrapped for _ in range(2)], [True, True]
    for _ in range(600):
        for lane in np.flatnonzero(ended):
            assert np.abs(lanes.reset(lane, rng)).max() <= 0.05
            envs[lane].reset()
            envs[lane].state = lanes.state[lane].copy()
        actions = np.array([rng.integers(2), lanes.state[1, 2] + 0.3 * lanes.state[1, 3] > 0.05])
        step, expected = (
            lanes.step(actions),
            [env.step(int(a))[:3] for env, a in zip(envs, actions, strict=True)],
        )
        for ours, theirs in zip(step[:3], zip(*expected, strict=True), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
        ended = step.terminated
        endings |= {abs(observation[0]) > 2.4 for observation in step.observations[ended]}
    assert endings == {True, False}


def test_a_changed_cartpole_is_not_batched():
    assert isinstance(make_lanes(resolve("CartPole-v1", {"max_episode_steps": 9}), 1), GymLanes)


def test_exact_values_of_the_frozen_lake():
    mdp = finite_mdp(resolve("FrozenLake-v1", {"is_slippery": False}))
    assert mdp.values(0.9)[0] == pytest.approx(0.9**5)  # the goal is six steps away
    assert mdp.values(0.9, policy=np.zeros(16, int))[0] == 0
    assert mdp.possible_rewards == [0, 1]


def test_a_random_mdp_steps_by_its_table():
    env = gymnasium.make(resolve("RandomMDP", {}).id, states=4, actions=2, seed=3).unwrapped
    state, counts, expected = env.reset(seed=0)[0], np.zeros((4, 4)), np.zeros((4, 4))
    table = env.P
    for _ in range(8000):
        following, reward, terminated, *_ = env.step(0)
        assert (reward, terminated) == table[state][0][0][2:]
        counts[state, following] += 1
        for chance, outcome, *_ in table[state][0]:
            expected[state, outcome] += chance
        state = following
    np.testing.assert_allclose(counts / 8000, expected / 8000, atol=0.01)
