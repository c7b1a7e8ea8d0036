import dataclasses
import itertools
import json
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import peerpl
from builders import QUIET, imported, matching, scripted_demos, stopping_at, write_demos
from peerpl import CompareConfig, PeerPLError
from peerpl.config.methods import METHODS
from peerpl.demos.episode import Episode
from peerpl.envs.registry import resolve
from peerpl.envs.spaces import DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.over_seeds import contrast, summarise
from peerpl.evaluation.race import Race
from peerpl.execution.pool import LocalPool
from peerpl.objectives.agreement import agreement_above_chance
from peerpl.offline import predicting
from peerpl.reports.compare_document import compare_document
from peerpl.reports.comparison import Comparison
from peerpl.reports.document import as_text
from peerpl.selection.candidates import candidates_for
from peerpl.selection.scorers import Agreement, Score

SMALL = CompareConfig(
    steps=120,
    lr=0.02,
    hidden=(),
    methods=("peer", "gce"),
    xis=(1,),
    seeds=3,
    selection_seeds=1,
    checkpoints=2,
    episodes=5,
    selection_episodes=5,
)


def candidates(env="CartPole-v1", has=(), **settings):
    return candidates_for(CompareConfig(**settings).for_file(spec := resolve(env, {})), spec, 1000, set(has))[
        0
    ]


def test_statistics_against_hand_computed_values():
    summary = dict(summarise([0, 1, 2, 3, 100]))
    assert (summary["mean"], summary["iqm"]) == (21.2, 2)
    every = np.sort(list(itertools.product([0, 1, 2, 3, 100], repeat=5)))[:, 1:4].mean(axis=1)  # resample
    assert summary["iqm_ci95"] == pytest.approx(np.quantile(every, [0.025, 0.975]), abs=0.34)
    found = dict(contrast([2, 3, 5], [1, 3, 4]))
    assert found["probability_of_improvement"] == pytest.approx((1 + 1.5 + 3) / 9)
    assert found["ci95"] == pytest.approx([2 / 3 - 4.303 / 3, 2 / 3 + 4.303 / 3], abs=1e-3)
    assert [contrast([5, 6, 7], other).reading for other in ([1, 2, 2], [9, 9, 11], [5, 6, 7])] == [
        "gain",
        "loss",
        "unclear",
    ]
    assert contrast([5], [1]).reading == "unclear"


def test_agreement_is_zero_for_a_policy_that_ignores_its_observation():
    labels = np.array([[0], [0], [0], [1]])
    assert agreement_above_chance(np.zeros_like(labels), labels) == 0
    assert agreement_above_chance(labels, labels) == 1 - (9 + 1) / 16
    assert agreement_above_chance(labels, labels, part=slice(2)) == 1 - (9 + 1) / 16


@pytest.mark.parametrize(("lead", "selected"), [(0, "BC"), (1.9, "BC"), (2.1, "PeerBC xi=1")])
def test_greedy_bc_gives_way_only_to_a_lead_of_more_than_a_standard_error(lead, selected):
    """The differences on the two seeds are the lead plus and minus 2, so its standard error is 2."""
    bc, peer = candidates(xis=(1,), methods=["peer"])
    assert Race({bc: [10, 50], peer: [12 + lead, 48 + lead]}, [bc]).winner().label == selected


def test_a_candidates_id_depends_on_neither_its_label_nor_its_rivals(monkeypatch):
    every = {one.id: one.label for one in candidates("Pendulum-v1", ["returns", "rewards"])}
    assert (len(every), every["bc_head=bins"], every["peer_xi=0.5"]) == (28, "BC with bins", "PeerBC xi=0.5")
    monkeypatch.setitem(METHODS, "peer", METHODS["peer"]._replace(label="Other words"))
    last = candidates("Pendulum-v1", xis=(0.5,), methods=["peer"])[-1]
    assert (last.id, last.label) == ("peer_xi=0.5", "Other words")


