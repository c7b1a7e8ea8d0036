import pytest

import peerpl
from builders import QUIET, scripted_demos
from peerpl.evaluation.statistics import means_differ
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.selection.scorers import Returns, Score
from peerpl.selection.workers import stopping

SMALL = peerpl.CompareConfig(steps=30, hidden=(), methods=(), seeds=2, selection_seeds=1, score="max")


@pytest.mark.parametrize(
    ("groups", "differ"),
    [
        ([[1, 2, 3], [3.2, 4.2, 5.2]], False),  # F is 7.26, and its 5% point 7.71
        ([[1, 2, 3], [3.3, 4.3, 5.3]], True),  # 7.94
        ([[0.1] * 3] * 3, False),
        ([[1, 1], [2, 2]], True),
        ([[1], [9]], False),
        ([[], []], False),
    ],
)
def test_means_differ_by_the_f_test(groups, differ):
    assert means_differ(groups) is differ


@pytest.mark.parametrize(
    ("seeds_differ", "peak_holds", "step"), [(True, True, 12), (True, False, 30), (False, True, 30)]
)
def test_an_earlier_checkpoint_is_handed_over_if_seeds_differ_and_other_episodes_confirm_it(
    biased, tmp_path, done, monkeypatch, seeds_differ, peak_holds, step
):
    rounds = []

    def returns_of(_, actors, seeds, play, mode):
        """Step 12 is the best, and step 5 is lucky in the first round."""
        rounds.append((len(actors), play.episodes, seeds[0]))
        totals = {12: 5, 5: 9 * (len(rounds) == 1)}
        return [[totals.get(one.training.steps, 0)] * play.episodes for one in actors]

    def score(actor, trial):
        own = trial.train.seed * seeds_differ + (actor.training.steps == 12) * (5 if peak_holds else -5)
        return Score(own, {}, [own] * 3)

    monkeypatch.setattr(stopping, "returns_of", returns_of)
    monkeypatch.setattr(Returns, "score", lambda _, actors, trials, *__, **___: [*map(score, actors, trials)])
    metrics = peerpl.compare(biased, tmp_path, SMALL, runtime=QUIET)
    assert (
        metrics["best"]["step"] == step == peerpl.inspect(tmp_path / "best.safetensors")["training"]["steps"]
    )
    assert (
        metrics["best"]["is_stopped"]
        == (step == 12)
        == ("should stop" in (tmp_path / "report.html").read_text())
    )
    assert metrics["selected"]["per_seed"] == [0, seeds_differ]  # the method's figures are as they were
    assert rounds == [(30, 2, 2**32 - 1), (10, 5, 2**32 - 2), (4, 15, 2**32 - 3)] * seeds_differ


def test_each_checkpoint_of_a_flow_head_plays_with_its_own_head(tmp_path, monkeypatch):
    demos = scripted_demos(tmp_path / "d", "Pendulum-v1", lambda seen: -seen[2:].clip(-2, 2), 2)
    config = peerpl.BCConfig(xi=0, head="flow", hidden=(8,), steps=1)
    run, sizes = [load_checkpoint(peerpl.train_bc(demos, tmp_path / "p", config, runtime=QUIET))] * 2, set()
    monkeypatch.setattr(
        stopping, "returns_of", lambda _, actors, *__: sizes.add(len(actors)) or [[0]] * len(actors)
    )
    stopping.best_checkpoint(run, peerpl.EvaluateConfig().resolved(run[0].header.env), "sampled", 1)
    assert sizes == {1}


@pytest.mark.parametrize(
    ("settings", "episodes"), [({}, 100), ({"final_episodes": 400}, 400), ({"steps": 1, "lr": 1e-9}, 400)]
)
def test_only_a_gain_beyond_doubt_makes_do_with_fewer_final_episodes(
    biased, tmp_path, done, settings, episodes
):
    config = SMALL.replace(
        **{"score": "sum", "steps": 120, "lr": 0.02, **settings}, methods=["peer"], xis=[1]
    )
    found = peerpl.compare(biased, tmp_path, config, runtime=QUIET)["against_log"]
    assert found["checks"][0]["detail"].startswith(f"The policy played {episodes} episodes")
