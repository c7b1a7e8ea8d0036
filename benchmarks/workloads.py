"""The timed workloads. `run.py` starts each in a fresh process: python workloads.py NAME FOLDER [ARGUMENT].

A baseline shares no process with PeerPL's stages, which tune the memory allocator.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ale_py.registration
import gymnasium
import numpy as np
import torch
from imitation.algorithms.bc import BC
from imitation.data.types import Trajectory
from imitation.util import logger
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack

import peerpl
from peerpl.envs.registry import resolve
from peerpl.envs.vector import make_training_envs
from peerpl.offline.trainer import Trainer
from peerpl.online import cotrain
from peerpl.online.ppo import PPORun
from peerpl.runtime.hardware import available_cores

PONG = "PongNoFrameskip-v4"
BATCH, ENVS = 128, 8
MLP_STEPS, CNN_STEPS, ENV_STEPS, PPO_STEPS = 2500, 400, 8000, 4096
SWEEP, STOCK_CLONES = {"xi": [0, 0.25, 0.5, 0.75], "seed": list(range(8))}, 8
DQN_STEPS, POPULATION = 3000, 160

Result = dict[str, float]


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def seconds_in(owner: type, *methods: str) -> list[float]:
    """From now on, append the time of each call to these methods to the returned list."""
    seconds: list[float] = []

    def clocked(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            start = time.perf_counter()
            result = method(*args)
            seconds.append(time.perf_counter() - start)
            return result

        return call

    for name in methods:
        setattr(owner, name, clocked(getattr(owner, name)))
    return seconds


def our_bc(demos: Path, precision: str = "auto") -> Result:
    """The real stage. Its training time includes reading the file, validating and saving resume state."""
    with peerpl.open_demos(demos) as file:
        steps = CNN_STEPS if file.env.has_images else MLP_STEPS
    config = peerpl.BCConfig(steps=steps, batch_size=BATCH, xi=0.5, precision=precision)
    training = seconds_in(Trainer, "run")
    out, runtime = demos.with_name("clone.safetensors"), peerpl.Runtime(device="cpu", quiet=True)
    whole = timed(lambda: peerpl.train_bc(demos, out, config, runtime=runtime))
    status = Path("/proc/self/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
    return {"rate": steps * BATCH / sum(training), "setup": whole - sum(training), "peak": peak}


def greedy_return(policies: list[Any]) -> float:
    env = make_vec_env("CartPole-v1", 20, seed=0)
    return statistics.fmean(evaluate_policy(policy, env, 20)[0] for policy in policies)


def our_sweep(demos: Path) -> Result:
    """The whole study, with the start of its workers. The return is that of its clones with xi = 0."""
    settings = {"steps": MLP_STEPS, "batch_size": BATCH}
    config = peerpl.StudyConfig(stage="train-bc", input=demos, settings=settings, grid=SWEEP, evaluate=None)
    with tempfile.TemporaryDirectory() as out:
        runs, study, runtime = [], peerpl.study, peerpl.Runtime(device="cpu", quiet=True)
        seconds = timed(lambda: runs.extend(study(out, config, runtime=runtime).runs))
        plain = [peerpl.load_policy(Path(out, run.files[0])) for run in runs if run.values["xi"] == 0]
    return {"rate": 60 * len(runs) / seconds, "return": greedy_return(plain)}


def stock_sweep(demos: Path) -> Result:
    learners = [stock_learner(demos, seed) for seed in range(STOCK_CLONES)]
    seconds = timed(lambda: [one.train(n_batches=MLP_STEPS, progress_bar=False) for one in learners])
    return {"rate": 60 * len(learners) / seconds, "return": greedy_return([one.policy for one in learners])}


def stock_bc(demos: Path) -> Result:
    learner = stock_learner(demos, 0)
    steps = CNN_STEPS if isinstance(learner.policy, ActorCriticCnnPolicy) else MLP_STEPS
    return {"rate": steps * BATCH / timed(lambda: learner.train(n_batches=steps, progress_bar=False))}


def stock_learner(demos: Path, seed: int) -> BC:
    torch.manual_seed(seed)
    with peerpl.open_demos(demos) as file:
        env = file.env
        trajectories = [Trajectory(np.array(e.observations), e.actions, None, True) for e in file]
    images = env.has_images
    torch.set_num_threads(available_cores() if images else 1)
    shape, actions = env.observation_space.shape, gymnasium.spaces.Discrete(env.action_space.n)
    space = gymnasium.spaces.Box(0, 255, shape, np.uint8) if images else gymnasium.spaces.Box(-9, 9, shape)
    return BC(
        observation_space=space,
        action_space=actions,
        policy=(ActorCriticCnnPolicy if images else ActorCriticPolicy)(space, actions, lambda _: 0),
        demonstrations=trajectories,
        batch_size=BATCH,
        optimizer_kwargs={"lr": 1e-4 if images else 1e-3},
        rng=np.random.default_rng(seed),
        device="cpu",
        custom_logger=logger.configure(demos.parent / "logs", []),
    )


def stock_pong(kind: type[VecEnv]) -> VecEnv:
    if PONG not in gymnasium.registry:
        ale_py.registration.register_v0_v4_envs()
    options = {"start_method": "fork"} if kind is SubprocVecEnv else {}
    return VecFrameStack(make_atari_env(PONG, ENVS, seed=0, vec_env_cls=kind, vec_env_kwargs=options), 4)


def stepping(envs: VecEnv) -> Result:
    envs.reset()
    actions = np.random.default_rng(0).integers(6, size=(ENV_STEPS // ENVS, ENVS))

    def play() -> None:
        for row in actions:
            envs.step(row)

    rate = ENV_STEPS / timed(play)
    envs.close()
    return {"rate": rate}


def our_ppo(out: Path, precision: str = "auto") -> Result:
    seconds = seconds_in(PPORun, "collect", "update")
    config = peerpl.ExpertConfig(env=PONG, steps=PPO_STEPS, precision=precision)
    peerpl.train_expert(out, config, runtime=peerpl.Runtime(device="cpu", quiet=True))
    return {"rate": PPO_STEPS / sum(seconds)}


def stock_ppo() -> Result:
    torch.set_num_threads(available_cores())
    ours = peerpl.ExpertConfig(env=PONG).resolved(resolve(PONG, {}))
    model = PPO(
        "CnnPolicy",
        stock_pong(DummyVecEnv),
        n_steps=ours.rollout_steps,
        batch_size=ours.batch_size,
        n_epochs=ours.epochs,
        learning_rate=ours.lr,
        clip_range=ours.clip_range,
        ent_coef=ours.entropy_weight,
        seed=0,
        device="cpu",
    )
    return {"rate": PPO_STEPS / timed(lambda: model.learn(PPO_STEPS))}


def our_dqn(out: Path, reward: str) -> Result:
    """The whole stage, with its checkpoints. It does more than SB3's: noise, and double-Q targets."""
    settings = {"exploration": "epsilon-greedy", "noise": 0.2, "steps": DQN_STEPS, "seeds": POPULATION}
    config, train = peerpl.RLConfig(env="CartPole-v1", reward=reward, **settings), peerpl.train_rl
    runtime = peerpl.Runtime(device="cpu", quiet=True)
    return {"rate": POPULATION * DQN_STEPS / timed(lambda: train(out, config, runtime=runtime))}


