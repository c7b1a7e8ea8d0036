import numpy as np
import pytest
import safetensors.numpy
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticCnnPolicy

import peerpl
from builders import edited_checkpoint, write_policy
from peerpl import PeerPLError
from peerpl.envs.registry import resolve
from peerpl.policies.header import architecture_for
from peerpl.policies.sb3.policy import SB3Policy


def test_the_cnn_computes_what_sb3s_does():
    env = resolve("Pong", {})
    spaces_and_rate = spaces.Box(0, 255, (4, 84, 84), np.uint8), spaces.Discrete(6), lambda _: 0
    network = SB3Policy(*spaces_and_rate, env=env, architecture=architecture_for(env, (), critic=True))
    stock = ActorCriticCnnPolicy(*spaces_and_rate)
    stock.load_state_dict(network.state_dict())
    frames = torch.randint(256, (5, 4, 84, 84), dtype=torch.uint8)
    torch.testing.assert_close(network(frames, deterministic=True), stock(frames, deterministic=True))
    torch.testing.assert_close(network.predict_values(frames), stock.predict_values(frames))
    logits = network.as_network()(frames).log_softmax(dim=1)
    torch.testing.assert_close(logits, stock.get_distribution(frames).distribution.logits)


def test_predict_has_sb3s_shapes_and_the_environments_actions(tmp_path):
    policy = peerpl.load_policy(write_policy(tmp_path / "p", "Match-v0", [0.7, 0.3, 0]), seed=0)
    action, state = policy.predict(5, deterministic=True)
    assert (action.shape, action, state) == ((), -1, None)
    sampled, _ = policy.predict(np.full(4000, 7))
    assert np.bincount(sampled + 1, minlength=3) / 4000 == pytest.approx([0.7, 0.3, 0], abs=0.03)


@pytest.mark.parametrize(
    ("observation", "cause"), [([0, 0, 0], r"\(4,\), not \(3,\)"), ([0, 0, 0, np.nan], "NaN")]
)
def test_bad_observations(expert, observation, cause):
    with pytest.raises(PeerPLError, match=cause):
        peerpl.load_policy(expert).predict(observation)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda h, w: h.update(format_version=5, novelty=1), "version 5, newer .* upgrade"),
        (lambda h, w: h.pop("env"), "'env' is required"),
        (lambda h, w: h["architecture"].update(hidden=[16384] * 16), "that the file does not hold"),
        (lambda h, w: h["architecture"].update(encoder="os.system"), "architecture.encoder"),
        (lambda h, w: h["architecture"].update(encoder="nature-cnn"), "needs image observations"),
        (lambda h, w: h["env"]["action_space"].update(n=3), r"actor.4.bias is \(2,\), expected \(3,\)"),
        (lambda h, w: w.pop("critic.4.bias"), "critic.4.bias is missing"),
        (lambda h, w: w["actor.4.bias"].fill(np.nan), "actor.4.bias holds NaN"),
        (lambda h, w: w.update({"actor.4.bias": np.zeros(2)}), "type F64"),
    ],
)
def test_faults_are_named(expert, tmp_path, edit, cause):
    with pytest.raises(PeerPLError, match=cause):
        peerpl.load_policy(edited_checkpoint(expert, tmp_path / "p", edit))


def test_damaged_weights_fail_their_checksum(expert, tmp_path):
    (tmp_path / "p").write_bytes(expert.read_bytes()[:-100] + bytes(100))
    with pytest.raises(PeerPLError, match="checksum"):
        peerpl.inspect(tmp_path / "p")


def test_another_programs_safetensors(tmp_path):
    safetensors.numpy.save_file({"w": np.zeros(1)}, tmp_path / "p")
    with pytest.raises(PeerPLError, match="not a policy checkpoint"):
        peerpl.load_policy(tmp_path / "p")
