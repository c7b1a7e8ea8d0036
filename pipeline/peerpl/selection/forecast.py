"""How long a comparison on images will take, from timing its encoder and its simulator for a moment."""

import sys
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
import torch

from peerpl.config.bc import BCConfig
from peerpl.config.compare import CompareConfig
from peerpl.envs.registry import make_simulator
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.race import going_on
from peerpl.offline.pairs import new_encoder
from peerpl.policies.backbones import describe
from peerpl.runtime.compute import computing
from peerpl.runtime.settings import Runtime
from peerpl.selection.plan import Plan

_TIMED_STEPS = 50
_SMALL_STEP, _FLOW_STEP = 0.002, 0.006  # seconds, for a batch of features


def _seconds(work: Callable[[], object]) -> float:
    work()  # the first call sets things up
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _seconds_per_image(env: EnvSpec, train: BCConfig, device: torch.device) -> tuple[float, float]:
    """To encode one, and to learn from one."""
    kind = {"encoder": "pretrained", "backbone": describe(train.pretrained)} if train.pretrained else {}
    encoder = new_encoder(env, **kind or {"encoder": train.encoder}).to(device)
    encoder.in_bfloat16, count = train.precision == "bf16", 4 if train.pretrained else train.batch_size
    space = env.observation_space
    images = torch.from_numpy(np.ones((count, *space.shape), space.dtype)).to(device)
    with torch.no_grad():
        encoding = _seconds(lambda: encoder(images).cpu())
    learning = 0.0 if train.freeze else _seconds(lambda: (encoder(images).sum().backward(), images.cpu()))
    return encoding / count, learning / count


def _seconds_per_step(env: EnvSpec) -> float:
    """Of a few steps of one action. Where only some are legal, none is risked."""
    space, steps = env.action_space, 0
    action = np.clip(0, *space.limits()).astype(space.dtype).reshape(space.shape).tolist()
    with closing(make_simulator(env)) as simulator:
        simulator.reset(0)
        start, is_over = time.perf_counter(), False
        while steps < _TIMED_STEPS and not is_over and simulator.mask is None:
            simulator.send(action)
            steps, is_over = steps + 1, any(simulator.receive()[2:])
        return (time.perf_counter() - start) / max(1, steps)


def runs_of(candidates: int, families: int, config: CompareConfig) -> tuple[int, int]:
    """About how many runs select, and how many are reported."""
    selecting = 0
    for _ in range(config.selection_seeds):
        selecting, candidates = selecting + candidates, 1 + going_on(candidates - 1)
    return selecting, families * config.seeds


def expected_seconds(plan: Plan, runtime: Runtime) -> float:
    """On this machine, with nothing to resume."""
    reader, env, config, candidates = plan.reader, plan.env, plan.config, plan.candidates
    train = candidates[0].config
    with computing(runtime, reader.env) as compute:
        encoding, learning = _seconds_per_image(reader.env, train, compute.device)
    one_pass, small_step = reader.steps * encoding, _FLOW_STEP if train.is_flow else _SMALL_STEP
    clone = train.steps * (train.batch_size * train.history * learning + small_step)
    clone += one_pass if train.freeze else 0
    selecting, reported = runs_of(len(candidates), len({one.family for one in candidates}), config)
    if config.shared_trunk:
        trunks = len({one.config.plain().model_dump_json() for one in candidates if not one.config.may_play})
        learnt = len({one.config.weights for one in candidates} - {()})
        training = (
            (trunks - bool(plan.trunk)) * clone + trunks * one_pass + learnt * 5 * train.steps * _SMALL_STEP
        )
        training += (selecting + reported) * train.on_trunk().steps * small_step
    else:
        training = (selecting + reported) * clone
    if env is None:
        return training
    modes = 1 if train.head == "point" else 2
    episodes = modes * (
        selecting * config.checkpoints * config.selection_episodes + reported * config.episodes
    )
    step = _seconds_per_step(env) / (compute.threads if env.atari else 1) + encoding
    for own in (one.config for one in candidates if one.config.may_play):  # SQIL trains whole, as it plays
        runs = config.seeds + config.selection_seeds
        training += runs * own.steps * (step + own.batch_size * (learning + encoding))
    return training + episodes * min(reader.steps / len(reader), config.max_steps or reader.steps) * step


def announce(seconds: float) -> None:
    length = f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{seconds / 60:.0f} minutes"
    print(f"compare: this should take about {length if seconds > 90 else 'a minute'}", file=sys.stderr)
