"""What a comparison tries on each kind of file, and what it hands over."""

import numpy as np
import pytest

import peerpl
from builders import QUIET, imported, scripted_demos, store_of, write_demos
from peerpl import CompareConfig
from peerpl.demos.episode import Episode
from peerpl.envs.registry import resolve
from peerpl.evaluation.race import Race
from peerpl.policies.files import read_header
from peerpl.reports.compare_document import compare_document
from peerpl.reports.comparison import Comparison
from peerpl.reports.document import as_text
from peerpl.selection.budget import within_budget
from peerpl.selection.candidates import Entrant, candidates_for
from peerpl.selection.model_returns import ModelReturns, horizon_of, returns_within
from peerpl.selection.plan import plan_comparison
from peerpl.selection.scorers import Score
from peerpl.selection.select import _estimated_winner, _winner

PAID = {"returns", "rewards"}
NUMBERS = {*PAID, "episodes", "numbers", "one action", "few inputs"}


def candidates(has, **settings):
    env = resolve("Pendulum-v1", {})
    return candidates_for(CompareConfig(**settings).for_file(env), env, 1000, has)[0]


def families(has, **settings):
    return {one.family for one in candidates(has, **settings)}


def test_the_plan_follows_the_kind_of_file():
    assert families({*PAID, "decisions"}) == {"bc", "reward-model"}
    assert families({*PAID, "decisions"}, whole_table=True) > {"bc", "reward-model", "peer", "top-bc"}
    assert families({*NUMBERS, "series", "exploration", "takeovers"}) == {"bc", "model", "takeovers"}
    assert families({*NUMBERS, "series"}) == {"bc"}
    assert families({*NUMBERS, "simulator", "memory"}) - families(NUMBERS) == {"actor-critic", "history"}
    assert not families({*NUMBERS, "simulator", "memory"}, preset="human") & {"actor-critic", "history"}


@pytest.mark.parametrize(("lead", "label"), [(2, "PeerBC xi=1"), (20, "BC with history 3")])
def test_history_must_lead_every_other_candidate_clearly(lead, label):
    entrants = [
        Entrant(one, "rollouts", "greedy") for one in candidates(set(), methods=["peer", "history"], xis=[1])
    ]
    bc, _, peer, history = entrants
    race = Race({bc: [0, 2, 0], peer: [50, 50, 54], history: [54 + lead, 50 + lead, 50 + lead]}, [bc])
    assert _winner(race, clearly=False).candidate.label == label


@pytest.mark.parametrize(
    ("has", "peers", "label"),
    [
        ({"episodes"}, 52, "BC by advantage beta=1"),
        ({"episodes"}, 70, "PeerBC xi=1"),
        ({"episodes", "outcomes"}, 52, "PeerBC xi=1"),
    ],
)
def test_the_record_decides_between_leaders_that_models_cannot_tell_apart(has, peers, label):
    tried = candidates(PAID, methods=["peer", "advantage"], xis=[1], betas=[1])
    bc, _, peer, advantage, *_ = (Entrant(one, "model", "greedy") for one in tried)
    race = Race({bc: [0, 4, 0], peer: [peers, peers, peers + 4], advantage: [54, 50, 50]}, [bc])
    assert _estimated_winner(race, has).candidate.label == label


@pytest.mark.parametrize(("jump", "noise", "is_tried"), [(0, 0, False), (2, 0, False), (0, 0.3, True)])
def test_models_train_no_policy_on_a_controller_that_never_explores(tmp_path, jump, noise, is_tried):
    rng, levels, pushes = np.random.default_rng(0), [0.0], []
    for _ in range(600):
        pushes.append(np.clip(-levels[-1], -1, 1) - jump * (levels[-1] > 0.5) + rng.normal(0, noise))
        levels.append(0.9 * levels[-1] + 0.3 * pushes[-1] + rng.normal(0, 0.4))
    log = {"obs_level": levels[:-1], "action": pushes, "reward": -np.abs(levels[1:]), "timestamp": range(600)}
    imported({name: np.array(own) for name, own in log.items()}, tmp_path, shift=False)
    with peerpl.open_demos(tmp_path / "imported.h5") as reader:
        plan = plan_comparison(reader, CompareConfig(), None, QUIET)
    assert any(one.family == "model" for one in plan.candidates) == is_tried
    assert any("near to a fixed rule" in note for note in plan.left_out) != is_tried


@pytest.mark.parametrize(("steps", "episodes"), [(200, 20), (800, 12), (5000, 10)])
def test_long_episodes_are_played_less_often(steps, episodes):
    assert CompareConfig().for_file(resolve("Pendulum-v1", {}), steps).episodes == episodes


def test_minutes_shrink_the_plan_in_order_and_spare_what_was_asked_for(demos):
    def planned(**settings):
        config = CompareConfig(**settings)
        with peerpl.open_demos(demos) as reader:
            plan = plan_comparison(reader, config, None, QUIET)
        return within_budget(plan, lambda one: 60 * len(one.candidates))

    assert (len((whole := planned(minutes=99)).candidates), whole.config.seeds, whole.left_out) == (17, 5, [])
    small = planned(minutes=4, seeds=7)
    assert [one.family for one in small.candidates] == ["bc", "peer", "top-bc", "advantage-bc"]
    assert (small.config.seeds, small.config.selection_seeds) == (7, 1)
    assert small.candidates[-1].label == "BC by advantage beta=3"
    assert "For --minutes 4, the plan had 4 of 17 candidates" in small.left_out[-1]
    assert len(planned(minutes=1, methods=["gce"], xis=[1, 2]).candidates) == 3


