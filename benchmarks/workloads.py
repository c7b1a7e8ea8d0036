"""The timed workloads. `run.py` starts each in a fresh process: python workloads.py NAME FOLDER [ARGUMENT].

A baseline shares no process with PeerPL's stages, which tune the memory allocator.
"""

import json
import sys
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
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack

import peerpl
from peerpl.config.runtime import available_cores
from peerpl.envs.registry import resolve
from peerpl.envs.vector import make_training_envs
from peerpl.learners.peer_bc import PeerBC
from peerpl.learners.ppo import PPORun

PONG = "PongNoFrameskip-v4"
BATCH, ENVS = 128, 8
MLP_STEPS, CNN_STEPS, ENV_STEPS, PPO_STEPS = 2500, 500, 8000, 4096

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


def our_bc(demos: Path) -> Result:
    """The real stage. Its training time includes reading the file, validating and saving resume state."""
    with peerpl.open_demos(demos) as file:
        steps = CNN_STEPS if file.env.has_images else MLP_STEPS
    config = peerpl.BCConfig(steps=steps, batch_size=BATCH)
    training = seconds_in(PeerBC, "train")
    out, runtime = demos.with_name("clone.safetensors"), peerpl.Runtime(device="cpu", quiet=True)
    whole = timed(lambda: peerpl.train_bc(demos, out, config, runtime=runtime))
    status = Path("/proc/self/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024
    return {"rate": steps * BATCH / sum(training), "setup": whole - sum(training), "peak": peak}


def stock_bc(demos: Path) -> Result:
    with peerpl.open_demos(demos) as file:
        env = file.env
        trajectories = [Trajectory(np.array(e.observations), e.actions, None, True) for e in file]
    images = env.has_images
    torch.set_num_threads(available_cores() if images else 1)
    shape, actions = env.observation_space.shape, gymnasium.spaces.Discrete(env.action_space.n)
    space = gymnasium.spaces.Box(0, 255, shape, np.uint8) if images else gymnasium.spaces.Box(-9, 9, shape)
    learner = BC(
        observation_space=space,
        action_space=actions,
        policy=(ActorCriticCnnPolicy if images else ActorCriticPolicy)(space, actions, lambda _: 0),
        demonstrations=trajectories,
        batch_size=BATCH,
        optimizer_kwargs={"lr": 1e-4 if images else 1e-3},
        rng=np.random.default_rng(0),
        device="cpu",
        custom_logger=logger.configure(demos.parent / "logs", []),
    )
    steps = CNN_STEPS if images else MLP_STEPS
    return {"rate": steps * BATCH / timed(lambda: learner.train(n_batches=steps, progress_bar=False))}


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


def our_ppo(out: Path) -> Result:
    seconds = seconds_in(PPORun, "collect", "update")
    config = peerpl.ExpertConfig(env=PONG, steps=PPO_STEPS)
    peerpl.train_expert(out, config, runtime=peerpl.Runtime(device="cpu", quiet=True))
    return {"rate": PPO_STEPS / sum(seconds)}


def stock_ppo() -> Result:
    torch.set_num_threads(available_cores())
    ours = peerpl.ExpertConfig(env=PONG).resolved(images=True)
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


def measure(name: str, folder: Path, file: str = "") -> Result:
    workloads: dict[str, Callable[[], Result]] = {
        "our_bc": lambda: our_bc(folder / file),
        "stock_bc": lambda: stock_bc(folder / file),
        "our_envs": lambda: stepping(make_training_envs(resolve(PONG, {}), ENVS, available_cores())),
        "stock_envs": lambda: stepping(stock_pong(DummyVecEnv)),
        "stock_subprocess_envs": lambda: stepping(stock_pong(SubprocVecEnv)),
        "our_ppo": lambda: our_ppo(folder / "ppo.safetensors"),
        "stock_ppo": stock_ppo,
    }
    return workloads[name]()


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]), *sys.argv[3:])))
