import queue
import re
import threading
from types import SimpleNamespace

import pytest

import peerpl
from peerpl.runtime import progress


@pytest.mark.parametrize(
    ("times", "counts"), [([600, 601, 1200, 1201], [1, 2, 3, 4]), ([1, 2, 11, 12, 13], [3, 5])]
)
def test_lines_skip_quick_units_but_no_slow_one(monkeypatch, capsys, times, counts):
    now = 0
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now))
    with progress.Progress("study", len(times), "runs") as shown:
        for done, moment in enumerate(times, 1):
            now = moment
            shown.update(done)
    lines = capsys.readouterr().err.splitlines()
    assert [line.split()[1] for line in lines] == [f"{count}/{len(times)}" for count in counts]


def test_the_time_left_does_not_jump_when_runs_end_together(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now))
    with progress.Progress("study", 48, "runs", lanes=2) as shown:
        for populations, moment in enumerate([600, 600, 1200, 1200], 1):
            now = moment
            shown.update(8 * populations)
    assert re.findall(r"ETA 0:(\d+)", capsys.readouterr().err) == ["20", "20", "10", "10"]


@pytest.mark.parametrize("stage", ["evaluate", "record"])
def test_nor_when_episodes_do(monkeypatch, capsys, expert, tmp_path, stage):
    moments = iter([0])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(moments, 600)))
    settings = {"episodes": 8, "num_envs": 4, "max_steps": 3}
    if stage == "record":
        peerpl.record(expert, tmp_path / "demos.h5", peerpl.RecordConfig(**settings))
    else:
        peerpl.evaluate(expert, peerpl.EvaluateConfig(**settings, mode="greedy"))
    assert re.findall(r"ETA (\d:\d+)", capsys.readouterr().err)[:4] == ["0:10"] * 4


def test_the_time_left_leaves_out_a_warm_up(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now))
    with progress.Progress("train-rl", 1000, "steps") as shown:
        for moment, done in [(600, 0), (660, 100)]:
            now = moment
            shown.update(done)
    assert "100/1,000 steps (0:11:00 elapsed, ETA 0:09:00)" in capsys.readouterr().err


def test_a_slow_unit_is_not_silent(monkeypatch):
    lines, threads = queue.Queue(), threading.active_count()
    monkeypatch.setattr(progress, "_MOST_SILENT_SECONDS", 0.01)
    monkeypatch.setattr(progress.Progress, "note", lambda _, line: lines.put(line))
    with progress.Progress("selecting", 4, "runs"):
        assert lines.get(timeout=60).startswith("0/4 runs")
    assert threading.active_count() <= threads
