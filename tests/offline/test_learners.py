"""The learners that can do better than any action in the log."""

import numpy as np
import pytest

import peerpl
from builders import QUIET, imported, scripted_demos, stopping_at, store_of
from peerpl import BCConfig, PeerPLError
from peerpl.config.methods import label_of
from peerpl.envs.registry import resolve
from peerpl.models.habits import Habits
from peerpl.models.rewards import RewardModel, penalties_by_evidence
from peerpl.models.tables import Table
from peerpl.models.traits import modelled_traits
from peerpl.offline.learners.actor_critic import ActorCritic, returns_ahead
from peerpl.offline.learners.reward_model import best_actions
from peerpl.offline.learners.through_models import slopes_of
from peerpl.policies.files import read_header


def decisions(folder, seen, actions, rewards, **more):
    imported({"observations": seen, "actions": actions, "rewards": rewards, **more}, folder, episode_length=1)
    return folder / "imported.h5"


def labels_of(path):
    with peerpl.open_demos(path) as reader:
        return best_actions(store_of(reader), np.arange(reader.steps)).ravel()


def numbers(values):
    return Table(np.reshape(values, (len(values), -1)), np.zeros(np.size(values[0]), bool))


def test_a_group_of_terms_without_an_effect_is_penalised_away():
    rng = np.random.default_rng(0)
    terms = np.c_[rng.normal(size=(500, 20)), np.ones(500)]
    targets = terms[:, :10] @ np.resize([0.5, -0.5], 10) + rng.normal(size=500)
    found = penalties_by_evidence(
        terms.T @ terms, terms.T @ targets, targets @ targets, 500, np.arange(20) // 10
    )
    assert found[0] == pytest.approx(1 / 0.5**2, rel=0.3)  # the noise's variance over the weights'
    assert found[10] > 500


