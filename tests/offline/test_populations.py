import json

import numpy as np
import pytest
import torch

import peerpl
from builders import QUIET, actor_weights
from peerpl import BCConfig, StudyConfig
from peerpl.errors import DivergedError
from peerpl.runtime.calls import Call
from peerpl.selection.train_bc import train_together

BRIEF = BCConfig(steps=60, xi=0.5)
MEMBERS = [
    BRIEF,
    BRIEF.replace(xi=0, seed=1, top=0.5),
    BRIEF.replace(xi=0, seed=2, method="gce"),
    BRIEF.replace(xi=1, seed=3, xi_schedule="triangular", validation=0.3),
]


def together(demos, folder, configs):
    calls = [Call({"demos": demos}, folder / str(number), config) for number, config in enumerate(configs)]
    return train_together(calls, QUIET), [call.out for call in calls]


def test_a_member_trains_as_it_would_alone(demos, tmp_path):
    for config, path in zip(MEMBERS, together(demos, tmp_path, MEMBERS)[1], strict=True):
        alone = peerpl.train_bc(demos, tmp_path / "alone", config, runtime=QUIET)
        torch.testing.assert_close(actor_weights(path), actor_weights(alone), atol=1e-5, rtol=0)
        assert peerpl.inspect(path)["curve"][-1] == pytest.approx(
            peerpl.inspect(alone)["curve"][-1], abs=1e-5
        )


def test_a_member_that_diverges_leaves_its_neighbours_as_they_were(demos, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "peerpl.offline.learners.losses._frequencies",
        lambda _, __, draws: [np.nan if draws.steps.size < half else 0.5] * 2,
    )
    half = 0.8 * peerpl.inspect(demos)["steps"]
    errors, paths = together(demos, tmp_path / "again", [BRIEF.replace(xi=0), MEMBERS[1]])
    assert [type(error) for error in errors] == [type(None), DivergedError]
    alone = peerpl.train_bc(demos, tmp_path / "alone", BRIEF.replace(xi=0), runtime=QUIET)
    torch.testing.assert_close(actor_weights(paths[0]), actor_weights(alone), atol=1e-5, rtol=0)
    assert not paths[1].exists()


def test_a_study_gives_a_worker_whole_populations_and_scores_each_as_alone(
    demos, tmp_path, monkeypatch, done
):
    sizes, train = [], train_together
    monkeypatch.setattr(
        "peerpl.selection.train_bc.train_together",
        lambda calls, runtime: sizes.append(len(calls)) or train(calls, runtime),
    )
    grid = {"xi": [0, 0.5], "seed": [0, 1], "lr": [0.01, 0.02]}
    config = StudyConfig(
        stage="train-bc", input=demos, settings={"steps": 20}, grid=grid, evaluate={"episodes": 3}
    )
    runs = peerpl.study(tmp_path, config, runtime=QUIET).runs
    assert sizes == [4, 4]
    policy, scores = (tmp_path / name for name in runs[-1].files)
    alone = peerpl.evaluate(policy, config.evaluate, runtime=QUIET)
    assert [json.loads(scores.read_text())[mode]["returns"] for mode in ("greedy", "sampled")] == [
        alone.greedy.returns,
        alone.sampled.returns,
    ]
