import copy
import json

import gymnasium
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

import peerpl
from builders import IMAGES, QUIET, REPO, VECTORS, actor_weights, under_our_names, write_policy
from peerpl import CotrainConfig
from peerpl.envs.names import Names
from peerpl.envs.registry import resolve
from peerpl.envs.vector import make_training_envs
from peerpl.envs.views import hidden_entries
from peerpl.objectives.peer_loss import peer_loss
from peerpl.offline.adam import LeanAdam
from peerpl.online import cotrain as stage
from peerpl.online.exchange import imitate
from peerpl.policies.checkpoint import load_checkpoint
from processes import started, wait_until

SMALL = {
    "env": "CartPole-v1",
    "num_envs": 2,
    "rollout_steps": 16,
    "batch_size": 16,
    "epochs": 2,
    "steps": 128,
}


def train(out, demos=None, init=None, **settings):
    """The two agents' weights."""
    peerpl.cotrain(out, CotrainConfig(**{**SMALL, **settings}), demos=demos, init=init, runtime=QUIET)
    return [load_checkpoint(out / f"{agent}.safetensors")[1].state_dict() for agent in "ab"]


def test_the_defaults_are_the_papers():
    config = CotrainConfig().resolved(VECTORS)
    assert (config.num_envs, config.rollout_steps, config.batch_size, config.hidden) == (
        8,
        128,
        256,
        (128, 128),
    )
    assert (config.lr, config.clip_range, config.schedule_steps) == (2.5e-4, 0.1, config.steps)
    assert [config.exchange_xi(iteration) for iteration in (34, 35, 74)] == [None, 0.5, 0.5]
    assert CotrainConfig().resolved(IMAGES).exchange_start == 1000


def test_the_exchange_and_the_peer_term_have_their_own_starts_and_follow_the_schedule():
    config = CotrainConfig(
        **{**SMALL, "steps": 160}, exchange_start=1, peer_start=2, xi=1, xi_schedule="linear"
    )
    assert [config.resolved(VECTORS).exchange_xi(i) for i in range(5)] == [None, 0, 1, 0.5, 0]


@pytest.mark.parametrize(("env", "axis"), [("Pong", 2), ("Lamp-v0", 1)])
def test_image_views_hide_alternate_columns_in_either_layout(env, axis):
    odd, even = (np.moveaxis(hidden_entries(mask, resolve(env, {})), axis, 0) for mask in ("odd", "even"))
    assert odd[1::2].all()
    assert not odd[::2].any()
    np.testing.assert_array_equal(even, ~odd)


def test_a_view_is_masked_by_the_names_of_fields_and_keys():
    spec = resolve("CartPole-v1", {})
    named = spec.model_copy(update={"names": Names(observations=("x", "speed", "angle", "spin"))})
    config = peerpl.CotrainConfig(mask_a="spin, 0", mask_b=["speed"])
    assert config.masks(named) == {"a": (3, 0), "b": (1,)}
    keyed = peerpl.CotrainConfig(mask_a="goal", mask_b=["goal[1]", "arm/heat"]).masks(resolve("Reach-v0", {}))
    assert keyed == {"a": (0, 1), "b": (1, 2)}
    with pytest.raises(peerpl.PeerPLError, match=r"mask_a: .* no field 'sped' \(did you mean speed"):
        config.replace(mask_a="sped").masks(named)


@pytest.mark.parametrize(
    ("settings", "masks"),
    [
        ({}, [(0,), (1,)]),
        ({"mask_a": [1, 3], "mask_b": 2}, [(1, 3), (2,)]),
        ({"mask_a": "1,3", "mask_b": "0"}, [(1, 3), (0,)]),
        ({"env": "Lamp-v0", "steps": 32}, ["odd", "even"]),
        pytest.param({"env": "Pong", "steps": 32}, ["odd", "even"], marks=pytest.mark.slow),
    ],
)
def test_a_masked_input_cannot_change_the_action_distribution(tmp_path, settings, masks):
    train(tmp_path, **settings)
    rng = np.random.default_rng(0)
    for agent, mask in zip("ab", masks, strict=True):
        policy = peerpl.load_policy(tmp_path / f"{agent}.safetensors")
        hidden, space = hidden_entries(mask, policy.env), policy.env.observation_space
        one, other = rng.uniform(0, 255 if space.dtype == "uint8" else 1, (2, *space.shape)).astype(
            space.dtype
        )
        np.testing.assert_array_equal(
            policy.probabilities(np.where(hidden, other, one)), policy.probabilities(one)
        )
        assert (policy.probabilities(np.where(hidden, one, other)) != policy.probabilities(one)).any()


