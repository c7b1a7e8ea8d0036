"""How long a comparison will take, from timing its networks and its simulator for a moment."""

import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from statistics import fmean

import numpy as np
import torch

from peerpl.config.bc import BCConfig
from peerpl.config.compare import CompareConfig
from peerpl.config.methods import METHODS, SCORERS, WEIGHERS
from peerpl.envs.registry import make_simulator
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.race import going_on
from peerpl.offline.pairs import new_encoder, new_layers
from peerpl.policies.backbones import describe
from peerpl.policies.stacked import StackedLayers
from peerpl.runtime.compute import computing, torch_threads
from peerpl.runtime.progress import warn
from peerpl.runtime.settings import Runtime
from peerpl.selection.plan import Plan
from peerpl.selection.train import SHORT, STOPS
from peerpl.selection.workers.stopping import cost_of_stopping

_TIMED_STEPS = 50
_FLOW_STEP, _AROUND_STEP = 0.006, 3e-5  # seconds: for a batch of features, and for a policy's turn to act
_TIMED_MEMBERS, _AROUND_LAYERS, _PAIR_WIDTH = 4, 2.5, 96
_REPORTED, _FOLD_RUNS = 3, 20
_STOPPING = cost_of_stopping(STOPS)
_PARALLEL, _MOST_BUSY = 0.7, 6  # what each further worker adds, as they often wait for the slowest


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


def _seconds_per_update(width: int) -> float:
    """Of one member of a population, with the work around its layers."""
    layers = StackedLayers(list(new_layers(_TIMED_MEMBERS, [width // 8, width, width, 2])), "silu")
    inputs = torch.ones(_TIMED_MEMBERS, width // 8, 128)
    with torch_threads(1):
        best = min(_seconds(lambda: layers(inputs).sum().backward()) for _ in range(5))
    return _AROUND_LAYERS * best / _TIMED_MEMBERS


def runs_of(candidates: int, config: CompareConfig) -> float:
    """About how many whole runs select. A short one counts for its share."""
    runs, rivals = 0.0, candidates - 1
    for number in range(config.selection_seeds):
        is_short = number == 0 < config.selection_seeds - 1 and going_on(rivals) < rivals
        runs += (1 + rivals) / (SHORT if is_short else 1)
        rivals = going_on(rivals) if 2 * number < config.selection_seeds else rivals
    return runs


class Forecast:
    """Gives the seconds that a plan takes here, with nothing to resume. Its parts are timed once."""

    def __init__(self, plan: Plan, runtime: Runtime, workers: int) -> None:
        env, train = plan.reader.env, plan.candidates[0].config
        self._update = cache(_seconds_per_update)
        with computing(runtime, env) as compute:
            per_image = _seconds_per_image(env, train, compute.device) if env.has_images else (0.0, 0.0)
        self._encoding, self._learning = per_image
        self._step = _seconds_per_step(plan.env) / (compute.threads if env.atari else 1) if plan.env else 0
        self._step += self._encoding + _AROUND_STEP
        self._workers = 1 if env.has_images else 1 + _PARALLEL * (min(workers, _MOST_BUSY) - 1)

    def _run(self, train: BCConfig, steps: int) -> float:
        """Of the layers after any encoder."""
        update = _FLOW_STEP if train.is_flow else self._update(max((64, *train.hidden)))
        return steps * update * METHODS[train.method].cost

    def _whole_run(self, plan: Plan, train: BCConfig) -> float:
        images = train.steps * train.batch_size * train.history * self._learning
        playing = train.steps * (self._step + train.batch_size * self._encoding) if train.may_play else 0
        return self._run(train, train.steps) + images + playing + bool(train.freeze) * self._one_pass(plan)

    def _one_pass(self, plan: Plan) -> float:
        return plan.reader.steps * self._encoding

    def _shared(self, plan: Plan) -> float:
        """Trunks, costly methods, weighers and models."""
        trains = [one.config for one in plan.candidates]
        plain = self._run(trains[0].replace(head="bins", hidden=(_PAIR_WIDTH,)), trains[0].steps)
        weighers = {(name, one.gamma) for one in trains for name in one.weights}
        seconds = plain * sum(WEIGHERS[name].cost for name, _ in weighers)
        seconds += plain * sum(SCORERS[one].cost for one in (plan.scorer, plan.offline_scorer) if one)
        seconds += sum(self._whole_run(plan, one) for one in trains if METHODS[one.method].trains_once)
        if plan.config.shared_trunk:
            trunks = len({one.plain().model_dump_json() for one in trains if not one.may_play})
            seconds += (trunks - bool(plan.trunk)) * self._whole_run(
                plan, trains[0]
            ) + trunks * self._one_pass(plan)
        return seconds

    def __call__(self, plan: Plan) -> float:
        config, reader = plan.config, plan.reader
        trains = [one.config for one in plan.candidates if not METHODS[one.config.method].trains_once]
        each = [
            self._run(one, one.on_trunk().steps)
            if config.shared_trunk and not one.may_play
            else self._whole_run(plan, one)
            for one in trains
        ]
        families = len({one.family for one in plan.candidates})
        selecting = runs_of(len(plan.candidates), config)
        reported = config.seeds * (families if config.reports_all else min(families, _REPORTED))
        seconds = self._shared(plan) + fmean(each) * (selecting + reported)
        if plan.env is None:  # the folds, whose weighers or labels are learnt again
            return (seconds + self._shared(plan) + _FOLD_RUNS * each[0]) / self._workers
        episodes = selecting * config.checkpoints * config.selection_episodes + reported * config.episodes
        episodes *= 1 if all(one.head == "point" for one in trains) else 2
        episodes += (len(plan.candidates) - len(trains)) * _STOPPING * config.selection_episodes
        episode = self._step * min(reader.steps / len(reader), config.max_steps or reader.steps)
        last = each[0] + (_STOPPING * config.selection_episodes + config.final_episodes) * episode
        return (seconds + episodes * episode) / self._workers + last * plan.plays_cheaply


def announce(seconds: float, minutes: float | None, *, quiet: bool) -> None:
    length = f"{seconds / 3600:.1f} hours" if seconds > 5400 else f"{seconds / 60:.0f} minutes"
    message = f"should take about {length if seconds > 90 else 'a minute'}"
    if minutes and seconds > 60 * minutes:
        warn(f"no plan is expected to fit --minutes {minutes:g}; the smallest {message}")
    elif not quiet:
        print(f"compare: this {message}", file=sys.stderr)
