"""Files whose episodes cannot be held out as they are: one long series, and decisions that recur."""

import numpy as np
import pytest

import peerpl
from builders import QUIET
from peerpl.demos.episode import Episode, Episodes
from peerpl.demos.sampler import window
from peerpl.demos.store import open_store
from peerpl.demos.writer import write_demos
from peerpl.envs.spaces import BoxSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec

ENV = EnvSpec(
    id=None,
    observation_space=BoxSpace(shape=(1,), dtype="float32"),
    action_space=DiscreteSpace(n=2),
    unflagged="truncated",
)
BRIEF = peerpl.BCConfig(steps=2, xi=0, hidden=())


def series(path, lengths, **declared):
    """Observation i of the file is i."""
    steps = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    episodes = [Episode(stored=np.float32(own)[:, None], actions=own % 2, rewards=own / 1) for own in steps]
    write_demos(path, episodes, ENV.model_copy(update=declared), {})
    return path


@pytest.mark.parametrize(
    ("lengths", "declared", "expected"),
    [
        ([325], {}, [16] * 19 + [21]),
        ([5, 330], {}, [5] + [16] * 20 + [10]),
        ([300], {}, [300]),
        ([200] * 3, {}, [200] * 3),
        ([5, 330], {"step_limit": 330}, [5, 330]),
        ([5, 330], {"unflagged": "terminated"}, [5, 330]),
    ],
)
def test_only_a_series_is_split(tmp_path, lengths, declared, expected):
    with open_store(series(tmp_path / "d", lengths, **declared), QUIET) as store:
        assert store.lengths.tolist() == expected
        assert (store.summary.episodes, sum(store.returns)) == (len(lengths), sum(range(sum(lengths))))


def test_learning_follows_a_series_across_its_blocks(tmp_path):
    with open_store(series(tmp_path / "d", [5, 330]), QUIET) as store:
        steps = np.array([4, 20, 334])
        assert store.observations(steps, after=True).ravel().tolist() == [4, 21, 334]
        assert window(store, steps, -1, 2).tolist() == [[3, 4, 4], [19, 20, 21], [333, 334, 334]]
        assert not store.is_terminal.any()


def test_a_clone_of_a_series_is_judged_on_the_blocks_that_it_held_out(tmp_path):
    policy = peerpl.train_bc(series(tmp_path / "d", [320]), tmp_path / "p", BRIEF, runtime=QUIET)
    scores = peerpl.evaluate_on_demos(policy, tmp_path / "d", runtime=QUIET)
    assert (scores["episodes"], scores["steps"], scores["trained_on"]) == (2, 32, 18)
    longer = peerpl.evaluate_on_demos(policy, series(tmp_path / "e", [400]), runtime=QUIET)
    assert (longer["episodes"], longer["trained_on"]) == (7, 18)


def test_a_series_that_loses_no_block_stays_whole(tmp_path):
    config = peerpl.CurateConfig(keep=1)
    peerpl.curate(series(tmp_path / "d", [320]), tmp_path / "kept", config, runtime=QUIET)
    with peerpl.open_demos(tmp_path / "kept") as kept:
        assert list(map(len, kept)) == [320]


def test_decisions_without_an_observation_are_held_out_by_their_places(tmp_path):
    for name, count in (("d", 200), ("next week", 100)):
        ones = np.ones(count, int)
        given = Episodes(
            lengths=ones,
            has_final=ones == 0,
            endings=ones,
            stored=np.zeros((count, 1), np.float32),
            actions=np.arange(count) % 2,
        )
        write_demos(tmp_path / name, [given], ENV, {})
    policy = peerpl.train_bc(tmp_path / "d", tmp_path / "p", BRIEF, runtime=QUIET)
    own, later = (
        peerpl.evaluate_on_demos(policy, tmp_path / one, runtime=QUIET) for one in ("d", "next week")
    )
    assert (own["episodes"], own["trained_on"], later["episodes"]) == (20, 180, 100)