def test_the_cheapest_action_is_found_and_its_gain_is_measured(tmp_path, done, capsys):
    rng = np.random.default_rng(0)
    actions = rng.choice(3, 400, p=(chances := np.array([0.5, 0.3, 0.2])))
    log = {"observations": rng.normal(size=(400, 1)), "actions": actions, "propensity": chances[actions]}
    imported(log | {"rewards": 4 * actions - 9 + rng.normal(size=400)}, tmp_path, episode_length=1)
    found = peerpl.compare(tmp_path / "imported.h5", tmp_path / "out", CompareConfig(steps=60))
    assert capsys.readouterr().err.startswith("compare: this should take about a minute")
    assert (found["selected"]["name"], found["advice"]) == ("Reward model", "switch")
    low, high = found["against_log"]["ci95"]
    assert 3 < low < 8 - 4 * 0.7 < high
    assert set(peerpl.load_policy(tmp_path / "out/best.safetensors").predict([[-1], [0], [1]])[0]) == {2}
    assert sum(name.startswith("without fold") for name in done) == 5


@pytest.mark.parametrize(
    ("paid", "name"), [([1] * 5, "BC by advantage beta=1"), ([0, 0, 0, 0, 1], "BC on the top 25%")]
)
def test_models_that_put_every_method_below_the_log_do_not_choose(tmp_path, done, monkeypatch, paid, name):
    def scores(_, actors, trials, mode, *, reported):
        return [Score(-9.0 + (trial.candidate == "bc")) for trial in trials]

    monkeypatch.setattr(ModelReturns, "score", scores)
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(8, 5, 2)), rng.integers(2, size=(8, 5)), rng.random((8, 5)) * paid
    imported(
        [{"observations": o, "actions": a, "rewards": r} for o, a, r in zip(*columns, strict=True)], tmp_path
    )
    config = CompareConfig(steps=2, methods=["top", "advantage"], betas=[1], seeds=1, selection_seeds=1)
    found = peerpl.compare(tmp_path / "imported.h5", tmp_path, config, runtime=QUIET)
    assert (found["selected"]["name"], found["by_record"]) == (name, True)
    assert "was selected for its record on such files. The rough models" in found["verdict"]
    text = as_text(compare_document(Comparison(**found)))
    assert [words for words in ("below the log", "score", "over greedy BC") if words in text] == []


@pytest.mark.parametrize(
    ("lengths", "horizon", "expected"), [((1500, 1500), 1000, [-1000] * 2), ((4, 8), 6, [-6] * 2)]
)
def test_the_log_is_set_against_models_over_the_same_steps(tmp_path, lengths, horizon, expected):
    env = resolve("Match-v0", {}).model_copy(update={"step_limit": None if horizon < 9 else 1500})
    episodes = [
        Episode(stored=np.full(n, 5), actions=np.zeros(n, int), rewards=-np.ones(n), ending="truncated")
        for n in lengths
    ]
    with peerpl.open_demos(write_demos(tmp_path / "d", env, episodes)) as reader:
        store = store_of(reader)
        assert (horizon_of(store), returns_within(store, horizon).tolist()) == (horizon, expected)


def test_the_choice_without_a_simulator_is_never_one_that_episodes_helped_to_train(tmp_path, done):
    rng = np.random.default_rng(0)
    demos = scripted_demos(tmp_path / "d", "Reach-v0", lambda _: np.float32(rng.uniform([-1, 0], [1, 4])), 8)
    counts = dict.fromkeys(("seeds", "selection_seeds", "episodes", "selection_episodes"), 1)
    config = CompareConfig(steps=1, hidden=(2,), xis=[1], betas=[1], whole_table=True, **counts)
    scored = peerpl.compare(demos, tmp_path / "out", config, runtime=QUIET)["candidates"]
    assert ("model" in scored["BC"], list(scored["Actor-critic alpha=0.05"])) == (True, ["greedy"])


def test_a_costly_method_is_trained_once_and_stops_where_it_played_best(biased, tmp_path, done, monkeypatch):
    def peak_at_18(simulators, actors, *_):
        return [[-abs(one.training.steps - 18)] for one in actors]

    monkeypatch.setattr("peerpl.selection.workers.stopping.returns_of", peak_at_18)
    config = CompareConfig(
        steps=24, hidden=(8,), lr=0.1, methods=["actor-critic"], selection_seeds=1, seeds=2, episodes=2
    )
    found = peerpl.compare(biased, tmp_path, config, runtime=QUIET)
    assert read_header(tmp_path / "trials/actor-critic_alpha=0.05.safetensors").training.steps == 18
    assert [name for name in done if name.startswith("actor-critic")] == [
        f"actor-critic_alpha={alpha}"
        for alpha in (0.05, "0.03_pull_beta=1.0", 0.01, "0.16_lookahead=2_target_rate=0.01_value_scale=100.0")
    ]
    assert len(found["finalists"]["actor-critic"]["per_seed"]) == 2
