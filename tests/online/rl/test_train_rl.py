import json
import re
import signal

import numpy as np
import pytest
import torch

import peerpl
from builders import QUIET, VECTORS, actor_weights, planned, tabular_demos, write_demos, write_policy
from peerpl import PeerPLError, RLConfig
from peerpl.demos.episode import Episode
from peerpl.envs.registry import resolve
from peerpl.execution.jobs import make_jobs
from peerpl.online.rl.peer_ppo import PeerPPO
from peerpl.online.rl.train_rl import LEARNERS
from peerpl.policies.checkpoint import load_checkpoint
from processes import started, wait_until

SMALL_PPO = {"num_envs": 2, "rollout_steps": 32, "epochs": 2}
BRIEF = {
    "q-learning": {"steps": 300},
    "phased-vi": {"steps": 300, "phases": 5},
    "reinforce": {"steps": 300},
    "dqn": {"steps": 300, "exploration": "epsilon-greedy"},
    "dueling-dqn": {"steps": 300},
    "ppo": {"steps": 256, "ppo": SMALL_PPO},
}


def train(out, demos=None, init=None, **settings):
    return peerpl.train_rl(out, RLConfig(**settings), demos=demos, init=init, runtime=QUIET)


def weights(path):
    return load_checkpoint(path)[1].state_dict()


def test_the_contracted_command_and_keys(folder, cli):
    line = "train-rl --env CartPole-v0 --algo dqn --reward noisy --noise 0.4 --xi 0.2 --steps 300"
    assert cli(f"{line} --seeds 3 --out rl").out.startswith("r_avg")
    metrics = json.loads((folder / "rl/metrics.json").read_text())
    for figures in (metrics["r_avg"], metrics["n_epi"]):
        assert (figures["mean"], figures["std"]) == pytest.approx(
            (np.mean(figures["per_seed"]), np.std(figures["per_seed"]))
        )
    # The true reward is 1 a step, so returns are lengths. The noisy one averages 0.2.
    assert min(metrics["r_avg"]["per_seed"]) >= 8
    last = peerpl.inspect("rl/seed-2.safetensors")["curve"][-1]
    assert last == {
        "step": 300,
        "return": metrics["r_avg"]["per_seed"][2],
        "episodes": metrics["n_epi"]["per_seed"][2],
    }
    for line in (
        "record rl/seed-0.safetensors --episodes 2 --out q.h5",
        "evaluate rl/seed-0.safetensors --out rl/s.json",
    ):
        assert cli(line).status == 0
    assert "dqn noisy" in cli("report rl --out r.html").out
    assert "holds action values" in cli("train-rl --algo ppo --init rl/seed-0.safetensors --out again").err


@pytest.mark.parametrize("algo", BRIEF)
def test_each_algorithm_repeats_itself_and_feels_its_reward(tmp_path, algo):
    def learnt(name, **changes):
        train(tmp_path / name, **{"env": "RandomMDP", "algo": algo, "noise": 0.2, **BRIEF[algo], **changes})
        return b"".join(w.numpy().tobytes() for w in weights(tmp_path / name / "seed-0.safetensors").values())

    results = {reward: learnt(reward, reward=reward) for reward in ("true", "noisy", "surrogate", "peer")}
    assert len(set(results.values())) == 4
    assert learnt("again", reward="peer", seeds=2) == results["peer"]
    no_second_step = {"peer_form": "target"} if "dqn" in algo else {}
    late = {"xi_schedule": "window", "xi_span": (0.9999, 0.99999)}
    assert learnt("off", **late, **no_second_step) == results["noisy"]


@pytest.mark.parametrize("algo", BRIEF)
def test_each_algorithm_resumes(tmp_path, algo, monkeypatch):
    config = RLConfig(
        env="RandomMDP", algo=algo, noise=0.2, reward="surrogate", estimate_noise=True, seeds=2, **BRIEF[algo]
    )
    kind, seen = LEARNERS[algo], []
    advance = kind.advance

    def watched(learner):
        state = {name: torch.as_tensor(value).detach().clone() for name, value in learner.state().items()}
        seen.append((state, json.dumps(learner.values())))
        if learner.members[-1].seed == 1 and learner.steps and stop:
            raise KeyboardInterrupt
        advance(learner)

    monkeypatch.setattr(kind, "advance", watched)
    stop = True
    with pytest.raises(KeyboardInterrupt):
        peerpl.train_rl(tmp_path / "out", config, runtime=QUIET.replace(save_every=0))
    assert not (tmp_path / "out").exists()
    before, stop = seen[-1], False
    seen.clear()
    assert len(peerpl.train_rl(tmp_path / "out", config, runtime=QUIET)["n_epi"]["per_seed"]) == 2
    torch.testing.assert_close(seen[0][0], before[0], atol=0, rtol=0)
    assert seen[0][1] == before[1]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.slow
