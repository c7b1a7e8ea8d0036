import dataclasses

import gymnasium
import numpy as np
import onnxruntime
import pytest
import stable_baselines3
import torch

import peerpl
from builders import QUIET, write_policy
from masked_envs import DOORS, TAXI, Doors, first_open, taxi_driver
from peerpl import PeerPLError
from peerpl.demos.writer import write_demos
from peerpl.envs.finite import finite_mdp
from peerpl.envs.gym import with_masks_known
from peerpl.envs.registry import resolve
from peerpl.objectives.confusion import biased_confusion, symmetric_confusion
from peerpl.objectives.legal import legal_noise
from peerpl.objectives.peer_loss import legal_logits, peer_loss
from served import assert_served_alike

PPO = {"num_envs": 2, "rollout_steps": 16, "epochs": 1}
TASKS = {"Doors-v0": first_open, "StrictTaxi-v0": taxi_driver}


def recorded(policy, out, env, episodes=40, **settings):
    return peerpl.record(
        policy, out, peerpl.RecordConfig(env=env, episodes=episodes, **settings), runtime=QUIET
    )


def cloned(demos, out, **settings):
    return peerpl.train_bc(demos, out, peerpl.BCConfig(**{"xi": 0, "steps": 200, **settings}), runtime=QUIET)


def scores(policy, **settings):
    """Both modes are played, and the tasks raise on an illegal action."""
    found = peerpl.evaluate(policy, peerpl.EvaluateConfig(episodes=5, **settings), runtime=QUIET)
    assert found.sampled.lengths == found.greedy.lengths == [10] * 5
    return found.greedy.mean


def served(act, env, **kwargs):
    """The mean return of `act(observation, mask, is_first)`."""
    total = 0
    with gymnasium.make(env, **kwargs) as task:
        for seed in range(5):
            observation, info = task.reset(seed=seed)
            for step in range(10):
                observation, reward, *_, info = task.step(act(observation, info.get("action_mask"), not step))
                total += reward
    return total / 5


def onnx_of(policy, out):
    return onnxruntime.InferenceSession(peerpl.export(policy, out, to="onnx"))


@pytest.fixture(scope="module", params=TASKS)
def task(request, tmp_path_factory):
    env = request.param
    return env, recorded(
        TASKS[env], tmp_path_factory.mktemp("masked") / "d.h5", env, noise=0.2, noise_on="action"
    )


@pytest.fixture(scope="module")
def doors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doors")
    demos = recorded(first_open, folder / "d.h5", "Doors-v0", 100)
    return demos, cloned(demos, folder / "p.safetensors")


@pytest.mark.parametrize("told", ["method", "info", "late", "key"])
def test_masks_are_taken_however_they_are_given(tmp_path, told):
    where = {"env": "Doors-v0", "env_kwargs": {"told": told}}
    config = peerpl.ExpertConfig(**where, **PPO, steps=64)
    expert = peerpl.train_expert(tmp_path / "e.safetensors", config, runtime=QUIET)
    with peerpl.open_demos(recorded(expert, tmp_path / "d.h5", **where, episodes=5)) as demos:
        assert demos.env.masked
        for episode in demos:
            assert episode.action_masks[range(10), episode.actions].all()
            assert len(np.unique(episode.action_masks, axis=0)) > 2


def test_a_clone_learns_preferences_that_the_frequencies_of_the_actions_hide(doors, tmp_path):
    assert scores(doors[1]) == 10
    with peerpl.open_demos(doors[0]) as demos:
        bare = [dataclasses.replace(episode, action_masks=None) for episode in demos]
        write_demos(tmp_path / "bare.h5", bare, resolve("Doors-v0", {}), {})
    assert 5 < scores(cloned(tmp_path / "bare.h5", tmp_path / "bare.safetensors")) <= 10