class Blind(gymnasium.ObservationWrapper):
    def __init__(self, env, coordinate):
        super().__init__(env)
        self.coordinate = coordinate

    def observation(self, observation):
        return observation * (np.arange(4) != self.coordinate)


def test_single_is_two_independent_runs_of_stock_ppo(tmp_path):
    for coordinate, ours in enumerate(train(tmp_path, method="single", schedule_steps=0, seed=7)):
        stock = PPO(
            "MlpPolicy",
            make_vec_env("CartPole-v1", 2, wrapper_class=Blind, wrapper_kwargs={"coordinate": coordinate}),
            policy_kwargs={"net_arch": [128, 128]},
            n_steps=16,
            batch_size=16,
            n_epochs=2,
            learning_rate=2.5e-4,
            clip_range=0.1,
            ent_coef=0.01,
            seed=stage.agent_seed(7, "ab"[coordinate]),
            device="cpu",
        )
        stock.set_logger(Logger(None, []))
        torch.testing.assert_close(ours, under_our_names(stock.learn(128).policy), atol=1e-5, rtol=0)


def test_peer_at_xi_zero_is_copier_and_the_three_methods_differ(tmp_path):
    single, copier, peer = (train(tmp_path, method=method) for method in ("single", "copier", "peer"))
    torch.testing.assert_close(train(tmp_path, method="peer", xi=0), copier, atol=0, rtol=0)
    assert len({pair[0]["actor.4.weight"].numpy().tobytes() for pair in (single, copier, peer)}) == 3


def test_each_agent_is_given_the_others_states_and_actions(tmp_path, monkeypatch):
    """Each environment's own log says what its agent saw and did."""
    logs, lessons = {}, {}

    def logged(*arguments):
        envs, log = make_training_envs(*arguments), logs.setdefault(len(logs), [])
        reset, step, seen = envs.reset, envs.step, []

        def stepping(actions):
            log.extend(zip(map(bytes, seen[-1]), actions.tolist(), strict=True))
            seen.append((result := step(actions))[0])
            return result

        envs.reset, envs.step = lambda: seen.append(reset()) or seen[-1], stepping
        return envs

    def spy(network, optimizer, rollout, xi):
        lessons[network.view_mask] = sorted(
            zip(map(bytes, rollout[0]), rollout[1].ravel().tolist(), strict=True)
        )
        return imitate(network, optimizer, rollout, xi)

    monkeypatch.setattr("peerpl.online.ppo.make_training_envs", logged)
    monkeypatch.setattr(stage, "imitate", spy)
    train(tmp_path, steps=32, exchange_start=0)
    assert lessons == {(0,): sorted(logs[1]), (1,): sorted(logs[0])}
    assert logs[0] != logs[1]


def test_the_exchange_is_one_peerbc_step_on_the_whole_rollout(tmp_path):
    _, network = load_checkpoint(write_policy(tmp_path / "p", "CartPole-v1"))
    network.set_view((2,))
    reference, rng = copy.deepcopy(network), np.random.default_rng(0)
    rollout = rng.normal(size=(600, 4)).astype(np.float32), (np.arange(600) < 450).astype(np.int64)[:, None]
    imitate(network, LeanAdam(network.parameters(), 0.01, 1.0), rollout, xi=0.5)
    logits = reference(torch.from_numpy(rollout[0]))
    peer_loss(logits, torch.from_numpy(rollout[1]), torch.tensor([0.25, 0.75]), 0.5, [2]).loss.backward()
    torch.optim.Adam(reference.parameters(), 0.01, eps=1.0).step()
    torch.testing.assert_close(network.state_dict(), reference.state_dict(), atol=1e-7, rtol=0)