@pytest.mark.parametrize(
    ("steps", "has", "episodes"), [(50, (), 20), (50, ["outcomes"], 80), (250, ["outcomes"], 40)]
)
def test_episodes_that_only_succeed_or_fail_are_played_more_often(steps, has, episodes):
    config = CompareConfig().for_file(resolve("CartPole-v1", {}), steps, has)
    assert (config.episodes, config.selection_episodes) == (episodes, episodes / 2)


def test_the_rival_loss_has_the_same_budget():
    configs = [one.config for one in candidates(xis=(0.2, 0.4, 0.6, 1), steps=77)]
    assert [(one.xi, one.q) for one in configs] == [
        (0, None),
        *((xi, None) for xi in (0.2, 0.4, 0.6, 1)),
        *((0, q) for q in (0.25, 0.5, 0.75, 1)),
    ]
    assert {(one.steps, one.hidden, one.lr, one.batch_size) for one in configs} == {(77, (64, 64), 3e-3, 128)}


def test_on_continuous_actions_bc_tries_both_heads():
    found = [
        (one.label, one.family, one.config.head)
        for one in candidates("Pendulum-v1", xis=(1,), methods=["peer"])
    ]
    assert found == [("BC", "bc", "point"), ("BC with bins", "bc", "bins"), ("PeerBC xi=1", "peer", "bins")]


def test_biased_noise_gives_a_clear_gain_that_the_peer_term_earns(biased, tmp_path, done):
    metrics = peerpl.compare(biased, tmp_path, SMALL, runtime=QUIET)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["selected"]["name"], metrics["selected"]["mode"], metrics["selected"]["mean"]) == (
        "PeerBC xi=1",
        "greedy",
        20,
    )
    assert metrics["greedy_bc"]["mean"] == pytest.approx(20 / 3, abs=1.5)
    assert metrics["verdict"].startswith("Switch to this policy. A clear gain over the log")
    assert metrics["against_log"]["gain"] == pytest.approx(20 - metrics["demonstrations"]["mean_return"])
    assert metrics["peer_term"]["peer"]["reading"] == "gain"
    assert (metrics["offline_choice"]["name"], metrics["offline_choice"]["regret"]) == ("PeerBC xi=1", 0)
    page = (tmp_path / "report.html").read_text()
    assert page.index("A clear gain over greedy BC.") < page.index("<table")
    assert peerpl.load_policy(tmp_path / "best.safetensors").predict([5, 6, 7])[0].tolist() == [-1, 0, 1]

    assert done[0] == "model scorer"
    assert {name.rpartition("=")[2] for name in done[1:4]} == {"1000"}
    assert {name.rpartition("=")[2] for name in done[4:]} == {"0", "1", "2"}
    assert "has its own report.html" in peerpl.report(tmp_path)
    done.clear()
    assert peerpl.compare(biased, tmp_path, SMALL, runtime=QUIET) == metrics
    assert done == []


def test_clean_data_gives_no_clear_gain_and_bc_wins_the_tie(tmp_path, done):
    metrics = peerpl.compare(matching(tmp_path / "d", lambda: None), tmp_path / "out", SMALL, runtime=QUIET)
    assert "No clear gain over greedy BC. Greedy BC itself was selected" in metrics["verdict"]
    assert (metrics["against_log"]["gain"], metrics["advice"]) == (0, "trial")
    assert "scores 20.0 on average over 3 seeds." in metrics["verdict"]
    assert list(metrics["finalists"]) == ["bc", "peer", "gce"]

    def warns(ours, demonstrated):
        metrics["selected"]["mean"], metrics["demonstrations"]["mean_return"] = ours, demonstrated
        return "far below" in as_text(compare_document(Comparison(**metrics)))

    assert warns(14, 20)
    assert warns(-130, -100)
    assert not any(warns(*pair) for pair in [(16, 20), (-120, -100), (0, 0), (1, None)])


