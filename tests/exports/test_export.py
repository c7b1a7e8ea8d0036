"""Every export is checked by the library that it is for."""

import gymnasium
import minari
import numpy as np
import onnxruntime
import pytest
import torch
from imitation.algorithms.bc import BC
from imitation.util import logger
from stable_baselines3 import PPO

import peerpl
from builders import FORMATS, QUIET, REPO, edited_checkpoint, imported, reach, scripted_demos
from peerpl import PeerPLError

TASKS = {
    "CartPole-v1": (lambda seen: int(seen[2] > 0), [1]),
    "Reach-v0": (reach, None),
    "Dials-v0": (lambda seen: seen.astype(int), None),
    "Match-v0": (lambda seen: seen - 6, None),
    "Lamp-v0": (lambda seen: int(seen[0, 0].argmax()), "odd"),
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """For a task: its demonstrations, a standardised and masked clone, and a batch of observations."""
    folder = tmp_path_factory.mktemp("made")

    def make(env):
        demos, policy, (act, mask) = folder / f"{env}.h5", folder / env, TASKS[env]
        if not policy.exists():
            peerpl.train_bc(
                scripted_demos(demos, env, act, 4),
                policy,
                peerpl.BCConfig(steps=20, batch_size=16),
                runtime=QUIET,
            )
            edited_checkpoint(policy, policy, lambda header, _: header.update(view_mask=mask))
        with peerpl.open_demos(demos) as file:
            seen, space = file[0].observations[:9], file.env.observation_space
        if env == "Lamp-v0":
            seen = np.random.default_rng(0).integers(255, size=seen.shape, dtype=np.uint8)
        return demos, policy, space.split(seen) if env == "Reach-v0" else seen

    return make


@pytest.mark.parametrize("env", TASKS)
def test_onnxruntime_acts_as_the_policy_does(made, tmp_path, env):
    _, path, seen = made(env)
    policy, out = peerpl.load_policy(path), peerpl.export(path, tmp_path / "p.onnx", to="onnx")
    feed = (
        {f"observation/{key}": part for key, part in seen.items()}
        if isinstance(seen, dict)
        else {"observation": seen}
    )
    session = onnxruntime.InferenceSession(out)
    action, probabilities = session.run(["action", "probabilities"], feed)
    np.testing.assert_allclose(probabilities, policy.probabilities(seen), atol=1e-5)
    np.testing.assert_array_equal(action, policy.predict(seen, deterministic=True)[0], strict=True)
    assert len(session.run(["action"], {name: part[:1] for name, part in feed.items()})[0]) == 1
    assert str(REPO).encode() not in out.read_bytes()


@pytest.mark.parametrize("env", ["CartPole-v1", "Reach-v0", "Lamp-v0"])
def test_ppo_load_acts_as_the_policy_does(made, tmp_path, env):
    _, path, seen = made(env)
    policy, model = (
        peerpl.load_policy(path),
        PPO.load(peerpl.export(path, tmp_path / "p.zip", to="sb3"), device="cpu"),
    )
    np.testing.assert_allclose(
        model.predict(seen, deterministic=True)[0], policy.predict(seen, deterministic=True)[0], atol=1e-6
    )
    theirs = model.policy.get_distribution(model.policy.obs_to_tensor(seen)[0]).distribution
    probabilities = torch.stack([one.probs for one in theirs], dim=1) if env == "Reach-v0" else theirs.probs
    np.testing.assert_allclose(probabilities.detach(), policy.probabilities(seen), atol=1e-5)
    assert type(model.policy).__module__.startswith("peerpl") == (env == "Reach-v0")
    config = peerpl.EvaluateConfig(env=env, episodes=2)
    returns = [
        peerpl.evaluate(one, config, runtime=QUIET).greedy.returns for one in (path, tmp_path / "p.zip")
    ]
    assert returns[0] == returns[1]


def test_an_exported_continuous_policy_can_go_on_training(tmp_path):
    config = peerpl.ExpertConfig(env="Pendulum-v1", steps=64, rollout_steps=8, bins=5)
    out = peerpl.export(
        peerpl.train_expert(tmp_path / "e", config, runtime=QUIET), tmp_path / "p.zip", to="sb3"
    )
    model = PPO.load(out, gymnasium.make("Pendulum-v1"), n_steps=64, n_epochs=1, device="cpu")
    before = model.policy.action_net.weight.clone()
    model.learn(64)
    assert set(model.rollout_buffer.actions.ravel()) == {-2, -1, 0, 1, 2}
    assert not torch.equal(before, model.policy.action_net.weight)


def test_a_small_grid_of_bytes_is_exported_in_the_layout_that_sb3_gives_it(tmp_path):
    seen = np.random.default_rng(0).integers(255, size=(50, 7, 5, 3), dtype=np.uint8)
    imported({"obs": seen, "actions": np.arange(50) % 3}, tmp_path)
    path = peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", peerpl.BCConfig(steps=30), runtime=QUIET)
    model = PPO.load(peerpl.export(path, tmp_path / "p.zip", to="sb3"), device="cpu")
    assert model.observation_space.shape == (3, 7, 5)
    ours = peerpl.load_policy(path).predict(seen, deterministic=True)[0]
    assert model.predict(seen, deterministic=True)[0].tolist() == ours.tolist()


def test_what_sb3_cannot_hold_is_refused(made, tmp_path):
    with pytest.raises(PeerPLError, match=r"start at 0.* ONNX"):
        peerpl.export(made("Match-v0")[1], tmp_path / "p.zip", to="sb3")
    with pytest.raises(PeerPLError, match="not a policy checkpoint"):
        peerpl.export(made("Match-v0")[0], tmp_path / "p.zip", to="sb3")


@pytest.mark.parametrize("env", [*TASKS, "Pong"])
def test_minari_loads_the_dataset_and_it_imports_again_unchanged(made, tmp_path, monkeypatch, env):
    demos = FORMATS / "pong-v1.h5" if env == "Pong" else made(env)[0]
    monkeypatch.chdir(tmp_path)
    out = peerpl.export(demos, "root/demos-v0", to="minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    dataset, again = minari.load_dataset("demos-v0"), imported(out, tmp_path)[1]
    with peerpl.open_demos(demos) as file:
        for ours, theirs, back in zip(file, dataset.iterate_episodes(), again, strict=True):
            seen = (
                file.env.observation_space.join(theirs.observations)
                if env == "Reach-v0"
                else theirs.observations
            )
            for other in (
                (seen, theirs.actions, theirs.rewards),
                (back.observations, back.actions, back.rewards),
            ):
                np.testing.assert_equal(other, (ours.observations, ours.actions, ours.rewards))
            assert dataset.action_space.contains(theirs.actions[0])
    if env == "CartPole-v1":
        assert dataset.recover_environment().spec.max_episode_steps == 500
        with pytest.raises(PeerPLError, match="exists"):
            peerpl.export(demos, out, to="minari")


def test_what_minari_needs_filled_in_is_said_and_taken_out_again(tmp_path, capsys):
    imported({"obs": [[0.5], [1.5]], "actions": [0, 1]}, tmp_path)
    out = peerpl.export(tmp_path / "imported.h5", tmp_path / "demos-v0", to="minari")
    said = capsys.readouterr().err
    assert ["no final observation" in said, "no rewards" in said] == [True, True]
    (episode,) = imported(out, tmp_path)[1]
    assert (episode.observations.tolist(), episode.rewards, episode.ending) == ([[0.5], [1.5]], None, None)


def test_imitations_bc_learns_from_the_trajectories(made, tmp_path):
    trajectories, env = peerpl.to_trajectories(made("CartPole-v1")[0]), gymnasium.make("CartPole-v1")
    torch.manual_seed(0)
    learner = BC(
        observation_space=env.observation_space,
        action_space=env.action_space,
        demonstrations=trajectories,
        rng=np.random.default_rng(0),
        optimizer_kwargs={"lr": 0.01},
        device="cpu",
        custom_logger=logger.configure(tmp_path, []),
    )
    learner.train(n_batches=150, progress_bar=False)
    assert (
        learner.policy.predict(trajectories[0].obs[:-1], deterministic=True)[0] == trajectories[0].acts
    ).mean() > 0.85
    assert [one.rews.sum() for one in trajectories] == [len(one) for one in trajectories]
