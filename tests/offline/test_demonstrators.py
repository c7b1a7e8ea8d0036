import numpy as np
import pytest
from scipy import stats

from builders import QUIET
from crews import crew, spoiled
from peerpl.config.bc import BCConfig
from peerpl.demos.store import open_store
from peerpl.objectives.standings import standings, usual_range
from peerpl.offline.demonstrators import REASONS, WEAK_WEIGHT, better_demonstrators, ranking_of
from peerpl.offline.weighers import draws_for


def every_step(store):
    return np.arange(store.reader.steps)


def test_the_usual_range_stops_at_a_gap_and_not_within_one_population():
    usual = np.random.default_rng(0).normal(size=60)
    assert usual_range(usual, 0.25, 0).limit > usual.max()
    found = usual_range(np.concatenate([usual, usual + 10, usual + 20]), 0.25, 0)
    assert usual.max() < found.limit < usual.min() + 10
    assert found.centre == np.median(usual)


def test_standings_by_own_episodes_are_welchs_test():
    groups = np.repeat([0, 1], [5, 9])
    values = np.random.default_rng(0).normal(groups, 1 + groups)
    table = standings(values * (groups == [[0], [1]]), groups)
    behind, best = sorted((values[:5], values[5:]), key=np.mean, reverse=True)
    welch = stats.ttest_ind(behind, best, equal_var=False, alternative="greater")
    assert table.confidences.max() == pytest.approx(1 - welch.pvalue)


def test_without_rewards_the_good_one_beats_the_noisy_and_the_consistently_wrong(tmp_path):
    with open_store(crew(tmp_path / "d", ["wrong", "noisy", "good", "shaky"]), QUIET) as store:
        people = ranking_of(store, every_step(store), QUIET).people
        assert (people.basis, people.names[0]) == ("agreement", "good")
        assert better_demonstrators(store, every_step(store), QUIET) == ["good"]
        config = BCConfig(weights=["demonstrator"], xi=0).for_data(store.env, store.reader.steps)
        (draws,) = draws_for(store, every_step(store), [config], QUIET)
        is_good = np.repeat(np.array(store.demonstrators) == "good", store.lengths)
        np.testing.assert_allclose(draws.weights, np.where(is_good, 1, WEAK_WEIGHT))


def test_equals_are_not_ranked_apart(tmp_path):
    with open_store(crew(tmp_path / "d", ["noisy", "noisy too"]), QUIET) as store:
        assert better_demonstrators(store, every_step(store), QUIET) == []
        assert not ranking_of(store, every_step(store), QUIET).is_weak.any()


@pytest.mark.parametrize(("paid", "first"), [("noisy", "noisy"), ("", "good")])
def test_returns_decide_unless_all_earn_alike(tmp_path, paid, first):
    demos = crew(tmp_path / "d", ["good", "noisy"], reward=lambda name: 1 + (name == paid))
    with open_store(demos, QUIET) as store:
        assert better_demonstrators(store, every_step(store), QUIET) == [first]


def test_spoiled_episodes_are_found_for_their_own_reasons(tmp_path):
    with open_store(spoiled(tmp_path / "d"), QUIET) as store:
        ranking = ranking_of(store, every_step(store), QUIET)
    assert np.flatnonzero(ranking.is_weak).tolist() == sorted(ranking.order[-3:]) == [3, 7, 11]
    found = dict(zip(REASONS, ranking.faults, strict=True))
    assert all([found["jerky actions"][3], found["unusual actions"][7], found["unfinished"][11]])
