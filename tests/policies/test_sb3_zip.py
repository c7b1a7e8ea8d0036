"""Outside experts act here exactly as they do in stable-baselines3."""

import base64
import json
import pickle
import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize, VecTransposeImage

import peerpl
import space_envs  # noqa: F401 (registers the environments)
from builders import QUIET
from peerpl import PeerPLError
from peerpl.sb3 import PairedBitsPolicy


def saved(path, env, algorithm=PPO, policy="MlpPolicy", **options):
    """An untrained model whose actions depend on what it sees."""
    small = (
        {"buffer_size": 1}
        if algorithm is DQN
        else {"n_steps": 2, "batch_size": 2}
        if algorithm is PPO
        else {}
    )
    if algorithm is not DQN:
        options["policy_kwargs"] = {"ortho_init": False, **options.get("policy_kwargs", {})}
    env = gymnasium.make(env) if isinstance(env, str) else env
    model = algorithm(policy, env, seed=0, device="cpu", **small, **options)
    for name, weight in model.policy.named_parameters():
        if name.endswith("weight"):
            torch.nn.init.kaiming_normal_(weight)
    model.save(path)
    return model


def recorded(path, env, runtime=QUIET, vecnormalize=None, **settings):
    config = peerpl.RecordConfig(**{"env": env, "episodes": 2, "max_steps": 20, "greedy": True, **settings})
    out = peerpl.record(path, path.with_name("d.h5"), config, vecnormalize=vecnormalize, runtime=runtime)
    with peerpl.open_demos(out) as demos:
        seen, space = np.concatenate([e.observations[:-1] for e in demos]), demos.env.observation_space
        return space.split(seen) if space.type == "dict" else seen, np.concatenate([e.actions for e in demos])


def assert_acts_as(model, observations, actions):
    np.testing.assert_allclose(actions, model.predict(observations, deterministic=True)[0], atol=1e-5)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (
            "Acrobot-v1",
            {
                "algorithm": A2C,
                "policy_kwargs": {"activation_fn": torch.nn.ELU, "net_arch": {"pi": [9], "vf": [5, 5]}},
            },
        ),
        ("FrozenLake-v1", {}),
        ("Switches-v0", {}),
        ("Pendulum-v1", {}),
        ("Pendulum-v1", {"use_sde": True}),
        ("Lamp-v0", {}),
        ("Lamp-v0", {"policy": "CnnPolicy", "policy_kwargs": {"share_features_extractor": False}}),
        ("Lamp-v0", {"policy": "CnnPolicy", "algorithm": DQN}),
        ("Vector-v0", {"algorithm": DQN}),
        ("Choices-v0", {}),
        ("Board-v0", {}),
        ("Grid-v0", {}),
        ("Mixed-v0", {"policy": "MultiInputPolicy"}),
    ],
)
def test_greedy_actions_are_the_models_own(tmp_path, env, options):
    model = saved(tmp_path / "m.zip", env, **options)
    assert_acts_as(model, *recorded(tmp_path / "m.zip", env))


def test_a_model_trained_on_flattened_observations_gets_them_one_hot(tmp_path):
    env = gymnasium.wrappers.FlattenObservation(gymnasium.make("Mixed-v0"))
    model = saved(tmp_path / "m.zip", env)
    seen, actions = recorded(tmp_path / "m.zip", "Mixed-v0")
    rows = [{key: part[row] for key, part in seen.items()} for row in range(len(actions))]
    assert_acts_as(model, np.array([env.observation(row) for row in rows]), actions)


def test_a_dqn_is_greedy_and_if_sampled_explores_at_its_last_rate(tmp_path):
    model = saved(
        tmp_path / "m.zip", "FrozenLake-v1", DQN, exploration_initial_eps=0.4, exploration_final_eps=0.4
    )
    model.learn(2).save(tmp_path / "m.zip")
    config = peerpl.EvaluateConfig(env="FrozenLake-v1", episodes=1)
    scores = peerpl.evaluate(tmp_path / "m.zip", config, runtime=QUIET)
    assert (scores.mode, scores.sampled.top_probability) == ("greedy", pytest.approx(0.6 + 0.4 / 4))