@pytest.mark.parametrize("noise_on", ["label", "action"])
def test_injected_noise_is_legal_and_keeps_its_rate(tmp_path, noise_on):
    path = recorded(first_open, tmp_path / "d.h5", "Doors-v0", 100, noise=0.4, noise_on=noise_on)
    with peerpl.open_demos(path) as demos:
        masks, labels, clean = (
            np.concatenate([getattr(one, name) for one in demos])
            for name in ("action_masks", "actions", "clean_actions")
        )
    assert masks[range(1000), labels].all()
    assert (labels != clean)[masks.sum(axis=1) > 1].mean() == pytest.approx(0.4, abs=0.06)


def test_noise_that_reaches_no_legal_label_leaves_the_clean_one():
    masks, clean = np.array([[1, 0, 1], [1, 1, 0]], bool), np.array([0, 0])
    biased = legal_noise(biased_confusion(np.array([0, 0.6, 0]))[clean], clean, masks)
    np.testing.assert_allclose(biased, [[1, 0, 0], [0.4, 0.6, 0]])
    symmetric = legal_noise(symmetric_confusion(0.3, 3)[clean], clean, masks)
    np.testing.assert_allclose(symmetric, [[0.7, 0, 0.3], [0.7, 0.3, 0]])


def test_the_peer_term_draws_only_from_legal_actions():
    masks = torch.tensor([[True, True, False]])
    logits = legal_logits(torch.tensor([[0.2, 0.8, 5.0]]).log(), masks)
    found = peer_loss(logits, torch.tensor([[1]]), torch.tensor([0.1, 0.3, 0.6]), 0.5, [3], masks)
    assert found.cross_entropy.item() == pytest.approx(-np.log(0.8))
    assert found.peer.item() == pytest.approx(-0.25 * np.log(0.2) - 0.75 * np.log(0.8))


@pytest.mark.parametrize(
    "settings",
    [
        {"xi": 1},
        {"xi": 0.5, "weights": ["advantage", "peer"]},
        {"method": "gce", "history": 2, "chunk": 4, "replan": 4},
        {"method": "sqil"},
    ],
    ids=str,
)
def test_every_kind_of_clone_keeps_to_the_masks(task, tmp_path, settings):
    env, demos = task
    if env == "StrictTaxi-v0" and "weights" in settings:
        settings = {**settings, "weights": ["peer"]}
    path = cloned(demos, tmp_path / "p.safetensors", **settings, steps=20)
    greedy, policy, state = scores(path), peerpl.load_policy(path), None

    def act(observation, mask, is_first):
        nonlocal state
        action, state = policy.predict(observation, state, is_first, deterministic=False, action_masks=mask)
        return int(action)

    assert min(greedy, served(act, env)) >= -10  # an illegal pick-up costs Taxi 10 at once


@pytest.mark.parametrize("algo", ["q-learning", "reinforce", "dqn", "ppo"])
def test_peerrl_keeps_to_the_masks(task, tmp_path, algo):
    own = {"dqn": {"learning_starts": 10, "exploration": "epsilon-greedy"}, "ppo": {"ppo": PPO}}.get(algo, {})
    config = peerpl.RLConfig(algo=algo, steps=60, noise=0.1, levels=[-10, -1, 0, 1, 20], reward="peer", **own)
    peerpl.train_rl(tmp_path, config, demos=task[1], runtime=QUIET)
    assert scores(tmp_path / "seed-0.safetensors") >= -10


@pytest.mark.parametrize("algo", ["q-learning", "dqn"])
def test_values_are_backed_up_from_legal_actions_alone(tmp_path, algo):
    class Fines(Doors):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, -1.0, *rest

        def _next(self, all_open=False):
            self.state, self.open = 0, np.arange(DOORS) == 0
            return 0, {"action_mask": self.open}

    gymnasium.register(env := f"Fines{algo[0]}-v0", Fines, max_episode_steps=10)
    own = (
        {"learning_starts": 10, "target_rate": 0.5, "hidden": [], "lr": 0.03}
        if algo == "dqn"
        else {"lr": 0.5}
    )
    config = peerpl.RLConfig(env=env, algo=algo, steps=300, gamma=0.5, time_limit="bootstrap", **own)
    peerpl.train_rl(tmp_path, config, runtime=QUIET)
    network = peerpl.load_policy(tmp_path / "seed-0.safetensors")._actor.network
    assert network(torch.zeros(1, dtype=torch.int64))[0, 0].item() == pytest.approx(-2, abs=0.1)