def test_the_usual_methods_follow_the_file():
    def families(*arguments, **settings):
        return list(dict.fromkeys(one.family for one in candidates(*arguments, **settings)))

    assert families() == ["bc", "peer", "gce"]
    assert families("Pendulum-v1", ["returns", "rewards"])[3:] == [
        "top-bc",
        "top-peer",
        "advantage-bc",
        "ratio",
    ]
    assert {one.config.head for one in candidates("Pendulum-v1", ["returns", "rewards"], preset="human")} == {
        "flow"
    }
    (_, peer) = candidates("Pendulum-v1", preset="human", methods=["peer"])
    assert (peer.config.head, peer.config.weights) == ("flow", ("peer",))
    assert [one.config.history for one in candidates("Pendulum-v1", methods=["human"])] == [1, 1, 2]


def test_only_the_promising_get_more_seeds_and_each_part_has_its_gain(tmp_path, done):
    steps = iter(range(1200))
    demos = scripted_demos(
        tmp_path / "d", "Match-v0", lambda seen: seen - 6 if next(steps) < 360 else (seen - 4) % 3 - 1, 60
    )
    config = SMALL.replace(methods=["gce", "top"], xis=(1, 2, 3), selection_seeds=2, seeds=2, steps=60)
    metrics = peerpl.compare(demos, tmp_path / "out", config, runtime=QUIET)
    assert (metrics["selected"]["name"], metrics["selected"]["mean"]) == ("BC on the top 25%", 20)
    assert metrics["weights"]["top"]["gain"] == 20 - metrics["finalists"]["bc"]["sampled"]["mean"]
    assert metrics["offline_choice"]["regret"] == 0
    tried = metrics["seeds_tried"]
    assert (tried["BC"], tried["BC on the top 25%"], tried["GCE q=1"]) == (2, 2, 1)


def test_the_verdict_names_the_mode_that_bc_is_handed_over_in(tmp_path, done):
    demos = scripted_demos(tmp_path / "d", "Pendulum-v1", lambda seen: -seen[2:].clip(-2, 2), 6)
    config = CompareConfig(head="flow", hidden=(8,), steps=2, methods=["bc"], scorer="agreement", seeds=1)
    verdict = peerpl.compare(demos, tmp_path / "out", config, runtime=QUIET)["verdict"]
    assert "Sampled BC itself was selected" in verdict
    assert "greedy" not in verdict.lower()
    assert peerpl.inspect(tmp_path / "out/best.safetensors")["mode"] == "sampled"


def test_an_offline_choice_that_is_reported_behind_bc_is_not_shipped(biased, tmp_path, done, monkeypatch):
    def scores(_, actors, trials, mode, *, reported):
        return [Score(float((trial.candidate == "bc") == reported)) for trial in trials]

    monkeypatch.setattr(Agreement, "score", scores)
    config = SMALL.replace(scorer="agreement", methods=["peer"], steps=2)
    metrics = peerpl.compare(biased, tmp_path, config, runtime=QUIET)
    assert (metrics["selected"]["name"], metrics["overruled"]) == ("BC", "PeerBC xi=1")
    assert peerpl.inspect(tmp_path / "best.safetensors")["training"]["config"]["xi"] == 0


def test_agreement_is_with_the_better_demonstrator(tmp_path, done, monkeypatch):
    """Ann is right. Three others are wrong for most of the time, and together they outvote her."""
    monkeypatch.setattr("peerpl.offline.ranking.judges._MOST_STEPS", 30)  # there are only three states
    rng, episodes = np.random.default_rng(0), []
    for name in ["ann", "bob", "cy", "di"] * 10:
        seen = rng.integers(3, size=30)
        actions = np.where(rng.random(30) < 0.8 * (name != "ann"), (seen + 1) % 3, seen)
        episodes.append(
            Episode(stored=seen, actions=actions, rewards=1.0 * (actions == seen), demonstrator=name)
        )
    three = DiscreteSpace(n=3)
    demos = write_demos(
        tmp_path / "d", EnvSpec(id=None, observation_space=three, action_space=three), episodes
    )
    config = SMALL.replace(scorer="agreement", methods=["demonstrator"], steps=60)
    metrics = peerpl.compare(demos, tmp_path, config, runtime=QUIET)
    assert metrics["selected"]["name"] == "BC weighted by demonstrator"
    assert metrics["selected"]["mean"] == pytest.approx(2 / 3, abs=0.05)