def test_a_gaussian_samples_with_its_own_deviation(tmp_path, cli):
    model = saved(tmp_path / "m.zip", "Pendulum-v1", policy_kwargs={"log_std_init": np.log(0.05)})
    observations, actions = recorded(tmp_path / "m.zip", "Pendulum-v1", greedy=False, max_steps=200)
    errors = (actions - model.predict(observations, deterministic=True)[0])[np.abs(actions) < 1.7]
    assert errors.std() == pytest.approx(0.05, rel=0.15)
    scores = json.loads(cli("evaluate --env Pendulum-v1 --episodes 1 --json", tmp_path / "m.zip").out)
    assert scores["sampled"]["entropy"] == pytest.approx(np.log(0.05 * np.sqrt(2 * np.pi * np.e)))
    assert scores["sampled"]["top_probability"] is None


def test_a_vecnormalize_file_is_never_ignored(tmp_path):
    envs = VecNormalize(make_vec_env("Pendulum-v1"), clip_obs=1.5)
    envs.obs_rms.update(np.random.default_rng(0).normal(0.3, 0.5, (50, 3)))
    model = saved(tmp_path / "m.zip", envs)
    envs.save(tmp_path / "statistics")
    with pytest.raises(PeerPLError, match=r"statistics is a pickle.* --trust-pickle"):
        recorded(tmp_path / "m.zip", "Pendulum-v1")
    trusting = QUIET.replace(trust_pickle=True)
    observations, actions = recorded(tmp_path / "m.zip", "Pendulum-v1", trusting)
    np.testing.assert_allclose(
        actions, model.predict(envs.normalize_obs(observations), deterministic=True)[0], atol=1e-5
    )
    observations, actions = recorded(tmp_path / "m.zip", "Pendulum-v1", vecnormalize="none")
    np.testing.assert_allclose(actions, model.predict(observations, deterministic=True)[0], atol=1e-5)
    envs.save(tmp_path / "vecnormalize.pkl")
    with pytest.raises(PeerPLError, match="2 VecNormalize files"):
        recorded(tmp_path / "m.zip", "Pendulum-v1", trusting)


@pytest.mark.parametrize(
    ("algorithm", "norm_obs", "cause"),
    [
        (PPO, True, "zip was trained under"),
        (PPO, False, "zip was trained under"),
        (DQN, True, "does not say"),
    ],
)
def test_a_normalised_model_is_refused_without_its_statistics(tmp_path, algorithm, norm_obs, cause):
    envs = VecNormalize(make_vec_env("CartPole-v1"), norm_obs=norm_obs)
    model = saved(tmp_path / "m.zip", envs, algorithm, **({"n_epochs": 1} if algorithm is PPO else {}))
    model.learn(2).save(tmp_path / "m.zip")
    with pytest.raises(PeerPLError, match=f"{cause}.* --vecnormalize FILE, or give --vecnormalize none"):
        recorded(tmp_path / "m.zip", "CartPole-v1")
    assert_acts_as(model, *recorded(tmp_path / "m.zip", "CartPole-v1", vecnormalize="none"))


@pytest.mark.parametrize("transposed", [False, True])
def test_a_normalised_grid_has_the_layout_of_the_models_own_space(tmp_path, transposed):
    inner = make_vec_env(lambda: gymnasium.make("Grid-v0"))
    envs = VecNormalize(VecTransposeImage(inner) if transposed else inner)
    envs.obs_rms.update(np.random.default_rng(0).uniform(0, 255, (5, *envs.observation_space.shape)))
    model = saved(tmp_path / "m.zip", envs)
    with pytest.raises(PeerPLError, match="takes observations of"):
        recorded(tmp_path / "m.zip", "Grid-v0")
    envs.save(tmp_path / "vecnormalize.pkl")
    seen, actions = recorded(tmp_path / "m.zip", "Grid-v0", QUIET.replace(trust_pickle=True))
    assert_acts_as(model, envs.normalize_obs(np.moveaxis(seen, 3, 1) if transposed else seen), actions)
    assert len(set(actions)) > 1


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def rewritten(path, **members):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**contents, **members}.items():
            archive.writestr(name, content)


def edit_data(path, **fields):
    """Change entries of the readable copies, or their pickles."""
    with zipfile.ZipFile(path) as archive:
        data = json.loads(archive.read("data"))
    rewritten(path, data=json.dumps({**data, **{key: {**data[key], **new} for key, new in fields.items()}}))


