import subprocess
import sys
from pathlib import Path

import pytest

from builders import QUIET, planned
from peerpl import StudyConfig
from peerpl.execution.jobs import Death
from peerpl.execution.runner import Runner
from processes import run


@pytest.mark.slow
def test_workers_start_when_there_is_work_and_are_kept_between_calls(folder, monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    config = StudyConfig(stage="evaluate", input="expert.safetensors", grid={"episodes": [1, 2]})
    first, second = planned(config, Path("out"))
    with Runner(QUIET, workers=2, most=2) as runner:
        assert list(runner.run([])) == started == []
        assert list(runner.run([first])) == [(first.name, None)]
        assert list(runner.run([second, first])) == [(first.name, None), (second.name, None)]
    assert [process.poll() is not None for process in started] == [True]


@pytest.mark.parametrize(("retries", "sizes"), [(1, [8, 8, 4, 2, 1]), (2, [8, 8, 4, 2, 1, 1])])
def test_a_run_that_kills_its_workers_is_reported_and_its_population_is_not(
    tmp_path, monkeypatch, retries, sizes
):
    settings = {"env": "CartPole-v1", "algo": "dqn", "seeds": 1}
    config = StudyConfig(stage="train-rl", settings=settings, grid={"seed": list(range(8))})
    deadly = []

    def work(pool, waiting):
        while waiting:
            job = waiting.popleft()
            if "seed=3" in job.runs:
                deadly.append(len(job.runs))
            yield job, Death("it died") if "seed=3" in job.runs else dict.fromkeys(job.runs)

    monkeypatch.setattr("peerpl.execution.pool.LocalPool.work", work)
    monkeypatch.setattr("peerpl.execution.pool.LocalPool.retries", retries)
    with Runner(QUIET, workers=1, most=8) as runner:
        results = sorted(runner.run(planned(config, tmp_path)))
    assert results == [
        (f"seed={seed}", "it died, and retrying did not help" if seed == 3 else None) for seed in range(8)
    ]
    assert deadly == sizes


@pytest.mark.slow
def test_ray_is_not_imported_without_an_address():
    code = "import sys, peerpl.studies.study; print('ray' in sys.modules)"
    assert run(sys.executable, "-c", code) == "False\n"
