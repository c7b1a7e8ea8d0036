import numpy as np
import pytest

from peerpl.envs.registry import make_simulator, resolve
from peerpl.envs.vector import make_training_envs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("game", "actions"), [("Boxing", 18), ("Enduro", 9), ("Freeway", 3), ("Breakout", 4)]
)
def test_the_papers_games_start(game, actions):
    spec = resolve(game, {})
    envs = make_training_envs(spec, 1, threads=1)
    first = envs.reset()
    for _ in range(30):
        observations, *_ = envs.step(np.array([actions - 1]))
    assert spec.action_space.n == actions
    assert observations.shape == (1, 4, 84, 84)
    assert not first[0, :3].any()
    assert (observations[0, -1] != first[0, -1]).any()


def test_breakout_plays_all_five_lives_without_the_agent_pressing_fire():
    envs = make_training_envs(resolve("Breakout", {}), 1, threads=1)
    envs.seed(0)
    envs.reset()
    value_resets = 0
    for _ in range(1500):
        value_resets += envs.step(np.array([0]))[2][0]
        if envs.returns:
            break
    assert (value_resets, len(envs.returns)) == (5, 1)


def test_training_rewards_are_clipped_and_scores_are_not():
    spec = resolve("SpaceInvaders", {"max_num_frames_per_episode": 1000})
    envs, simulator = make_training_envs(spec, 1, threads=1), make_simulator(spec)
    envs.seed(1)
    envs.reset()
    simulator.reset(1)
    clipped, true = [], []
    for _ in range(250):
        clipped.append(envs.step(np.array([1]))[1][0])
        simulator.send(1)
        true.append(simulator.receive().reward)
    assert max(true) > 1
    assert clipped == list(np.sign(true))
    assert envs.returns == [sum(true)]


@pytest.mark.parametrize("noop_max", [0, 20])
def test_selection_has_starts_of_its_own(noop_max):
    env = resolve("Freeway", {"noop_max": noop_max})
    reported, selection = (
        {simulator.reset(seed).tobytes() for seed in range(12)}
        for simulator in (make_simulator(env), make_simulator(env, for_selection=True))
    )
    assert len(selection) > 5
    assert not reported & selection
