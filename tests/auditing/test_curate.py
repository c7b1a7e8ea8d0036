import json
import shlex
from dataclasses import replace

import numpy as np
import pytest

import peerpl
from builders import QUIET
from crews import crew, spoiled
from peerpl.demos.episode import Episode
from peerpl.demos.store import open_store
from peerpl.demos.writer import write_demos
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.spec import EnvSpec
from peerpl.offline.ranking.idling import Idle, idle_steps, trimmed

LINE = BoxSpace(shape=(1,), dtype="float32")


def episodes_of(path):
    with peerpl.open_demos(path) as demos:
        return list(demos)


def test_weak_episodes_and_idle_steps_go_and_the_rest_is_as_it_was(tmp_path, cli):
    source = spoiled(tmp_path / "d.h5", idle=10, camera=True)
    before, outcome = source.read_bytes(), cli("curate", source, "--out", tmp_path / "better.h5")
    command = shlex.split(outcome.out.splitlines()[-1])
    flags = dict(zip(command[1::2], command[2::2], strict=True))
    assert (flags["--root"], flags["--operation.episode_indices"]) == ("FOLDER", "[103, 107, 111]")
    listed = json.loads((tmp_path / "better.curation.json").read_text())
    reasons = {one["episode"]: one["reason"] for one in listed["dropped"]}
    assert (reasons[3], reasons[11], sorted(reasons)) == ("jerky actions", "unfinished", [3, 7, 11])
    assert [(one["episode"], one["idle_start"], one["idle_end"]) for one in listed["trimmed"]] == [(5, 10, 8)]
    kept, original = episodes_of(tmp_path / "better.h5"), episodes_of(source)
    assert sum(map(len, kept)) == listed["kept_steps"]
    for episode in kept:
        same, steps = original[episode.episode_index - 100], np.s_[:]
        if episode.episode_index == 105:
            steps = np.r_[10:41, 49]
        np.testing.assert_array_equal(episode.stored, same.stored[steps])
        np.testing.assert_array_equal(episode.actions, same.actions[steps])
    assert "is also an input" in cli("curate --force", source, "--out", source).err
    assert source.read_bytes() == before


def test_a_share_can_be_kept_and_a_recordings_true_actions_stay(tmp_path):
    steps = np.float32(np.arange(6)[:, None])
    played = [
        Episode(stored=steps, actions=steps, clean_actions=-steps, rewards=np.full(6, total / 6))
        for total in (6, 24, 12, 18)
    ]
    env = EnvSpec(id=None, observation_space=LINE, action_space=LINE)
    write_demos(tmp_path / "d", played, env, {}, "clean_actions")
    done = peerpl.curate(tmp_path / "d", tmp_path / "e", peerpl.CurateConfig(keep=0.5), runtime=QUIET)
    assert ([one["return"] for one in done["dropped"]], done["episode_indices"]) == ([6, 12], None)
    with open_store(tmp_path / "e", QUIET) as store:
        assert store.returns == [24, 18]
        np.testing.assert_array_equal(store.executed, -store.actions)
    write_demos(tmp_path / "d", [replace(one, rewards=None) for one in played], env, {})
    with pytest.raises(peerpl.PeerPLError, match="nothing to rank"):
        peerpl.curate(tmp_path / "d", tmp_path / "e", peerpl.CurateConfig(keep=0.5), runtime=QUIET)


def test_corrections_are_neither_dropped_nor_cut(tmp_path):
    """Episode 3 jitters, and 5 idles at both ends. Here a supervisor did that."""
    with peerpl.open_demos(spoiled(tmp_path / "d", idle=10)) as demos:
        played, env = list(demos), demos.env
    for number in (3, 5):
        played[number] = replace(played[number], interventions=np.ones(len(played[number]), bool))
    write_demos(tmp_path / "marked", played, env, {})
    done = peerpl.curate(tmp_path / "marked", tmp_path / "e", runtime=QUIET)
    assert (sorted(one["episode"] for one in done["dropped"]), done["trimmed"]) == ([7, 11], [])
    assert sum(one.interventions.sum() for one in episodes_of(tmp_path / "e")[3:6:2]) == 30 + 50


@pytest.mark.parametrize(("keep", "kept"), [(0.25, [0, 2]), (0.75, [0, 2, 3])])
def test_corrections_come_first_in_a_share_and_may_exceed_it(tmp_path, keep, kept):
    steps = np.float32(np.arange(6)[:, None])
    played = [
        Episode(stored=steps, actions=steps, rewards=np.full(6, pay), interventions=steps[:, 0] == at)
        for pay, at in ((0.0, 3), (1.0, -1), (2.0, 3), (3.0, -1))
    ]
    write_demos(tmp_path / "d", played, EnvSpec(id=None, observation_space=LINE, action_space=LINE), {})
    peerpl.curate(tmp_path / "d", tmp_path / "e", peerpl.CurateConfig(keep=keep), runtime=QUIET)
    assert [one.rewards[0] for one in episodes_of(tmp_path / "e")] == kept