def test_phased_value_iteration_solves_taxi_among_its_legal_actions(tmp_path):
    mdp = finite_mdp(with_masks_known(resolve(TAXI, {})))
    assert mdp.masks.sum(axis=0).tolist() == [400, 400, 280, 280, 16, 16]
    config = peerpl.RLConfig(env=TAXI, algo="phased-vi", phases=20, steps=60_000)
    assert peerpl.train_rl(tmp_path, config, runtime=QUIET)["value_gap"]["mean"] == 0


def test_cotraining_keeps_to_the_masks(tmp_path):
    expert = peerpl.train_expert(
        tmp_path / "e.safetensors", peerpl.ExpertConfig(env="Levers-v0", **PPO, steps=64), runtime=QUIET
    )
    demos = recorded(expert, tmp_path / "d.h5", "Levers-v0", noise=0.3, noise_on="action")
    assert scores(cloned(demos, tmp_path / "p.safetensors", xi=0.5, steps=20)) >= 10
    where = {"env": "Doors-v0", "env_kwargs": {"told": "key"}}
    config = peerpl.CotrainConfig(**where, **PPO, steps=64, mask_a=[0], mask_b=[1])
    peerpl.cotrain(tmp_path / "both", config, runtime=QUIET)
    assert "peer" in peerpl.inspect(tmp_path / "both/a.safetensors")["curve"][-1]
    agent = peerpl.load_policy(tmp_path / "both/a.safetensors")
    chances = agent.probabilities({"state": 0, "action_mask": np.int8([0, 1, 0, 1])})
    assert ((chances > 0).tolist(), chances.sum()) == ([False, True, False, True], pytest.approx(1))


@pytest.mark.usefixtures("done")
@pytest.mark.parametrize("offline", [False, True])
def test_a_comparison_keeps_to_the_masks(tmp_path, offline):
    demos = recorded(first_open, tmp_path / "d.h5", "Doors-v0", 200, noise=0.3, noise_on="action")
    config = peerpl.CompareConfig(methods=[], seeds=2, selection_seeds=1, steps=150, offline=offline)
    found = peerpl.compare(demos, tmp_path / "out", config, workers=1, runtime=QUIET)
    # The models do not see which doors are open either, so they expect the demonstrator's share of hits.
    assert found["greedy_bc"]["mean"] > (7 if offline else 9.5)
    assert scores(tmp_path / "out/best.safetensors") > 9.5


def test_predictions_of_a_log_keep_to_its_masks(doors):
    assert peerpl.evaluate_on_demos(*reversed(doors), runtime=QUIET)["policy"] == 1
    assert peerpl.audit(doors[0], peerpl.AuditConfig(steps=200), runtime=QUIET)["audit"]["accuracy"] > 0.98


def test_predict_takes_masks_as_sb3_contrib_does(doors):
    policy, masks = peerpl.load_policy(doors[1]), [[0, 0, 1, 1], [True, False, False, True]]
    assert policy.predict([0, 1], action_masks=masks)[0].tolist() == [2, 3]
    assert policy.predict([0, 3], action_masks=masks[0])[0].tolist() == [2, 3]
    assert policy.probabilities(0, [0, 1, 0, 0]).tolist() == [0, 1, 0, 0]
    for ask in (policy.predict, policy.probabilities) * 2:
        with pytest.raises(PeerPLError, match="give action_masks"):
            ask(0)


@pytest.mark.parametrize(
    ("masks", "cause"),
    [
        ([0, 0, 0, 0], "allows no action"),
        ([1, 1, 1], "a flag for each of the 4 choices"),
        ([0, 2, 3, 1], "1 for a legal action and 0 for another"),
        ([0, -np.inf, 0, 0], "got -inf"),
        (["1", "0", "0", "0"], "a flag for each"),
        ([[1, 1, 1, 1]] * 3, "3 masks for 2 observations"),
    ],
)
def test_a_bad_mask_is_refused(doors, masks, cause):
    with pytest.raises(PeerPLError, match=cause):
        peerpl.load_policy(doors[1]).predict([0, 1], action_masks=masks)