def test_resuming_after_a_kill(folder, cli):
    line = "train-rl --demos demos.h5 --noise 0.1 --steps 900 --seeds 2 --out rl"
    with started(*line.split(), "--save-every", 0) as process:
        wait_until(lambda: any(folder.glob(".*.resume-*/*/snapshot*")), process)
        process.send_signal(signal.SIGKILL)
    assert "resuming with" in cli(line).err
    assert peerpl.inspect("rl/seed-1.safetensors")["training"]["steps"] == 900


def test_ppo_on_the_true_reward_is_train_expert(tmp_path):
    train(tmp_path, env="CartPole-v1", algo="ppo", reward="true", noise=0.3, steps=128, ppo=SMALL_PPO)
    expert = peerpl.train_expert(
        tmp_path / "e", peerpl.ExpertConfig(env="CartPole-v1", steps=128, **SMALL_PPO), runtime=QUIET
    )
    torch.testing.assert_close(weights(tmp_path / "seed-0.safetensors"), weights(expert), atol=0, rtol=0)


def test_reinforce_learns_from_noisy_rewards(tmp_path):
    settings = {"algo": "reinforce", "steps": 3000, "gamma": 0, "lr": 0.05, "hidden": ()}
    assert train(tmp_path, env="Match-v0", levels=(0, 1), noise=0.2, xi=1, **settings)["r_avg"]["mean"] > 17


@pytest.mark.parametrize("algo", ["reinforce", "ppo"])
def test_init_gives_the_environment_the_architecture_and_the_weights(tmp_path, algo):
    init = write_policy(tmp_path / "init", "Match-v0", [0.9, 0.05, 0.05])
    train(tmp_path, init=init, algo=algo, lr=1e-9, **BRIEF[algo])
    facts = peerpl.inspect(tmp_path / "seed-0.safetensors")
    assert (facts["env"], facts["architecture"]["hidden"]) == ("Match-v0", [8])
    assert facts["training"]["init_sha256"] == peerpl.inspect(init)["sha256"]
    torch.testing.assert_close(actor_weights(tmp_path / "seed-0.safetensors"), actor_weights(init))


def test_demonstrations_fill_the_peer_pool_before_the_first_step(demos, tmp_path, monkeypatch):
    paid, pay = [], PeerPPO._pay
    monkeypatch.setattr(PeerPPO, "_pay", lambda *args: paid.append(pay(*args)) or paid[-1])
    for source in (None, demos):
        paid.clear()
        train(tmp_path, source, env="CartPole-v1", algo="ppo", xi=0.25, steps=1, ppo=SMALL_PPO)
        assert paid[0].tolist() == [0.75 if source else 1] * 2


def test_levels_are_taken_from_the_demonstrations(tmp_path, capsys):
    config = peerpl.RecordConfig(episodes=2)
    demos = peerpl.record(write_policy(tmp_path / "p", "Match-v0"), tmp_path / "d", config, runtime=QUIET)
    assert train(tmp_path, demos, algo="q-learning", noise=0.1, steps=40)["n_epi"]["mean"] == 2
    assert "2 reward levels, from 0 to 1" in capsys.readouterr().err


def test_a_reward_that_the_demonstrations_never_met_is_not_rounded_away(tmp_path):
    env = resolve("Match-v0", {})
    for reward, cause in ((0.0, "are not known"), (1.0, "the reward 0 is not one of the levels")):
        episode = Episode(stored=np.array([5, 5]), actions=np.array([0]), rewards=np.array([reward]))
        with pytest.raises(PeerPLError, match=cause):
            train(tmp_path / "out", write_demos(tmp_path / "d", env, [episode]), noise=0.1, steps=50)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"env": "FrozenLake-v1", "noise": 0.1, "reward": "peer"}, "changes what ending is worth"),
        ({"estimate_noise": True, "reward": "peer"}, "does nothing for the peer one"),
        ({"env": "Acrobot-v1"}, "no episode ended"),
        ({"seed": 1, "preset": "table-a2", "reward": "surrogate", "noise": 0}, "also holds seed-0"),
    ],
)
def test_warnings(tmp_path, capsys, settings, warning):
    write_policy(tmp_path / "seed-0.safetensors", "CartPole-v1")
    train(tmp_path, **{"env": "CartPole-v1", "steps": 20, **settings})
    assert warning in capsys.readouterr().err


