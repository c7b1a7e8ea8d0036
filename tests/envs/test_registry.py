import gymnasium
import numpy as np
import pytest

from peerpl import PeerPLError
from peerpl.envs.registry import environment_for, make_simulator, resolve
from peerpl.envs.spec import EnvSpec
from peerpl.envs.vector import make_training_envs


def test_spec_survives_json_with_infinite_bounds():
    spec = resolve("CartPole", {"max_episode_steps": 7})
    assert spec.id == "CartPole-v1"
    assert EnvSpec.model_validate_json(spec.model_dump_json()) == spec


@pytest.mark.parametrize(
    ("name", "env_id", "sticky"),
    [
        ("Pong", "PongNoFrameskip-v4", 0),
        ("PongNoFrameskip-v0",) * 2 + (0.25,),
        ("ALE/Pong-v5",) * 2 + (0.25,),
    ],
)
def test_atari_names_skip_four_frames_once(name, env_id, sticky):
    spec = resolve(name, {})
    assert (spec.id, spec.atari.frameskip, spec.atari.repeat_action_probability) == (env_id, 4, sticky)
    assert (spec.observation_space.shape, spec.action_space.n) == ((4, 84, 84), 6)


def test_acrobot_plays_as_in_gymnasium():
    simulator, env = make_simulator(resolve("Acrobot-v1", {})), gymnasium.make("Acrobot-v1")
    np.testing.assert_array_equal(simulator.reset(3), env.reset(seed=3)[0])
    simulator.send(2)
    np.testing.assert_array_equal(simulator.receive().observation, env.step(2)[0])


def test_an_id_never_imports_a_module(tmp_path, monkeypatch):
    (tmp_path / "intruder.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(PeerPLError, match="--import"):
        resolve("intruder:CartPole-v1", {})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("trained", "name", "kwargs", "setting"),
    [
        ("CartPole-v1", "Acrobot-v1", {}, "observation space"),
        ("Pong", "Breakout", {}, "action space"),
        ("Pong", "SpaceInvaders", {}, "Atari game"),
        ("Pong", None, {"frameskip": 2}, "frameskip"),
    ],
)
def test_a_mismatch_names_the_setting(trained, name, kwargs, setting):
    with pytest.raises(PeerPLError, match=f"does not fit .* its {setting} is"):
        environment_for(resolve(trained, {}), name, kwargs, sticky=False)


def test_naming_a_policys_own_environment_keeps_its_arguments():
    trained = resolve("FrozenLake-v1", {"is_slippery": False})
    assert environment_for(trained, "FrozenLake", {}, sticky=False) == trained


def test_training_envs_report_a_time_limit_for_bootstrapping():
    envs = make_training_envs(resolve("CartPole-v1", {"max_episode_steps": 2}), 2, threads=1)
    envs.reset()
    envs.step(np.array([1, 1]))
    observations, _, done, infos = envs.step(np.array([1, 1]))
    assert done.all()
    assert envs.returns == [2, 2]
    assert infos[0]["TimeLimit.truncated"]
    assert infos[0]["terminal_observation"][1] > 0.3 > abs(observations[0][1])
