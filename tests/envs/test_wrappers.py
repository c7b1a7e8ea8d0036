"""Stored wrappers play as Gymnasium's own do, under either version's names."""

import json
import sys
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers as theirs
from gymnasium.envs.registration import WrapperSpec

from peerpl.envs.registry import make_simulator, resolve
from peerpl.envs.spec import Wrapper
from peerpl.envs.wrappers import recorded
from peerpl.errors import NotInstalledError, UnplayableError

IS_OLD = gymnasium.__version__.startswith("0.")
Stack = theirs.FrameStack if IS_OLD else theirs.FrameStackObservation
Grey = theirs.GrayScaleObservation if IS_OLD else theirs.GrayscaleObservation


class Colours(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(0)[0], {}

    def step(self, action):
        return self.np_random.integers(255, size=(8, 8, 3), dtype=np.uint8), 0.0, False, False, {}


@pytest.mark.parametrize(
    ("env_id", "wrap"),
    [
        ("Pendulum-v1", lambda env: theirs.RescaleAction(env, -1.0, 1.0)),
        ("Pendulum-v1", theirs.ClipAction),
        ("CartPole-v1", lambda env: theirs.FlattenObservation(Stack(env, 3))),
        ("CartPole-v1", lambda env: Stack(theirs.RecordEpisodeStatistics(env), 2)),
        ("CartPole-v1", theirs.TimeAwareObservation),
        ("Reach-v0", lambda env: theirs.FlattenObservation(theirs.FilterObservation(env, ["goal"]))),
        ("Colours-v0", lambda env: Grey(theirs.ResizeObservation(env, (4, 4)))),
    ],
)
def test_a_recorded_wrapper_gives_the_same_steps(monkeypatch, env_id, wrap):
    spec = gymnasium.envs.registration.EnvSpec("Colours-v0", Colours)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    env = wrap(gymnasium.make(env_id, disable_env_checker=True))
    stored = recorded(json.loads(json.dumps([vars(one) for one in env.spec.additional_wrappers])))
    env.action_space.seed(0)
    with closing(make_simulator(resolve(env_id, {}, stored))) as simulator:
        np.testing.assert_allclose(simulator.reset(1), env.reset(seed=1)[0][:], rtol=1e-6)
        for action in [env.action_space.sample() for _ in range(3)]:
            simulator.send(action)
            (seen, reward, *_), (expected, expected_reward, *_) = simulator.receive(), env.step(action)
            np.testing.assert_allclose(seen, expected[:], rtol=1e-6)
            assert reward == pytest.approx(expected_reward)


@pytest.mark.parametrize(
    "spec",
    [
        {"name": "FrameStack", "kwargs": {"num_stack": 3, "lz4_compress": False}},
        {"name": "FrameStackObservation", "kwargs": {"stack_size": 3, "padding_type": "reset"}},
    ],
)
def test_either_versions_name_works(spec):
    assert resolve("CartPole-v1", {}, recorded([spec])).observation_space.shape == (3, 4)


def test_an_argument_that_the_installed_version_lacks_is_not_dropped():
    stack = [Wrapper(name="FrameStackObservation", kwargs={"stack_size": 2, "padding_type": "zero"})]
    if IS_OLD:
        with pytest.raises(NotInstalledError, match="needs a newer Gymnasium"):
            resolve("CartPole-v1", {}, stack)
    else:
        assert make_simulator(resolve("CartPole-v1", {}, stack)).reset(0)[0].tolist() == [0] * 4


def test_a_wrapper_that_the_environment_has_already_is_not_applied_twice(monkeypatch):
    own = WrapperSpec(
        Stack.__name__, f"gymnasium.wrappers:{Stack.__name__}", {"num_stack" if IS_OLD else "stack_size": 2}
    )
    entry_point = gymnasium.spec("CartPole-v1").entry_point
    spec = gymnasium.envs.registration.EnvSpec("Stacked-v0", entry_point, additional_wrappers=(own,))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert resolve("Stacked-v0", {}, recorded([vars(own)])).observation_space.shape == (2, 4)
    assert resolve("Stacked-v0", {}, recorded([vars(own)] * 2)).observation_space.shape == (2, 2, 4)


@pytest.mark.parametrize(
    ("name", "module"),
    [("NormalizeObservation", "gymnasium.wrappers"), ("RecordVideo", "this"), ("ClipAction", "this")],
)
def test_any_other_wrapper_is_refused_and_not_imported(name, module):
    with pytest.raises(UnplayableError, match=f"cannot apply the wrappers .*{name}"):
        resolve("Pendulum-v1", {}, recorded([{"name": name, "entry_point": f"{module}:{name}"}]))
    assert "this" not in sys.modules