def test_a_run_that_would_learn_nothing_or_guess_its_bins_is_refused(tmp_path):
    with pytest.raises(PeerPLError, match="nothing would be learnt"):
        train(tmp_path / "out", env="CartPole-v1", steps=20, learning_starts=21)
    episode = Episode(stored=np.full(18, 5), actions=np.zeros(17, int), rewards=np.arange(17.0))
    demos = write_demos(tmp_path / "d", resolve("Match-v0", {}), [episode])
    with pytest.raises(PeerPLError, match="--bins N"):
        train(tmp_path / "out", demos, noise=0.1, steps=20)


@pytest.mark.parametrize("algo", ["q-learning", "dqn", "reinforce"])
def test_a_policy_of_action_values_does_not_explore_in_service(tmp_path, algo):
    train(tmp_path, env="FrozenLake-v1", algo=algo, steps=20)
    policy, explores = peerpl.load_policy(tmp_path / "seed-0.safetensors", seed=0), algo == "reinforce"
    assert (len(set(policy.predict([0] * 300)[0])) > 1, policy.mode == "sampled") == (explores, explores)


def test_demonstrations_without_rewards_are_refused(tmp_path):
    with pytest.raises(PeerPLError, match="has no rewards"):
        train(tmp_path / "out", tabular_demos(tmp_path / "d", [[1, 1]]))


@pytest.mark.slow
def test_ppo_on_pong_scores_the_true_return(tmp_path):
    short = {"max_num_frames_per_episode": 60}
    metrics = train(
        tmp_path, env="Pong", env_kwargs=short, noise=0.5, steps=64, ppo={**SMALL_PPO, "epochs": 1}
    )
    assert (metrics["algo"], metrics["n_epi"]["mean"], metrics["r_avg"]["mean"]) == ("ppo", 4, 0)


def test_a_study_trains_populations_that_equal_single_runs(folder, done):
    grid = {"reward": [True, "noisy", "peer"], "noise": [0.2, 0.6]}
    settings = {"steps": 120, "seeds": 2}
    config = peerpl.StudyConfig(
        stage="train-rl", input="demos.h5", settings=settings, grid=grid, evaluate={"episodes": 1}
    )
    jobs = make_jobs([(run, run.steps) for run in planned(config, folder)], 1, QUIET)
    assert [len(job.runs) for job in jobs] == [4, 2]

    index = peerpl.study("out", config, workers=1, runtime=QUIET)
    assert [run.name for run in index.failed] == ["noise=0.6,reward=noisy", "noise=0.6,reward=peer"]
    train("alone", "demos.h5", reward="noisy", noise=0.2, **settings)
    for name in ("seed-1.safetensors", "metrics.json"):
        assert (folder / "out/runs/noise=0.2,reward=noisy" / name).read_bytes() == (
            folder / "alone" / name
        ).read_bytes()
    assert re.findall(r"dqn (\w+).*? (\d) +\d+\.", peerpl.report("out")) == [
        ("noisy", "2"),
        ("peer", "2"),
        ("true", "2"),
    ]


@pytest.mark.parametrize(
    ("settings", "reward"),
    [({}, "true"), ({"noise": 0.2}, "surrogate"), ({"xi": 0.3}, "peer"), ({"preset": "table-a2"}, "peer")],
)
def test_the_default_reward(settings, reward):
    assert RLConfig(**settings).for_task(VECTORS, has_init=False).reward == reward


@pytest.mark.parametrize(
    ("env", "settings", "best"),
    [
        ("CliffWalking", {}, -13),
        ("FrozenLake", {"noise": 0.01, "env_kwargs": {"desc": ["SFG"], "is_slippery": False}}, 1),
    ],
)
def test_the_default_reward_keeps_the_worth_of_ending(tmp_path, env, settings, best):
    train(tmp_path, env=env, algo="q-learning", steps=12_000, **settings)
    config = peerpl.EvaluateConfig(episodes=1, max_steps=50)
    assert peerpl.evaluate(tmp_path / "seed-0.safetensors", config, runtime=QUIET).greedy.mean == best
