"""Continuous actions: the point head, and bins that follow the data."""

import numpy as np
import onnxruntime
import pytest
from stable_baselines3 import PPO

import peerpl
from builders import QUIET, imported, write_demos
from peerpl import BCConfig, PeerPLError
from peerpl.demos.episode import Episode
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.spec import EnvSpec

RNG = np.random.default_rng(0)
SEEN = RNG.uniform(-1, 1, (3000, 1)).astype("float32")


def cloned(folder, actions, **settings):
    imported({"obs": SEEN, "actions": actions}, folder)
    config = BCConfig(**{"xi": 0, "steps": 300, **settings})
    return peerpl.train_bc(folder / "imported.h5", folder / "p", config, runtime=QUIET)


def predicted(policy):
    return peerpl.load_policy(policy).predict(SEEN)[0]


@pytest.mark.parametrize(("loss", "centre"), [(None, 0.5), ("squared", 0.5 + 0.3 * 2)])
def test_the_point_head_gives_the_median_or_the_mean(tmp_path, loss, centre):
    actions = 0.5 + RNG.normal(0, 0.05, SEEN.shape) + 2 * (RNG.random(SEEN.shape) < 0.3)
    assert predicted(cloned(tmp_path, actions, loss=loss)).mean() == pytest.approx(centre, abs=0.06)


@pytest.mark.parametrize("head", ["point", "bins"])
def test_the_zero_that_most_labels_are_can_be_given(tmp_path, head):
    actions = np.where(SEEN < 0.4, 0, RNG.uniform(-0.3, 1, SEEN.shape))
    idle = predicted(cloned(tmp_path, actions, head=head))[SEEN < 0.3]
    assert np.abs(idle).max() <= (0.03 if head == "point" else 0)


@pytest.mark.parametrize("head", ["point", "bins"])
def test_heavy_tailed_actions_keep_their_sign(tmp_path, head):
    actions = np.tan(1.56 * SEEN)
    assert (np.sign(predicted(cloned(tmp_path, actions, head=head))) == np.sign(actions)).mean() > 0.94


def test_exports_give_a_point_heads_action(tmp_path):
    policy = cloned(tmp_path, np.hstack([SEEN * 30 + 5, np.sign(SEEN)]), steps=50)
    session = onnxruntime.InferenceSession(peerpl.export(policy, tmp_path / "p.onnx", to="onnx"))
    assert [output.name for output in session.get_outputs()] == ["action"]
    model = PPO.load(peerpl.export(policy, tmp_path / "p.zip", to="sb3"), device="cpu")
    for actions in (session.run(None, {"observation": SEEN})[0], model.predict(SEEN)[0]):
        np.testing.assert_allclose(actions, predicted(policy), atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"xi": 0.5, "head": "point"}, "xi above 0 needs labels"),
        ({"head": "bins", "loss": "l1"}, "the head bins does not take the loss l1"),
    ],
)
def test_a_head_refuses_what_it_cannot_train_with(tmp_path, settings, cause):
    with pytest.raises(PeerPLError, match=cause):
        cloned(tmp_path, SEEN, **settings)


def test_an_action_that_never_varies_is_given_as_it_is(tmp_path):
    env = EnvSpec(
        id=None,
        observation_space=BoxSpace(shape=(1,), dtype="float32"),
        action_space=BoxSpace(shape=(2,), dtype="float32", low=-1, high=1),
    )
    demos = write_demos(tmp_path / "d", env, [Episode(stored=SEEN, actions=SEEN * np.float32([1, 0]))])
    policy = peerpl.train_bc(demos, tmp_path / "p", BCConfig(xi=0, steps=20), runtime=QUIET)
    assert np.abs(predicted(policy)[:, 1]).max() < 1e-8