def test_init_starts_both_agents_and_gives_the_environment(tmp_path):
    init = write_policy(tmp_path / "init", "Match-v0")
    train(tmp_path, init=init, env=None, lr=1e-12)
    for agent in "ab":
        torch.testing.assert_close(actor_weights(tmp_path / f"{agent}.safetensors"), actor_weights(init))


def test_demonstrations_pretrain_each_agent_through_its_own_mask(tmp_path):
    teacher = write_policy(tmp_path / "teacher", "CartPole-v1", [0.9, 0.1])
    demos = peerpl.record(teacher, tmp_path / "d", peerpl.RecordConfig(episodes=30), runtime=QUIET)
    init = write_policy(tmp_path / "init", "CartPole-v1", [0.5, 0.5])
    start = load_checkpoint(init).network.state_dict()
    pair = train(tmp_path, demos, init, env=None, lr=1e-12, pretrain={"steps": 60, "lr": 0.02, "xi": 0})
    first = "actor.0.weight"
    for coordinate, weights in enumerate(pair):
        unchanged = torch.isclose(weights[first], start[first]).all(dim=0)
        assert unchanged.tolist() == [index == coordinate for index in range(4)]
        policy = peerpl.load_policy(tmp_path / f"{'ab'[coordinate]}.safetensors")
        assert policy.probabilities(np.zeros(4))[0] > 0.75


def test_the_outputs_are_ordinary_and_keep_their_view(folder, cli):
    line = "cotrain --env CartPole-v1 --method peer --xi 0.5 --steps 512 --rollout-steps 16 --seed 1 --out"
    for command in (
        f"{line} pair",
        f"{line} again",
        "evaluate pair/a.safetensors --episodes 2 --out pair/a.json",
        "record pair/b.safetensors --episodes 2 --out b.h5",
        "train-rl --init pair/b.safetensors --algo reinforce --steps 50 --out on",
    ):
        assert cli(command).status == 0
    for name in ("a.safetensors", "b.safetensors", "metrics.json"):
        assert (folder / "pair" / name).read_bytes() == (folder / "again" / name).read_bytes()
    facts = peerpl.inspect("pair/b.safetensors")
    assert facts["view_mask"] == peerpl.inspect("on/seed-0.safetensors")["view_mask"] == [1]
    assert (
        json.loads((folder / "pair/metrics.json").read_text())["b"]["return"] == facts["curve"][-1]["return"]
    )
    assert ["peer" in point for point in facts["curve"]] == [False, False, True, True]
    assert "peer xi=0.5 view=a" in cli("report pair --out r.html").out
    assert "was trained on a view" in cli("cotrain --init pair/a.safetensors --steps 1 --out more").err
    assert "Learning curves" in (folder / "r.html").read_text()


@pytest.mark.slow
def test_resuming_after_a_kill(folder, cli):
    line = "cotrain --demos demos.h5 --steps 2560 --rollout-steps 16 --out pair --pretrain"
    with started(*line.split(), "steps: 5", "--save-every", 0) as process:
        wait_until(lambda: any(folder.glob(".*.resume-*/snapshot*")), process)
    err = cli(line, "steps: 5").err
    assert "cotrain: resuming with" in err
    assert "train-bc" not in err
    assert [point["step"] for point in peerpl.inspect("pair/a.safetensors")["curve"]] == list(
        range(128, 2561, 128)
    )


@pytest.mark.slow
@pytest.mark.parametrize("game", ["pong", "breakout"])
def test_a_short_run_of_each_paper_scale_config(tmp_path, cli, game):
    short = "--steps 64 --num-envs 2 --rollout-steps 16 --epochs 1 --exchange-start 1 --threads 1"
    outcome = cli(f"cotrain {short} --config", REPO / f"experiments/cotrain/{game}.yaml", "--out", tmp_path)
    assert outcome.status == 0, outcome.err
    facts = peerpl.inspect(tmp_path / "b.safetensors")
    assert (facts["env_spec"]["atari"]["game"], facts["view_mask"]) == (game, "even")
    assert facts["curve"][-1]["xi"] == 0.5