def stock_dqn() -> Result:
    torch.set_num_threads(1)
    ours = peerpl.RLConfig(exploration="epsilon-greedy").for_task(resolve("CartPole-v1", {}), has_init=False)
    model = DQN(
        "MlpPolicy",
        "CartPole-v1",
        policy_kwargs={"net_arch": list(ours.hidden)},
        learning_rate=ours.lr,
        buffer_size=ours.buffer_size,
        learning_starts=ours.learning_starts,
        batch_size=ours.batch_size,
        tau=ours.target_rate,
        train_freq=1,
        target_update_interval=1,
        exploration_fraction=ours.exploration_share,
        exploration_final_eps=ours.epsilon,
        seed=0,
        device="cpu",
    )
    return {"rate": DQN_STEPS / timed(lambda: model.learn(DQN_STEPS))}


def exchange_cost(out: Path, env: str) -> Result:
    """Iterations with and without the exchange take turns in one run, so that both meet the same machine."""
    iterations = 16 if env == PONG else 40
    seconds: dict[bool, list[float]] = {True: [], False: []}
    iterate = cotrain.iterate

    def alternating(agents: list[cotrain.Agent], xi: float | None) -> None:
        exchange = len(agents[0].curve) % 4 in (1, 2)
        seconds[exchange].append(timed(lambda: iterate(agents, xi if exchange else None)))

    def warmed_up(agents: list[cotrain.Agent], xi: float | None) -> None:
        cotrain.iterate = alternating
        iterate(agents, xi)

    cotrain.iterate = warmed_up
    config = peerpl.CotrainConfig(env=env, steps=1024 * (iterations + 1), exchange_start=0)
    peerpl.cotrain(out, config, runtime=peerpl.Runtime(device="cpu", quiet=True))
    return {"peer": statistics.fmean(seconds[True]), "single": statistics.fmean(seconds[False])}


def measure(name: str, folder: Path, argument: str = "", *more: str) -> Result:
    workloads: dict[str, Callable[[], Result]] = {
        "our_bc": lambda: our_bc(folder / argument, *more),
        "our_sweep": lambda: our_sweep(folder / argument),
        "stock_sweep": lambda: stock_sweep(folder / argument),
        "stock_bc": lambda: stock_bc(folder / argument),
        "our_envs": lambda: stepping(make_training_envs(resolve(PONG, {}), ENVS, available_cores())),
        "stock_envs": lambda: stepping(stock_pong(DummyVecEnv)),
        "stock_subprocess_envs": lambda: stepping(stock_pong(SubprocVecEnv)),
        "our_ppo": lambda: our_ppo(folder / "ppo.safetensors", argument),
        "stock_ppo": stock_ppo,
        "our_dqn": lambda: our_dqn(folder / "dqn", argument),
        "stock_dqn": stock_dqn,
        "exchange": lambda: exchange_cost(folder / "pair", argument),
    }
    return workloads[name]()


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])))