def test_the_reported_score_is_repeatable_and_chose_nothing(demos, tmp_path, done):
    metrics = peerpl.compare(
        demos, tmp_path, SMALL.replace(seeds=2, methods=["peer"], steps=30), runtime=QUIET
    )
    best = metrics["best"]
    scores = peerpl.evaluate(
        tmp_path / "best.safetensors", peerpl.EvaluateConfig(seed=best["seed"], episodes=5), runtime=QUIET
    )
    assert (getattr(scores, best["mode"]).mean, scores.training.steps) == (best["return"], best["step"])
    pick = json.loads((tmp_path / "trials/bc_seed=0/trial.json").read_text())["picks"]["rollouts"]["sampled"]
    assert pick["selection"] != pick["reported"] == metrics["finalists"]["bc"]["sampled"]["per_seed"][0]


def test_without_an_environment_selection_is_a_stated_heuristic(biased, tmp_path, done):
    with peerpl.open_demos(biased) as file:
        imported([dataclasses.replace(episode, rewards=None) for episode in file], tmp_path)
    metrics = peerpl.compare(tmp_path / "imported.h5", tmp_path / "out", SMALL, runtime=QUIET)
    assert (metrics["selection"], metrics["selected"]["name"]) == ("agreement", "PeerBC xi=1")
    assert metrics["selected"]["mean"] == pytest.approx(0.3 * 2 / 3, abs=0.07)
    assert "a heuristic" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(PeerPLError, match=r"imported\.h5 names none; import it again with --env"):
        peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", peerpl.BCConfig(method="sqil"))
    with pytest.raises(PeerPLError, match="sqil: it uses the simulator"):
        peerpl.compare(biased, tmp_path / "out", SMALL.replace(offline=True, methods=["sqil"]), runtime=QUIET)


def test_a_comparison_without_its_baseline_fails_and_writes_no_policy(biased, tmp_path, done):
    with pytest.raises(PeerPLError, match=r"trials failed.* diverged"):
        peerpl.compare(biased, tmp_path, SMALL.replace(lr=1e30), runtime=QUIET)
    assert not (tmp_path / "best.safetensors").exists()


def test_an_interrupted_population_resumes_to_the_same_bytes(biased, tmp_path, done):
    config = SMALL.replace(steps=10, seeds=1, episodes=2, selection_episodes=2)
    with stopping_at(7), pytest.raises(KeyboardInterrupt):
        peerpl.compare(biased, tmp_path / "a", config, runtime=QUIET.replace(save_every=0))
    assert any(tmp_path.glob("a/trials/.*.resume-*/snapshot*"))
    kept = []
    for out in (tmp_path / "a", tmp_path / "b"):
        peerpl.compare(biased, out, config, runtime=QUIET)
        kept.append(
            [path.read_bytes() for path in (out / "best.safetensors", *sorted(out.glob("trials/*/*.json")))]
        )
    assert kept[0] == kept[1]


def test_a_named_environment_that_is_missing_is_an_error(biased, tmp_path, done, monkeypatch):
    monkeypatch.delitem(gymnasium.registry, "Match-v0")
    with pytest.raises(PeerPLError, match=r"--import MODULE.* add --offline"):
        peerpl.compare(biased, tmp_path / "out", SMALL, runtime=QUIET)
    assert not (tmp_path / "out").exists()
    assert (
        peerpl.compare(biased, tmp_path, SMALL.replace(offline=True, steps=2), runtime=QUIET)["selection"]
        == "model"
    )


def test_offline_figures_come_from_episodes_that_taught_and_chose_nothing(tmp_path, done):
    """The labels are random, so any agreement above chance is memory or luck. The best of many has luck."""
    rng = np.random.default_rng(0)
    episodes = [
        {"observations": rng.normal(size=(10, 30)), "actions": rng.integers(2, size=10)} for _ in range(60)
    ]
    imported(episodes, tmp_path)
    config = SMALL.replace(steps=60, checkpoints=30, seeds=8, methods=["peer"], validation=0.3)
    metrics = peerpl.compare(tmp_path / "imported.h5", tmp_path / "out", config, runtime=QUIET)
    low, high = metrics["selected"]["ci95"]
    assert low < 0 < high