def test_no_code_in_the_zip_is_run(tmp_path):
    saved(path := tmp_path / "m.zip", "CartPole-v1")
    field = {":serialized:": base64.b64encode(pickle.dumps(Explosive())).decode()}
    edit_data(path, policy_class=field, policy_kwargs=field, observation_space=field, action_space=field)
    assert set(recorded(path, "CartPole-v1")[1]) <= {0, 1}
    rewritten(path, **{"policy.pth": pickle.dumps(Explosive(), protocol=2)})
    with pytest.raises(PeerPLError, match="something other than weights"):
        recorded(path, "CartPole-v1")


@pytest.mark.parametrize(
    ("trained_in", "env", "cause"),
    [
        ("CartPole-v1", None, "add --env"),
        ("MountainCar-v0", "Acrobot-v1", r"takes observations of \[2\]"),
        ("CartPole-v1", "Acrobot-v1", r"its actions are Discrete\(2\)"),
        ("CartPole-v1", "Pendulum-v1", "its actions are discrete"),
        ("Switches-v0", "Dials-v0", r"its actions are \[3\]"),
        ("Choices-v0", "Vector-v0", r"observations of MultiDiscrete\(\[3, 4, 2\]\)"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(tmp_path, trained_in, env, cause):
    saved(tmp_path / "m.zip", trained_in)
    with pytest.raises(PeerPLError, match=cause):
        recorded(tmp_path / "m.zip", env)


def test_a_model_with_other_action_bounds_is_refused(tmp_path):
    saved(tmp_path / "m.zip", gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), -1, 1))
    with pytest.raises(PeerPLError, match=r"from -1 to 1, and Pendulum-v1's from -2 to 2.* RescaleAction"):
        recorded(tmp_path / "m.zip", "Pendulum-v1")


def test_a_policy_that_acts_otherwise_with_ppos_weights_is_refused(tmp_path):
    saved(tmp_path / "m.zip", "CartPole-v1")
    edit_data(tmp_path / "m.zip", policy_class={"__module__": "mine"})
    with pytest.raises(PeerPLError, match="from mine, has a _get_action_dist_from_latent of its own"):
        recorded(tmp_path / "m.zip", "CartPole-v1")


def test_a_maskable_model_keeps_to_the_masks(tmp_path):
    saved(tmp_path / "m.zip", "Doors-v0")
    edit_data(tmp_path / "m.zip", policy_class={"__module__": "sb3_contrib.common.maskable.policies"})
    config = peerpl.RecordConfig(env="Doors-v0", episodes=5)
    with peerpl.open_demos(peerpl.record(tmp_path / "m.zip", tmp_path / "d.h5", config)) as demos:
        assert all(one.action_masks[range(10), one.actions].all() for one in demos)


def test_a_maskable_model_has_two_logits_for_each_bit_both_ways(tmp_path):
    model = saved(tmp_path / "m.zip", "Valves-v0", policy=PairedBitsPolicy)
    config = peerpl.RecordConfig(env="Valves-v0", episodes=3, greedy=True)
    demos = peerpl.record(tmp_path / "m.zip", tmp_path / "d.h5", config, runtime=QUIET)
    with peerpl.open_demos(demos) as episodes:
        seen, masks, actions = episodes[0].observations[:10], episodes[0].action_masks, episodes[0].actions

    def best(policy):
        """As MaskablePPO chooses."""
        logits = policy.action_net(policy.mlp_extractor.forward_actor(torch.tensor(seen)))
        return logits.where(torch.tensor(masks), -1e8).reshape(-1, 2, 2).argmax(2).tolist()

    assert best(model.policy) == actions.tolist()
    clone = peerpl.train_bc(demos, tmp_path / "p", peerpl.BCConfig(steps=5, xi=0), runtime=QUIET)
    ours = peerpl.load_policy(clone).predict(seen, deterministic=True, action_masks=masks)[0]
    assert best(PPO.load(peerpl.export(clone, tmp_path / "p.zip", to="sb3")).policy) == ours.tolist()


def test_other_algorithms_are_refused(tmp_path):
    SAC("MlpPolicy", "Pendulum-v1", buffer_size=1, device="cpu").save(tmp_path / "m.zip")
    with pytest.raises(PeerPLError, match="not a PPO, A2C or DQN model"):
        recorded(tmp_path / "m.zip", "Pendulum-v1")