@pytest.mark.parametrize(
    ("reward", "has_trees"), [(lambda x: x[:, 0], False), (lambda x: x[:, 0] * 3 // 1 % 2, True)]
)
def test_the_model_that_predicts_unseen_rows_better_is_taken(reward, has_trees):
    rng = np.random.default_rng(0)
    seen, actions = (
        rng.uniform(-1, 1, (1000, 2)),
        Table(rng.integers(2, size=(1000, 1)) * 1.0, np.ones(1, bool)),
    )
    model = RewardModel(numbers(seen), actions, reward(seen) + rng.normal(0, 0.1, 1000), rng)
    assert bool(model._trees) == has_trees
    assert np.abs(model(seen, actions.values, model.folds) - reward(seen)).mean() < 0.06


def test_the_best_action_is_taken_only_where_the_log_tried_it(tmp_path):
    """Action 2 is best everywhere, and then 1. Left of 0 the log never takes 2."""
    rng = np.random.default_rng(0)
    seen = rng.uniform(-1, 1, 800)
    actions = np.where(rng.random(800) < 0.6, 0, rng.integers(1, 2 + (seen > 0)))
    labels = labels_of(decisions(tmp_path, seen[:, None], actions, actions + rng.normal(0, 0.3, 800)))
    assert (set(labels[seen < -0.1]), set(labels[seen > 0.1])) == ({1}, {2})


def test_without_an_effect_the_logs_own_actions_stay(tmp_path):
    rng = np.random.default_rng(0)
    seen = rng.normal(size=(800, 2))
    actions = 1 * (seen[:, 0] + rng.normal(size=800) > 0)
    assert (labels_of(decisions(tmp_path, seen, actions, seen[:, 0] + rng.normal(size=800))) == actions).all()


def test_each_segments_best_item_is_found_among_many_items_and_idle_columns(tmp_path):
    rng = np.random.default_rng(0)
    segments, items = rng.integers(5, size=2500), rng.integers(20, size=2500)
    log = {f"obs_x{at}": rng.normal(size=2500) for at in range(30)}
    log |= {"obs_segment": np.array(list("abcde"))[segments], "action": items}
    imported(log | {"reward": (items == 3 * segments) + rng.normal(0, 0.3, 2500)}, tmp_path, episode_length=1)
    assert (labels_of(tmp_path / "imported.h5") == 3 * segments).mean() > 0.95


def test_a_decision_that_was_certain_stays(tmp_path):
    """The higher action is better. The logger explores only where the sine is positive."""
    rng = np.random.default_rng(0)
    seen = rng.uniform(-1, 1, 400)
    explores = np.sin(200 * seen) > 0
    actions = explores * rng.integers(2, size=400)
    path = decisions(tmp_path, seen[:, None], actions, 1.0 * actions, propensity=1 - explores / 2)
    assert labels_of(path).tolist() == explores.tolist()


def test_a_fixed_rule_without_propensities_keeps_its_choices(tmp_path):
    """The action changes nothing, but marks where the reward has a step, and so seems to have an effect."""
    rng = np.random.default_rng(0)
    seen = rng.normal(size=(1500, 2))
    actions = 1 * (seen[:, 0] ** 2 > seen[:, 1] + 1)
    labels = labels_of(decisions(tmp_path, seen, actions, 2 * actions + rng.normal(0, 0.5, 1500)))
    assert (labels == actions).mean() > 0.9  # only those near the edge may change


def test_an_illegal_action_is_never_the_label(tmp_path):
    rng = np.random.default_rng(0)
    masks = np.c_[np.ones((300, 2), bool), rng.random(300) < 0.5]
    actions = rng.integers(masks.sum(axis=1))
    path = decisions(tmp_path, rng.normal(size=(300, 1)), actions, 1.0 * actions, action_masks=masks)
    assert labels_of(path).tolist() == (1 + masks[:, 2]).tolist()


def test_a_slanting_rule_is_not_taken_for_exploration():
    seen = (rng := np.random.default_rng(0)).normal(size=(2000, 3))
    actions = seen.sum(axis=1, keepdims=True)
    options = Habits(numbers(seen), numbers(actions), rng).options(seen)
    assert np.median(np.ptp(options, axis=1)) < 0.2 * actions.std()


def test_a_number_between_the_logs_extremes_is_found_and_cloned(tmp_path):
    rng = np.random.default_rng(0)
    seen, doses = rng.uniform(-1, 1, (2, 600, 1))
    path = decisions(tmp_path, seen, doses, -np.square(doses - seen / 2).ravel())
    policy = peerpl.train_bc(path, tmp_path / "p", BCConfig(method="reward-model", steps=100), runtime=QUIET)
    assert peerpl.load_policy(policy).predict([[-0.8], [0.6]])[0].ravel() == pytest.approx(
        [-0.4, 0.3], abs=0.08
    )


def test_returns_look_three_steps_ahead_and_stop_at_an_episodes_end(tmp_path):
    episodes = [
        {
            "observations": np.arange(n + 1.0),
            "actions": np.arange(n) % 2,
            "rewards": np.ones(n),
            "ending": end,
        }
        for n, end in ((4, "terminated"), (2, "truncated"))
    ]
    imported(episodes, tmp_path)
    with peerpl.open_demos(tmp_path / "imported.h5") as reader:
        returns, discounts, last = returns_ahead(store_of(reader), np.ones(6), 3)
    assert returns == pytest.approx([2.9701, 2.9701, 1.99, 1, 1.99, 1])
    assert discounts == pytest.approx([0.99**3, 0, 0, 0, 0.99**2, 0.99])
    assert last.tolist() == [2, 3, 3, 3, 5, 5]


@pytest.mark.parametrize(
    ("env", "act", "least"),
    [
        ("Reach-v0", lambda rng: np.float32(rng.uniform([-1, 0], [1, 4])), -8),
        ("Match-v0", lambda rng: rng.integers(-1, 2), 19),
    ],
)
def test_the_actor_critic_learns_from_a_log_of_random_actions(tmp_path, env, act, least):
    rng = np.random.default_rng(0)
    demos = scripted_demos(tmp_path / "d", env, lambda _: act(rng), 100)
    config = BCConfig(method="actor-critic", alpha=0.003, steps=400, hidden=(32,), lr=0.01, batch_size=64)
    policy = peerpl.train_bc(demos, tmp_path / "p", config, runtime=QUIET)
    assert peerpl.evaluate(policy, peerpl.EvaluateConfig(episodes=5), runtime=QUIET).greedy.mean > least


def test_the_actor_critics_pull_takes_the_weights_and_it_resumes(tmp_path):
    """A quarter of the episodes are right, and the others always take the lowest action."""
    steps = iter(range(800))
    demos = scripted_demos(tmp_path / "d", "Match-v0", lambda seen: seen - 6 if next(steps) < 200 else -1, 40)
    config = BCConfig(method="actor-critic", alpha=100, top=0.25, steps=40, hidden=(8,), lr=0.1)
    with stopping_at(7), pytest.raises(KeyboardInterrupt):
        peerpl.train_bc(demos, tmp_path / "a", config, runtime=QUIET.replace(save_every=0))
    a, b = (peerpl.train_bc(demos, tmp_path / name, config, runtime=QUIET) for name in "ab")
    assert a.read_bytes() == b.read_bytes()
    assert peerpl.load_policy(a).predict([5, 6, 7])[0].tolist() == [-1, 0, 1]


def test_the_actor_critics_pull_takes_the_peer_ratio(biased, tmp_path):
    """The most frequent label is wrong in two states of three, and the pull is too strong for the critic."""
    config = BCConfig(
        method="actor-critic", alpha=100, weights=["peer"], xi=1, steps=100, hidden=(8,), lr=0.1
    )
    policy = peerpl.train_bc(biased, tmp_path / "p", config, runtime=QUIET)
    assert peerpl.load_policy(policy).predict([5, 6, 7])[0].tolist() == [-1, 0, 1]
    assert label_of(dict(config)) == "Actor-critic alpha=100 with xi=1 as weights"
    assert BCConfig(method="actor-critic", weights=["peer"]).xi == 0.5
    for wrong in ({"xi": 1}, {"xi": "auto", "weights": ["peer"]}):
        with pytest.raises(PeerPLError, match="xi belongs to the method peer"):
            BCConfig(method="actor-critic", **wrong)


def test_pull_beta_pulls_towards_the_logs_better_actions(tmp_path):
    """The pull is so strong that the critic alone moves nothing. Either action is taken half of the time."""
    rng = np.random.default_rng(0)
    pushes = rng.choice([-0.5, 0.5], (100, 2, 1)) + rng.normal(0, 0.01, (100, 2, 1))
    seen = rng.normal(size=(100, 3, 1))
    episodes = [
        {"observations": one, "actions": done, "rewards": done[:, 0], "ending": "terminated"}
        for one, done in zip(seen, pushes, strict=True)
    ]
    imported(episodes, tmp_path)
    config, found = BCConfig(method="actor-critic", alpha=100, steps=150, hidden=(8,), lr=0.03), []
    for beta in (0, 2):
        path = peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", config.replace(pull_beta=beta))
        found.append(peerpl.load_policy(path).predict(seen[:, 0])[0].mean())
    assert found == pytest.approx([0, 0.48], abs=0.12)


@pytest.mark.parametrize(("scale", "label"), [(None, ""), (100, " value_scale=100")])
def test_rewards_are_scaled_to_give_values_of_the_size_asked_for(tmp_path, monkeypatch, scale, label):
    """The first three steps of a reward that goes on for ever bring 1 - 0.99^3 of its value."""
    episode = {"observations": np.arange(10.0), "actions": np.linspace(-1, 1, 9)[:, None]}
    rewards = np.r_[-7.0, np.full(8, 7.0)]
    imported([episode | {"rewards": rewards, "ending": "terminated"}] * 2, tmp_path)
    batches, update = [], ActorCritic.update
    monkeypatch.setattr(ActorCritic, "update", lambda *given: batches.append(given[1]) or update(*given))
    config = BCConfig(method="actor-critic", value_scale=scale, steps=1, hidden=(8,))
    peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", config, runtime=QUIET)
    assert batches[0]["returns"].max().item() == pytest.approx((scale or 3) * (1 - 0.99**3))
    assert label_of(dict(config)) == f"Actor-critic alpha=0.3{label}"
    with pytest.raises(PeerPLError, match="the method bc takes no value_scale"):
        BCConfig(method="bc", value_scale=3)


def test_large_values_are_not_taken_for_divergence(tmp_path):
    episode = {"observations": np.arange(301.0), "actions": np.linspace(-1, 1, 300)[:, None]}
    paid = [np.r_[np.zeros(299), outcome] for outcome in (0, 1, 0, 1)]
    imported([episode | {"rewards": one, "ending": "terminated"} for one in paid], tmp_path)
    config = BCConfig(method="actor-critic", value_scale=10_000, steps=5, hidden=(8,))
    policy = peerpl.train_bc(tmp_path / "imported.h5", tmp_path / "p", config, runtime=QUIET)
    assert 0 < read_header(policy).curve[-1]["loss"] < 1


def test_a_drift_that_pays_pulls_its_way():
    drift = np.array([[[1.0], [-1.0]]])
    rewards = np.array([[[3.0, 0.0], [1.0, 2.0]]])  # both starts are paid more for the higher action
    assert slopes_of(rewards, drift).ravel().tolist() == [1, 1]


def test_practice_in_models_saves_what_the_log_wastes(tmp_path):
    """A level follows the push, which the log keeps about 0.3 above the best."""
    rng = np.random.default_rng(0)
    pushes = rng.normal(0.3, 0.3, (60, 8, 1))
    levels = np.concatenate([rng.normal(0.3, 0.3, (60, 1, 1)), pushes], axis=1)
    episodes = [
        {"observations": seen, "actions": done, "rewards": -np.abs(seen[1:, 0]), "ending": "truncated"}
        for seen, done in zip(levels, pushes, strict=True)
    ]
    imported(episodes, tmp_path)
    config, path = BCConfig(method="model", steps=400, hidden=(16,)), tmp_path / "imported.h5"
    policy = peerpl.load_policy(peerpl.train_bc(path, tmp_path / "p", config, runtime=QUIET))
    assert policy.predict([[0.0], [0.3]])[0].ravel() == pytest.approx([0, 0], abs=0.12)


def test_practice_in_models_takes_a_series_with_words(tmp_path):
    rng = np.random.default_rng(0)
    log = {"obs_level": rng.normal(size=400), "obs_shift": np.repeat(["day", "night"] * 20, 10)}
    imported(
        log | {"action": rng.normal(size=400), "reward": rng.normal(size=400), "timestamp": np.arange(400)},
        tmp_path,
    )
    policy = peerpl.train_bc(
        tmp_path / "imported.h5", tmp_path / "p", BCConfig(method="model", steps=2), runtime=QUIET
    )
    assert np.isfinite(peerpl.load_policy(policy).predict({"obs_level": 0.0, "obs_shift": "day"})[0]).all()


@pytest.mark.parametrize("head", ["bins", "flow"])
def test_the_actor_critic_gives_numbers_with_a_point_head_alone(head):
    env = resolve("Pendulum-v1", {})
    assert BCConfig(method="actor-critic", preset="human").for_data(env, 100).head == "point"
    with pytest.raises(PeerPLError, match=f"a point head for these actions, not {head}"):
        BCConfig(method="actor-critic", head=head).for_data(env, 100)


@pytest.mark.parametrize(
    ("method", "cause"), [("reward-model", "separate decisions"), ("model", "actions that are all numbers")]
)
def test_a_learner_that_does_not_suit_the_file_says_why(demos, tmp_path, method, cause):
    with pytest.raises(PeerPLError, match=cause):
        peerpl.train_bc(demos, tmp_path / "p", BCConfig(method=method), runtime=QUIET)


@pytest.mark.parametrize("has_speed", [False, True])
def test_the_past_tells_more_only_if_the_speed_is_not_logged(tmp_path, has_speed):
    rng, episodes = np.random.default_rng(0), []
    for _ in range(20):
        pushes = rng.integers(2, size=30)
        speeds = np.cumsum([rng.normal(), *(0.2 * pushes - 0.1)])
        seen = np.c_[np.cumsum(speeds) - speeds, speeds]
        episodes.append({"observations": seen[:, : 1 + has_speed], "actions": pushes})
    imported(episodes, tmp_path)
    with peerpl.open_demos(tmp_path / "imported.h5") as reader:
        assert ("memory" in modelled_traits(store_of(reader), is_plant=False)) != has_speed