def test_a_bandits_log_is_compared_offline_and_two_episodes_are_refused_at_once(tmp_path, done):
    contexts = np.random.default_rng(0).integers(4, size=400)
    imported({"observations": contexts, "actions": contexts % 2, "done": np.ones(400)}, tmp_path)
    config = SMALL.replace(methods=[], steps=30)
    metrics = peerpl.compare(tmp_path / "imported.h5", tmp_path / "out", config, runtime=QUIET)
    assert metrics["selected"]["mean"] == pytest.approx(0.5, abs=0.05)
    imported({"observations": contexts, "actions": contexts % 2}, tmp_path, episode_length=200)
    done.clear()
    with pytest.raises(PeerPLError, match=r"^offline selection needs different episodes"):
        peerpl.compare(tmp_path / "imported.h5", tmp_path / "out", config, runtime=QUIET)
    assert done == []


def test_an_input_that_is_replaced_meanwhile_fails_the_comparison(biased, tmp_path, done, monkeypatch):
    demos, other = Path(shutil.copy(biased, tmp_path)), matching(tmp_path / "other.h5")
    config = SMALL.replace(steps=2, seeds=1, checkpoints=1, methods=["peer"])
    expected = peerpl.compare(demos, tmp_path / "fresh", config, runtime=QUIET)
    work = LocalPool.work

    def replacing(pool, waiting):
        for ending in work(pool, waiting):
            shutil.copy(other, tmp_path / "new")
            (tmp_path / "new").replace(demos)
            yield ending

    with monkeypatch.context() as patch:
        patch.setattr(LocalPool, "work", replacing)
        with pytest.raises(PeerPLError, match="changed while it was in use"):
            peerpl.compare(demos, tmp_path / "out", config, runtime=QUIET)
    shutil.copy(biased, demos)
    assert peerpl.compare(demos, tmp_path / "out", config, runtime=QUIET) == expected


def test_a_flow_head_agrees_in_the_mode_that_it_is_served_in(tmp_path, done, monkeypatch):
    """The clone gives the shown action when it samples, and its opposite when it is greedy."""
    seen = np.random.default_rng(0).choice([-0.5, 0.5], (30, 10, 1))
    imported([{"observations": one, "actions": one} for one in seen], tmp_path)
    monkeypatch.setattr(predicting, "chunks_at", lambda _, seen, rng, masks: seen if rng else -seen)
    config = CompareConfig(head="flow", hidden=(8,), steps=1, methods=[], seeds=1, selection_seeds=1)
    metrics = peerpl.compare(tmp_path / "imported.h5", tmp_path / "out", config, runtime=QUIET)
    assert metrics["best"]["mode"] == "sampled"
    assert metrics["selected"]["mean"] == pytest.approx(0.5, abs=0.05)


def test_equal_returns_leave_the_advantage_on_if_the_rewards_differ(tmp_path, done):
    """Every episode has 6 right actions and 14 of one wrong one."""
    rng = np.random.default_rng(0)
    is_right = iter(np.concatenate([rng.permutation(20) < 6 for _ in range(40)]))
    demos = scripted_demos(
        tmp_path / "d", "Match-v0", lambda seen: seen - 6 if next(is_right) else (seen - 4) % 3 - 1, 40
    )
    config = SMALL.replace(methods=["advantage"], betas=[3], seeds=1, checkpoints=1)
    metrics = peerpl.compare(demos, tmp_path / "out", config, runtime=QUIET)
    assert not metrics["ranked"]
    assert [metrics[one]["mean"] for one in ("selected", "greedy_bc")] == [20, 0]
    with pytest.raises(PeerPLError, match="top: it needs returns that differ"):
        peerpl.compare(demos, tmp_path / "out", config.replace(methods=["top"]), runtime=QUIET)
