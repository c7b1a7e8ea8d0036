"""A policy that was trained with a task field, in a simulator."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import peerpl
from builders import QUIET
from peerpl import EvaluateConfig, PeerPLError
from peerpl.envs.field_types import Action, Field
from tables import cloned, table_env, write_table

TASKS = ("left", "right")


class Errand(gymnasium.Env):
    """One task pays for the level 2, and the other for 7."""

    action_space = spaces.Discrete(8)

    def __init__(self, told="info"):
        self._told, self.observation_space = told, spaces.Box(-1, 1, (1,))
        if told == "observation":
            self.observation_space = spaces.Dict(x=self.observation_space, task=spaces.Text(9))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._task, self._steps = int(self.np_random.integers(2)), 0
        return self._seen(), {"info": {"task": TASKS[self._task]}, "number": {"task": 0}}.get(self._told, {})

    def _seen(self):
        x = np.zeros(1, np.float32)
        return {"x": x, "task": TASKS[self._task]} if self._told == "observation" else x

    def step(self, action):
        self._steps += 1
        return self._seen(), float(action == (2, 7)[self._task]), self._steps == 2, False, {}


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    fields = [Field(name="job", type="category", values=TASKS), Field(name="x")]
    env, task = table_env(fields, [Action(name="a", levels=(2, 7))], task="job"), np.arange(200) % 2
    demos = write_table(tmp_path_factory.mktemp("tasks") / "d.h5", env, np.c_[task, task * 0], 2 + 5 * task)
    cloned(demos, steps=40)
    gymnasium.register("Errand-v0", Errand)
    yield demos.with_suffix(".safetensors")
    del gymnasium.registry["Errand-v0"]


def played(policy, told):
    return peerpl.evaluate(
        policy, EvaluateConfig(env="Errand-v0", env_kwargs={"told": told}, episodes=8), runtime=QUIET
    )


@pytest.mark.parametrize("told", ["info", "observation"])
def test_it_does_each_task(policy, told):
    assert played(policy, told).served().mean == 2


@pytest.mark.parametrize(("told", "cause"), [("never", "needs the task"), ("number", "knows tasks by name")])
def test_a_simulator_that_does_not_name_it_is_refused(policy, told, cause):
    with pytest.raises(PeerPLError, match=cause):
        played(policy, told)
