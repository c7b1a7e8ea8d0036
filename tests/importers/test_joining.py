"""Demonstration files as sources of an import."""

from pathlib import Path

import numpy as np
import pytest

import peerpl
from builders import FORMATS, QUIET, imported, store_of
from peerpl import ImportConfig, PeerPLError, RecordConfig


def log(path, header, rows):
    Path(path).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*.h5")), ids=lambda path: path.name)
def test_a_file_of_any_version_is_copied_whole(path, tmp_path):
    facts, copies = imported(path, tmp_path)
    with peerpl.open_demos(path) as demos, peerpl.open_demos(tmp_path / "imported.h5") as copy:
        assert (copy.env, facts["steps"]) == (demos.env, demos.steps)
        np.testing.assert_equal(store_of(copy).executed, store_of(demos).executed)
        for ours, theirs in zip(copies, demos, strict=True):
            np.testing.assert_equal(vars(ours) | {"executed_actions": None}, vars(theirs))


def test_a_log_and_recorded_rounds_become_one_file(folder):
    config, parts = RecordConfig(episodes=2), []
    Path("rounds").mkdir()
    log("log.csv", "episode,obs_0,obs_1,obs_2,obs_3,action", [[0, 0.1 * t, 0, 0, 1, t % 2] for t in range(6)])
    assert imported(["log.csv", "rounds"], folder)[0]["steps"] == 6
    for name, supervisor in (("1", lambda _: 1), ("2", lambda seen, proposed: 1 if seen[2] > 0.02 else None)):
        peerpl.record("expert.safetensors", f"rounds/{name}.h5", config, supervisor=supervisor, runtime=QUIET)
        with peerpl.open_demos(f"rounds/{name}.h5") as demos:
            parts.append(store_of(demos))
    facts, episodes = imported(["log.csv", "rounds"], folder)
    assert (facts["env"], facts["episodes"], facts["mean_return"]) == ("CartPole-v1", 5, None)
    assert [one.name for one in episodes[2:4]] == ["rounds/1.h5/1", "rounds/2.h5/0"]
    with peerpl.open_demos("imported.h5") as demos:
        joined = store_of(demos)
    assert joined.is_marked.tolist() == [False, False, False, True, True]
    np.testing.assert_array_equal(joined.executed[6:], np.concatenate([one.executed for one in parts]))
    np.testing.assert_array_equal(joined.actions[6:], np.concatenate([one.actions for one in parts]))


def test_files_of_logs_get_room_for_the_actions_of_all(tmp_path):
    for name, size in (("a", 0.11), ("b", 0.37)):
        rows = [[t // 10, t % 7, size * t] for t in range(40)]
        source, config = (
            log(tmp_path / "log.csv", "episode,obs,action", rows),
            ImportConfig(action_type="continuous"),
        )
        peerpl.import_demos(source, tmp_path / f"{name}.h5", config, runtime=QUIET)
    facts, episodes = imported(tmp_path / "?.h5", tmp_path, demonstrator="source")
    assert facts["env_spec"]["action_space"]["high"] == pytest.approx(0.37 * 39)
    assert (facts["demonstrators"], episodes[-1].demonstrator) == ({"a": 4, "b": 4}, "b")


@pytest.mark.parametrize(
    ("header", "words", "fault"),
    [
        ("episode,obs_y,obs_x,action", "go stop", "has 'obs_y' where another source has 'obs_x'"),
        ("episode,obs_x,obs_y,action", "stop wait", "has 'stop' where another source has 'go'"),
    ],
)
def test_files_that_mean_different_things_are_refused(tmp_path, header, words, fault):
    for name, own, choices in (("a", "episode,obs_x,obs_y,action", "go stop"), ("b", header, words)):
        rows = [[t // 5, t / 3, t % 3 / 2, choices.split()[t % 2]] for t in range(10)]
        config = ImportConfig(observations=own.split(",")[1:3])
        peerpl.import_demos(
            log(tmp_path / "log.csv", own, rows), tmp_path / f"{name}.h5", config, runtime=QUIET
        )
    with pytest.raises(PeerPLError, match=fault):
        imported(tmp_path / "?.h5", tmp_path)


def test_a_flag_that_a_copy_would_ignore_is_refused(demos, biased, tmp_path):
    with pytest.raises(PeerPLError, match="--rewards does not apply to demonstration files"):
        imported(demos, tmp_path, rewards="cost")
    with pytest.raises(PeerPLError, match="differs from the other sources' in its id"):
        imported([demos, biased], tmp_path)


@pytest.mark.parametrize(
    ("column", "marks", "flag"),
    [
        ("intervention", (0, 1), None),
        ("human", (0, 1), "human"),
        ("mode", ("auto", "manual"), "mode = 'manual'"),
    ],
)
def test_a_later_log_adds_takeovers_to_one_without(tmp_path, column, marks, flag):
    rows = [[t // 3, t / 7, t % 2] for t in range(6)]
    first = log(tmp_path / "first.csv", "episode,obs,action", rows)
    later = log(
        tmp_path / "later.csv", f"episode,obs,action,{column}", [[5, *row[1:], marks[row[2]]] for row in rows]
    )
    peerpl.import_demos(first, tmp_path / "a.h5", runtime=QUIET)
    config, options = ImportConfig(intervention=flag), {"schema": tmp_path / "a.h5", "runtime": QUIET}
    peerpl.import_demos([first, later], out := tmp_path / "b.h5", config, **options)
    with peerpl.open_demos(out) as demos:
        assert (demos[0].interventions, demos[2].interventions.tolist()) == (None, [False, True] * 3)
    with pytest.raises(PeerPLError, match="humna"):
        peerpl.import_demos([first, later], out, ImportConfig(intervention="humna"), runtime=QUIET)
