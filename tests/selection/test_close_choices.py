import pytest

import peerpl
from builders import QUIET
from peerpl.selection.scorers import Returns, Score

SMALL = peerpl.CompareConfig(
    steps=1,
    hidden=(),
    methods=["peer"],
    xis=[1],
    seeds=1,
    selection_seeds=2,
    selection_episodes=3,
    score="max",
)


@pytest.mark.parametrize(
    ("gains", "selected"),
    [
        pytest.param([5, -3, 4, 4], "PeerBC xi=1", id="ahead, with one bad seed"),
        pytest.param([9, 1, -6, -4], "BC", id="level, with one lucky seed"),
        pytest.param([20, 21], "PeerBC xi=1", id="clearly ahead"),
        pytest.param([0, 0], "BC", id="tied"),
        pytest.param([1, -4], "BC", id="behind"),
    ],
)
def test_only_a_close_choice_gets_more_seeds_and_episodes(
    biased, tmp_path, done, monkeypatch, gains, selected
):
    played = {}

    def score(trial, mode):
        if trial.reported:
            return Score(0)
        played[trial.train.seed] = trial.selection.episodes
        return Score(gains[trial.train.seed - 1000] * (trial.candidate != "bc") - 100 * (mode == "sampled"))

    monkeypatch.setattr(
        Returns, "score", lambda _, actors, trials, mode, reported: [score(one, mode) for one in trials]
    )
    metrics = peerpl.compare(biased, tmp_path, SMALL, runtime=QUIET)
    assert (metrics["selected"]["name"], metrics["seeds_tried"]["BC"]) == (selected, len(gains))
    assert list(played.values()) == [3, 3, 6, 6][: len(gains)]
