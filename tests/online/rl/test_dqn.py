import numpy as np
import pytest
import torch

import peerpl
from builders import QUIET
from peerpl import RLConfig
from peerpl.online.rl.dqn import DQN
from peerpl.online.rl.problem import load_problem
from peerpl.online.rl.train_rl import train_together
from peerpl.runtime.calls import Call
from peerpl.runtime.compute import Compute


def population(*configs, demos=None):
    problem, members = load_problem(list(configs), QUIET, demos)
    learner = DQN(problem, members, Compute(torch.device("cpu"), 1))
    learner.start(None)
    return learner


def worked_example(form, monkeypatch):
    """Q(s, a) is the bias b[a]: online (1, 2), target (5, 3), gamma 1/2, and xi 1/4.

    The online network prefers action 1, so the next value is the target's 3, and not its maximum.
    i: action 0, reward 1, not terminal.  y = 1 + 3/2, so d/db0 (y - b0)^2 = -3.
    j: action 1, terminal, with k's reward of -1.  y = -1, so d/db1 (y - b1)^2 = 6.
    """
    config = RLConfig(env="CartPole-v1", hidden=(), gamma=0.5, xi=0.25, peer_form=form, batch_size=1)
    learner, gradients = population(config), []
    with torch.no_grad():
        learner.online.layers()[0][1][:] = torch.tensor([[1.0], [2.0]])
        learner.target.layers()[0][1][:] = torch.tensor([[5.0], [3.0]])
    blank = np.zeros((3, 4))
    learner.replay.add(
        blank, blank, np.array([0, 1, 0]), np.array([[1, 9, -1]]), np.array([False, True, False])
    )
    monkeypatch.setattr(
        learner.optimizer, "step", lambda: gradients.append(learner.online.bias0.grad[0, :2].tolist())
    )
    learner.update(np.array([[[0.1], [0.5], [0.9]]]))
    return gradients, learner.target.bias0[0, :2].tolist()


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("target", [[-3.5, 0]]),  # y = 1 - 1/4 * -1 + 3/2
        ("one-step", [[-3, -1.5]]),
        ("two-step", [[-3, 0], [0, -1.5]]),
        ("control", [[-3, 0], [0, 0]]),
    ],
)
def test_the_gradients_of_algorithm_a4(form, expected, monkeypatch):
    gradients, target = worked_example(form, monkeypatch)
    assert gradients == expected
    kept = 0.99 ** len(expected)
    assert target == pytest.approx([1 + 4 * kept, 2 + kept])


def weights_after(steps, *configs, row=0):
    learner = population(*(config.replace(steps=steps) for config in configs))
    while learner.steps < steps:
        learner.advance()
    return [weight[row] for weight in learner.online.parameters()], learner.episodes[row]


@pytest.mark.parametrize(
    ("algo", "form", "neighbour"),
    [
        ("dqn", "target", {"reward": "surrogate", "estimate_noise": True}),
        ("dueling-dqn", "two-step", {"xi": 0.7, "xi_schedule": "linear"}),
        ("dqn", "one-step", {"xi": 0}),
    ],
)
def test_a_members_updates_do_not_depend_on_its_neighbours(algo, form, neighbour):
    member = RLConfig(env="CartPole-v0", algo=algo, peer_form=form, noise=0.3, seed=5)
    others = [member.replace(seed=seed, noise=0.1, **neighbour) for seed in range(4)]
    alone = weights_after(250, member)
    torch.testing.assert_close(
        weights_after(250, *others[:3], member, others[3], row=3), alone, atol=0, rtol=0
    )


def test_the_control_is_two_steps_at_xi_zero_and_not_plain_dqn():
    config = RLConfig(env="CartPole-v0", noise=0.3)
    control, _ = weights_after(60, config.replace(peer_form="control"))
    torch.testing.assert_close(control, weights_after(60, config.replace(xi=0))[0])
    assert not torch.allclose(control[0], weights_after(60, config.replace(reward="noisy"))[0][0], atol=1e-3)


@pytest.mark.parametrize(("settings", "going"), [({}, 1), ({"preset": "table-a2"}, 0)])
def test_time_limits_bootstrap_except_in_the_preset(settings, going):
    learner = population(
        RLConfig(env="CartPole-v1", env_kwargs={"max_episode_steps": 3}, steps=3, **settings)
    )
    learner.advance()
    assert learner.replay.minibatch(np.array([[0, 0.5, 0.9]])).going.tolist() == [[1, 1, going]]


@pytest.mark.parametrize("algo", ["dqn", "dueling-dqn"])
def test_the_checkpoint_samples_as_the_member_explored(tmp_path, algo):
    config = RLConfig(env="CartPole-v1", algo=algo, temperature=0.3, steps=100, seed=1)
    peerpl.train_rl(tmp_path, config, runtime=QUIET)
    learner = population(config)
    learner.advance()
    observation = np.array([[0.1, -0.5, 0.1, 0.9]], np.float32)
    saved = peerpl.load_policy(tmp_path / "seed-1.safetensors").probabilities(observation)
    np.testing.assert_allclose(
        saved, learner.exploration().probabilities(learner.action_values(observation)), atol=1e-5
    )


def test_demonstrations_enter_the_replay_once_noised_and_with_the_executed_action(expert, tmp_path):
    demos = peerpl.record(expert, tmp_path / "d", peerpl.RecordConfig(episodes=20, noise=0.4), runtime=QUIET)
    with peerpl.open_demos(demos) as file:
        episodes = list(file)
    count = sum(map(len, episodes))
    replay = population(RLConfig(noise=0.3, reward="noisy"), demos=demos).replay
    every = (np.arange(count)[None] + 0.5) / count
    batch = replay.minibatch(every)
    np.testing.assert_array_equal(batch.actions[0], np.concatenate([e.clean_actions for e in episodes]))
    np.testing.assert_array_equal(
        batch.next_inputs[0].T, np.concatenate([e.observations[1:] for e in episodes])
    )
    assert (batch.going == 0).sum() == 20
    assert (batch.rewards == -1).float().mean() == pytest.approx(0.3, abs=0.05)
    assert torch.equal(replay.rewards(every), batch.rewards)


def test_a_diverging_member_fails_only_its_own_run(tmp_path):
    config = RLConfig(env="CartPole-v1", steps=100, reward="noisy", levels=(1, 1e38))
    results = train_together(
        [Call({}, tmp_path / "a", config.replace(noise=0.3)), Call({}, tmp_path / "b", config)], runtime=QUIET
    )
    assert "diverged at step 100: the weights or gradients of seed 0" in str(results[0])
    assert results[1] == peerpl.train_rl(tmp_path / "c", config, runtime=QUIET)
    assert not (tmp_path / "a").exists()


@pytest.mark.slow
def test_it_learns_cartpole_under_noise(tmp_path):
    config = RLConfig(env="CartPole-v0", preset="table-a2", noise=0.2, steps=4000, seeds=6)
    assert peerpl.train_rl(tmp_path, config, runtime=QUIET)["r_avg"]["mean"] > 100
