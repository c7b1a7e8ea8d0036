"""Outside experts act here exactly as they do in stable-baselines3."""

import base64
import json
import pickle
import zipfile

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import peerpl
from builders import QUIET
from peerpl import PeerPLError


def saved(path, env, algorithm=PPO, policy="MlpPolicy", **options):
    model = algorithm(policy, env, seed=0, device="cpu", **options)
    torch.nn.init.normal_(model.policy.action_net.weight, std=0.3)
    model.save(path)
    return model


def recorded(path, env, runtime=QUIET, vecnormalize=None, **settings):
    config = peerpl.RecordConfig(**{"env": env, "episodes": 3, "max_steps": 20, "greedy": True, **settings})
    with peerpl.open_demos(
        peerpl.record(path, path.with_name("d.h5"), config, vecnormalize=vecnormalize, runtime=runtime)
    ) as demos:
        return np.concatenate([e.observations[:-1] for e in demos]), np.concatenate(
            [e.actions for e in demos]
        )


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("CartPole-v1", {}),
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
        ("Lamp-v0", {"n_steps": 64}),
        (
            "Lamp-v0",
            {"n_steps": 64, "policy": "CnnPolicy", "policy_kwargs": {"share_features_extractor": False}},
        ),
    ],
)
def test_greedy_actions_are_the_models_own(tmp_path, env, options):
    model = saved(tmp_path / "m.zip", env, **options)
    observations, actions = recorded(tmp_path / "m.zip", env)
    np.testing.assert_allclose(actions, model.predict(observations, deterministic=True)[0], atol=1e-5)


def test_a_gaussian_samples_with_its_own_deviation(tmp_path, cli):
    model = saved(tmp_path / "m.zip", "Pendulum-v1", policy_kwargs={"log_std_init": np.log(0.05)})
    observations, actions = recorded(tmp_path / "m.zip", "Pendulum-v1", greedy=False, max_steps=200)
    errors = (actions - model.predict(observations, deterministic=True)[0])[np.abs(actions) < 1.7]
    assert errors.std() == pytest.approx(0.05, rel=0.15)
    scores = json.loads(cli("evaluate --env Pendulum-v1 --episodes 1 --json", tmp_path / "m.zip").out)
    assert scores["sampled"]["entropy"] == pytest.approx(np.log(0.05 * np.sqrt(2 * np.pi * np.e)))
    assert scores["sampled"]["top_probability"] is None


def test_a_vecnormalize_file_is_never_ignored(tmp_path):
    envs = VecNormalize(DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]), clip_obs=1.5)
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


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def rewritten(path, **members):
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**contents, **members}.items():
            archive.writestr(name, content)


def test_no_code_in_the_zip_is_run(tmp_path):
    saved(path := tmp_path / "m.zip", "CartPole-v1")
    field = {":serialized:": base64.b64encode(pickle.dumps(Explosive())).decode()}
    rewritten(
        path, data=json.dumps({"policy_class": field, "policy_kwargs": field, "observation_space": field})
    )
    assert set(recorded(path, "CartPole-v1")[1]) <= {0, 1}
    rewritten(path, **{"policy.pth": pickle.dumps(Explosive(), protocol=2)})
    with pytest.raises(PeerPLError, match="something other than weights"):
        recorded(path, "CartPole-v1")


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (None, "add --env"),
        ("Acrobot-v1", r"takes observations of \[4\]"),
        ("Pendulum-v1", "its actions are discrete"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(tmp_path, env, cause):
    saved(tmp_path / "m.zip", "CartPole-v1")
    with pytest.raises(PeerPLError, match=cause):
        recorded(tmp_path / "m.zip", env)


def test_other_algorithms_are_refused(tmp_path):
    DQN("MlpPolicy", "CartPole-v1", buffer_size=1, device="cpu").save(tmp_path / "m.zip")
    with pytest.raises(PeerPLError, match="not a PPO or A2C model"):
        recorded(tmp_path / "m.zip", "CartPole-v1")