def test_a_clone_learns_the_rules_that_its_observations_show(tmp_path):
    demos = recorded(taxi_driver, tmp_path / "d.h5", TAXI, 40, max_steps=5, noise=0.3, noise_on="action")
    policy = peerpl.load_policy(cloned(demos, tmp_path / "p.safetensors", steps=400))
    with peerpl.open_demos(demos) as episodes:
        legal = [
            one.action_masks[range(len(one)), policy.predict(one.stored[:-1], action_masks=[1] * 6)[0]]
            for one in episodes
        ]
    assert np.concatenate(legal).mean() > 0.9


def test_a_policy_that_knows_only_some_actions_takes_the_whole_mask(tmp_path):
    columns = {"observations": np.zeros((40, 1), np.float32), "actions": np.arange(40) % 3}
    peerpl.import_demos([columns], demos := tmp_path / "d.h5", runtime=QUIET)
    policy = peerpl.load_policy(cloned(demos, tmp_path / "p.safetensors", steps=1))
    assert policy.predict([0.0], action_masks=[0, 0, 1, 1, 1])[0] == 2


def test_a_controller_may_not_break_the_mask(tmp_path):
    with pytest.raises(PeerPLError, match=r"returned 0, which Doors-v0's mask forbids.*action_masks"):
        recorded(lambda _: 0, tmp_path / "d.h5", "Doors-v0")


@pytest.mark.parametrize("is_table", [False, True])
def test_a_greedy_zip_keeps_its_order_of_actions_above_maskable_ppos_floor(doors, tmp_path, is_table):
    path = cloned(doors[0], tmp_path / "p.safetensors", hidden=[], lr=0.1) if is_table else doors[1]
    theirs = stable_baselines3.PPO.load(peerpl.export(path, tmp_path / "p.zip", to="sb3")).policy
    logits = theirs.get_distribution(torch.arange(DOORS)).distribution.logits

    def act(state, mask, _):
        return torch.distributions.Categorical(logits=logits[state].where(torch.tensor(mask), -1e8)).sample()

    assert served(act, "Doors-v0") == 10


def test_onnx_takes_a_mask(doors, tmp_path):
    session = onnx_of(doors[1], tmp_path / "p.onnx")
    feed = lambda state, mask: {"observation": np.array([state]), "action_mask": mask[None]}  # noqa: E731
    assert served(lambda *seen: session.run(["action"], feed(*seen[:2]))[0][0], "Doors-v0") == 10
    assert_served_alike(doors[1], tmp_path / "p.onnx", [[0, 1, 2]], action_masks=np.eye(4)[[3, 0, 1]])


def test_a_sampling_onnx_model_drives_the_taxi_legally(tmp_path):
    config = peerpl.ExpertConfig(env="StrictTaxi-v0", **PPO, steps=32)
    session = onnx_of(
        peerpl.train_expert(tmp_path / "e.safetensors", config, runtime=QUIET), tmp_path / "p.onnx"
    )

    def act(state, mask, _):
        return session.run(["action"], {"observation": np.array([state]), "action_mask": mask[None] == 1})[0][
            0
        ]

    assert served(act, "StrictTaxi-v0") >= -10


def test_a_sampling_onnx_model_keeps_to_the_mask_in_its_observation(tmp_path):
    path = write_policy(tmp_path / "p.safetensors", "Doors-v0", told="key")
    session, policy = onnx_of(path, tmp_path / "p.onnx"), peerpl.load_policy(path)

    def act(seen, *_):
        action, chances = session.run(None, {f"observation/{k}": np.array([v]) for k, v in seen.items()})
        np.testing.assert_allclose(chances[0], policy.probabilities(seen), atol=1e-6)
        return action[0]

    assert 3 < served(act, "Doors-v0", told="key") < 10
    seen = gymnasium.make("Doors-v0", told="key").reset(seed=0)[0]
    for masks in (None, 1 - seen["action_mask"]):
        assert_served_alike(path, tmp_path / "p.onnx", [seen] * 9, action_masks=masks)