@pytest.mark.parametrize(("ending", "end"), [(None, 5), ("terminated", 0), ("truncated", 0)])
def test_holding_nearly_still_is_idle_unless_it_may_be_the_task(tmp_path, ending, end):
    path = np.float32(np.r_[np.arange(10), 10 + 0.01 * np.arange(9)][:, None])
    held = Episode(stored=path, actions=path[:-1], rewards=-np.arange(18.0), ending=ending)
    others = [Episode(stored=path[:n], actions=path[:n]) for n in (8, 9)]
    frozen = replace(others[0], stored=0 * path[:8], actions=0 * path[:8])
    env = EnvSpec(id=None, observation_space=LINE, action_space=LINE)
    write_demos(tmp_path / "d", [held, *others, frozen], env, {})
    with open_store(tmp_path / "d", QUIET) as store:
        found = idle_steps(store, np.arange(store.reader.steps))
    assert found == {3: Idle(throughout=True)} | ({0: Idle(0, end)} if end else {})
    cut = trimmed(replace(held, propensities=np.arange(18) / 17, interventions=path[1:, 0] > 0), Idle(0, end))
    assert (len(cut.propensities), len(cut.interventions), cut.propensities[-1]) == (18 - end, 18 - end, 1)
    assert (len(cut), len(cut.stored), cut.rewards[-1], cut.stored[-1]) == (18 - end, 19 - end, -17, path[-1])


@pytest.mark.parametrize(
    ("moving", "still", "progress", "idle"),
    [
        (0, 1, False, {}),  # paid for holding
        (1, 1, False, {}),  # for staying alive
        (-1, 0, False, {}),  # spared a cost
        (-1, -1, False, {0: Idle(7, 5)}),
        (0, 0, False, {0: Idle(7, 5)}),
        (0.5, 0.2, True, {0: Idle(7, 5)}),  # merely not at the worst place
    ],
)
def test_a_step_that_does_the_task_is_not_idle(tmp_path, moving, still, progress, idle):
    paths = [np.float32(np.pad(np.arange(10), pad, "edge")[:, None]) for pad in (7, 0, 1)]
    played = [
        Episode(stored=one, actions=one, rewards=np.where(one[:, 0] % 9, moving, still) * 1.0)
        for one in paths
    ]
    write_demos(
        tmp_path / "d",
        played,
        EnvSpec(id=None, observation_space=LINE, action_space=LINE, progress=progress),
        {},
    )
    with open_store(tmp_path / "d", QUIET) as store:
        assert idle_steps(store, np.arange(store.reader.steps)) == idle


@pytest.mark.parametrize(("paid", "idle"), [([9], {0: Idle(0, 17)}), ([14, 22], {})])
def test_a_hold_that_pays_now_and_then_is_not_idle_in_between(tmp_path, paid, idle):
    path = np.float32(np.arange(30).clip(max=9)[:, None])
    held = Episode(stored=path, actions=path, rewards=np.isin(np.arange(30), paid) * 1.0)
    others = [Episode(stored=path[:n], actions=path[:n], rewards=np.zeros(n)) for n in (8, 9)]
    env = EnvSpec(id=None, observation_space=LINE, action_space=LINE)
    write_demos(tmp_path / "d", [held, *others], env, {})
    with open_store(tmp_path / "d", QUIET) as store:
        assert idle_steps(store, np.arange(store.reader.steps)) == idle


def test_the_audit_ranks_demonstrators_and_shows_them_side_by_side(tmp_path, cli):
    demos = crew(tmp_path / "d", ["noisy <b>", "good"])
    found = json.loads(cli("inspect --audit --json --folds 2 --steps 5 --out", tmp_path / "a", demos).out)[
        "audit"
    ]
    best, worse = found["demonstrators"]
    assert (best["name"], best["weight"], worse["standing"]) == ("good", 1, "clearly worse")
    assert worse["confidence"] > 0.99
    assert [one["demonstrator"] for one in found["episodes"]] == ["good"] * 8 + ["noisy <b>"] * 8
    page = (tmp_path / "a").read_text()
    assert ("noisy <b>" in page, "noisy &lt;b&gt;" in page, page.count('class="small"')) == (False, True, 2)
