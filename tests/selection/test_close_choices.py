from statistics import fmean

import pytest

import peerpl
from builders import QUIET
from peerpl.evaluation.race import Race
from peerpl.evaluation.scoring import Lengths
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


def scored(monkeypatch, gains, bc=0, steps=20):
    """Gives PeerBC these gains over BC on the selection seeds. Returns each seed's number of episodes."""
    played = {}

    def score(trial, mode):
        if trial.reported:
            return Score(0, episodes=[0.0])
        played[trial.train.seed] = trial.selection.episodes
        gain = gains[trial.train.seed - 1000] * (trial.candidate != "bc") - 100 * (mode == "sampled")
        return Score(bc + gain, lengths=Lengths(steps, steps))

    monkeypatch.setattr(
        Returns, "score", lambda _, actors, trials, mode, reported: [score(one, mode) for one in trials]
    )
    return played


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
    played = scored(monkeypatch, gains)
    metrics = peerpl.compare(biased, tmp_path, SMALL, runtime=QUIET)
    assert (metrics["selected"]["name"], metrics["seeds_tried"]["BC"]) == (selected, len(gains))
    assert list(played.values()) == [3, 3, 6, 6][: len(gains)]


@pytest.mark.parametrize(
    ("over_log", "score", "steps", "seeds"),
    [(1000, "sum", 20, 2), (50, "sum", 20, 4), (1000, "max", 20, 4), (1000, "sum", 10, 4)],
)
def test_a_close_choice_is_left_where_the_gain_over_the_log_dwarfs_it(
    biased, tmp_path, done, monkeypatch, over_log, score, steps, seeds
):
    """The choice is in doubt by about 10. The log's returns say nothing of another score or step limit."""
    with peerpl.open_demos(biased) as demos:
        scored(monkeypatch, [5, -3, 4, 4], bc=fmean(demos.returns()) + over_log, steps=steps)
    metrics = peerpl.compare(biased, tmp_path, SMALL.replace(score=score, final_episodes=2), runtime=QUIET)
    assert metrics["seeds_tried"]["BC"] == seeds


def test_a_halving_keeps_a_third_of_the_runs_however_many_modes_each_has():
    scores = {
        (run, mode): [run - 20 * (mode == "sampled")] for run in range(13) for mode in ("greedy", "sampled")
    }
    scores[12, "sampled"] = [10.5]
    race = Race(scores, [(0, "greedy")], lambda one: one[0])
    race.halve()
    assert race.running == [*((run, "greedy") for run in (0, 9, 10, 11, 12)), (12, "sampled")]
    race.halve()
    assert [run for run, _ in race.running] == [0, 10, 11, 12, 12]
    assert not race.can_halve


def test_one_bad_seed_does_not_stop_a_promising_policy_that_is_already_trained(
    biased, tmp_path, done, monkeypatch
):
    """Five rivals of 13 pass the first round, and the two at its head are last in the second."""

    def score(trial):
        if trial.trained:
            own = [20, -30, 20, 20] if trial.train.alpha > 0.04 else [-50]
            return Score(own[trial.train.seed % 1000 % 4], episodes=[0.0])
        return Score(float(trial.train.xi), episodes=[0.0])

    monkeypatch.setattr(Returns, "score", lambda _, actors, trials, mode, reported: list(map(score, trials)))
    monkeypatch.setattr("peerpl.selection.train.STOPS", 1)
    monkeypatch.setattr("peerpl.selection.select._MOST_EXTRA_ROUNDS", 0)
    xis = [number / 10 for number in range(1, 10)]
    config = SMALL.replace(methods=["peer", "actor-critic"], xis=xis, selection_seeds=4, selection_episodes=1)
    tried = peerpl.compare(biased, tmp_path, config, runtime=QUIET)["seeds_tried"]
    assert [seeds for name, seeds in sorted(tried.items()) if name.startswith("Actor")] == [1, 1, 4, 4]
