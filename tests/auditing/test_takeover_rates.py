"""The audit of a file that marks takeovers."""

import numpy as np
import pytest

import peerpl
from builders import QUIET
from peerpl import AuditConfig, ImportConfig
from peerpl.auditing.takeovers import takeover_findings
from peerpl.demos.store import open_store


def log(path, marks, seed=0, steps=200):
    """Episodes of 20 steps, in which the speed is 9 at every tenth. `marks` takes those and the steps."""
    rng, at = np.random.default_rng(seed), np.arange(steps)
    speed = np.where(rng.permutation(at) % 10 == 0, 9, at % 3)
    columns = {"episode": at // 20, "obs_speed": speed, "obs_tilt": rng.random(steps), "action": at % 2}
    columns |= {"reward": np.ones(steps)} | ({"intervention": marks(speed, at)} if marks else {})
    np.savetxt(path, np.column_stack([*columns.values()]), "%g", ",", header=",".join(columns), comments="")
    return path


def findings(sources, folder, **settings):
    peerpl.import_demos(sources, folder / "d.h5", ImportConfig(**settings), runtime=QUIET)
    with open_store(folder / "d.h5", QUIET) as store:
        return takeover_findings(store)


def test_each_source_with_marks_is_a_round(tmp_path):
    logs = [
        log(tmp_path / "shown.csv", None),
        log(tmp_path / "<1>.csv", lambda _, at: at % 10 < 3, 1),
        log(tmp_path / "2.csv", lambda _, at: at % 40 == 5, 2),
    ]
    assert [tuple(dict(one).values()) for one in findings(logs, tmp_path).rounds] == [
        ("<1>.csv", 10, 200, 20, 100, 0.3, 0, 20),
        ("2.csv", 10, 200, 5, 25, 0.025, 0.5, 20),
    ]
    page = tmp_path / "audit.html"
    found = peerpl.audit(tmp_path / "d.h5", AuditConfig(steps=2, folds=2), out=page, runtime=QUIET)
    assert found["audit"]["takeovers"]["count"] == 25
    assert "100.0 in 1,000 steps at first, and 25.0 at last" in page.read_text()
    assert "&lt;1&gt;.csv" in page.read_text()


def test_a_lone_log_beside_a_demonstration_file_is_a_round_too(tmp_path):
    peerpl.import_demos(log(tmp_path / "a.csv", lambda _, at: at == 3), tmp_path / "a.h5", runtime=QUIET)
    found = findings([tmp_path / "a.h5", log(tmp_path / "b.csv", None, 1)], tmp_path)
    assert [(one.name, one.takeovers) for one in found.rounds] == [("a.h5", 1)]
    found = findings([tmp_path / "a.h5", log(tmp_path / "b.csv", lambda _, at: at < 0, 1)], tmp_path)
    assert {(one.name, one.takeovers) for one in found.rounds} == {("a.h5", 1), ("b.csv", 0)}


def test_it_names_where_they_begin_unless_that_is_chance(tmp_path):
    (place,) = findings(log(tmp_path / "a.csv", lambda speed, _: speed == 9), tmp_path).places
    assert (place.field, place.low, place.high, place.share_of_takeovers) == ("obs_speed", 9, 9, 1)
    assert place.share_of_steps == pytest.approx(0.1, abs=0.02)
    at_random = findings(
        log(tmp_path / "b.csv", lambda _, at: np.random.default_rng(3).random(200) < 0.1), tmp_path
    )
    assert (at_random.places, at_random.rounds[0].name) == ([], "episodes 0 to 1")


def test_a_series_is_shown_in_parts_of_time(tmp_path):
    source = log(tmp_path / "a.csv", lambda _, at: at % 50 // 10 == 1, steps=500)
    found = findings(source, tmp_path, episodes_by="none")
    assert [(one.name, one.takeovers) for one in found.rounds[3:]] == [
        ("steps 300 to 399", 2),
        ("steps 400 to 499", 2),
    ]
    assert found.cloned_with == "leave-out"
    assert findings(log(tmp_path / "b.csv", None), tmp_path) is None
