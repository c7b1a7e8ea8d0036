"""Scores by task, for a policy that always does the first of two."""

import gymnasium
import numpy as np
import pytest

import peerpl
from builders import QUIET
from peerpl.demos.episode import Episode
from peerpl.demos.writer import write_demos
from peerpl.envs.field_types import Field
from peerpl.envs.spaces import BoxSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.reports.scores_text import scores_text

TASKS = ("0", "1")


class Errands(gymnasium.Env):
    """One step, which pays 1 if the action is the task."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (2,)), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = np.float32([self.np_random.random(), self.np_random.integers(2)])
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.seen[1]), True, False, {}


gymnasium.register("Errands-v0", Errands)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    env = EnvSpec(
        id="Errands-v0",
        observation_space=BoxSpace(shape=(2,), dtype="float32"),
        action_space=DiscreteSpace(n=2),
        fields=(Field(name="x"), Field(name="task", type="category", values=TASKS)),
        task="task",
    )
    episodes = [
        Episode(
            stored=np.float32([[number / 200, task]]),
            actions=np.zeros(1, int),
            rewards=np.array([1.0 - task]),
            task=TASKS[task],
            success=not task,
        )
        for number, task in enumerate([0, 1] * 100)
    ]
    write_demos(path := tmp_path_factory.mktemp("tasks") / "d.h5", episodes, env, {})
    return path


def test_inspect(log, cli):
    assert peerpl.inspect(log)["by_task"]["1"] == {
        "episodes": 100,
        "steps": 100,
        "mean_return": 0,
        "success": 0,
    }
    assert ["0", "100", "100", "1.00", "1.00"] in map(str.split, cli(f"inspect {log}").out.splitlines())


def test_rollouts_recordings_and_held_out_scores(log, tmp_path):
    policy = peerpl.train_bc(log, tmp_path / "p", peerpl.BCConfig(steps=20, xi=0, lr=0.1), runtime=QUIET)
    scores = peerpl.evaluate(policy, config := peerpl.EvaluateConfig(episodes=12), runtime=QUIET)
    assert {task: one.mean for task, one in scores.greedy.by_task.items()} == {"0": 1, "1": 0}
    assert ["Task", "Episodes", "Return"] in map(str.split, scores_text(scores, config).splitlines())
    played = peerpl.record(
        policy, tmp_path / "e", peerpl.RecordConfig(episodes=12, greedy=True), runtime=QUIET
    )
    assert [one["mean_return"] for one in peerpl.inspect(played)["by_task"].values()] == [1, 0]
    held_out = peerpl.evaluate_on_demos(policy, log, runtime=QUIET)["by_task"]
    assert [(task, one["policy"]) for task, one in held_out.items()] == [("0", 1), ("1", 1)]
    assert sum(one["episodes"] for one in held_out.values()) == 20


@pytest.mark.parametrize(
    ("scorer", "expected"), [("rollouts", [1, 0]), ("model", [1, 0]), ("agreement", [0, 0])]
)
def test_compare(log, tmp_path, done, scorer, expected):
    played = {"episodes": 12, "selection_episodes": 2} if scorer == "rollouts" else {}
    config = peerpl.CompareConfig(
        scorer=scorer, methods=["bc"], steps=60, lr=0.05, hidden=(), seeds=1, selection_seeds=1, **played
    )
    metrics = peerpl.compare(log, tmp_path, config, runtime=QUIET)
    assert metrics["greedy_bc"]["by_task"] == pytest.approx(dict(zip(TASKS, expected, strict=True)), abs=0.15)
    assert metrics["demonstrations"]["by_task"]["0"]["mean_return"] == 1
    assert "By task" in (tmp_path / "report.html").read_text()
