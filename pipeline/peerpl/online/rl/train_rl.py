"""The `train-rl` stage."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import fmean
from typing import Any

from peerpl.config.rl import METRICS_NAME, RLConfig
from peerpl.envs.user_modules import import_modules
from peerpl.errors import DivergedError, PeerPLError
from peerpl.offline.snapshot import Snapshot
from peerpl.online.rl.dqn import DQN
from peerpl.online.rl.learner import Learner
from peerpl.online.rl.peer_ppo import PeerPPO
from peerpl.online.rl.phased_vi import PhasedValueIteration
from peerpl.online.rl.practice import Practice
from peerpl.online.rl.problem import Problem, load_problem
from peerpl.online.rl.q_learning import QLearning
from peerpl.online.rl.reinforce import Reinforce
from peerpl.online.rl.results import curve_of, figures_of, recent_return, summarise
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import Checkpoint, save_checkpoint
from peerpl.policies.header import LEARNT, Header, Training
from peerpl.runtime.calls import Call
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath, write_bytes, write_json, writing
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.outputs import claim_folder
from peerpl.runtime.progress import Progress, warn
from peerpl.runtime.records import given
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.settings import Runtime

LEARNERS: dict[str, type[Learner]] = {
    "q-learning": QLearning,
    "phased-vi": PhasedValueIteration,
    "reinforce": Reinforce,
    "dqn": DQN,
    "dueling-dqn": DQN,
    "ppo": PeerPPO,
    "actor-critic": Practice,
}


def train_rl(
    out: StrPath,
    config: RLConfig,
    *,
    demos: StrPath | None = None,
    init: StrPath | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """Learn from noisy rewards. Writes seed-N.safetensors and metrics.json in `out`, and returns the metrics.

    After an interruption, the same call goes on from the last save, with new episodes.

    Args:
        out: the folder to write to.
        config: the algorithm, the noise and the reward.
        demos: a demonstration file, to pre-fill the replay memory or the peer pool.
        init: a checkpoint, to go on from.
        runtime: how to run.
    """
    inputs = {name: Path(path) for name, path in (("demos", demos), ("init", init)) if path is not None}
    (result,) = train_together([Call(inputs, Path(out), config)], runtime or Runtime())
    if isinstance(result, PeerPLError):
        raise result
    return result


def train_together(runs: Sequence[Call[RLConfig]], runtime: Runtime) -> list[dict[str, Any] | PeerPLError]:
    """Train runs with the same `population`, as one population where the algorithm allows.

    Returns each run's metrics, or its error if one of its seeds diverged.
    """
    modules = import_modules(runtime.modules())
    inputs, folders = runs[0].inputs.values(), [run.out for run in runs]
    problem, configs = load_problem([run.config.on(runtime) for run in runs], runtime, **runs[0].inputs)
    members = [member for config in configs for member in config.members()]
    owners = [run for run, config in enumerate(configs) for _ in range(config.seeds)]
    kind = LEARNERS[given(configs[0].algo)]
    size = len(members) if kind.is_population else 1
    sources = [source and source.sha256 for source in (problem.demos, problem.init)]
    key = work_key([config.with_secrets() for config in configs], sources, modules)

    errors: dict[int, PeerPLError] = {}
    with ExitStack() as stack:
        for folder, config in zip(folders, configs, strict=True):
            stack.enter_context(claim_folder(folder, config.files(), inputs, force=runtime.force))
        compute = stack.enter_context(computing(runtime, problem.env))
        scratch = stack.enter_context(resume_folder(folders[0].resolve(), key))
        for first in range(0, len(members), size):
            numbers = range(first, first + size)
            place = scratch / f"from-{first}"
            if all((place / f"{number}.json").exists() for number in numbers):
                continue
            with closing(kind(problem, members[first : first + size], compute)) as learner:
                label = "train-rl" if size == len(members) else f"train-rl seed {members[first].seed}"
                _train(learner, place, label, runtime, dict(enumerate(owners[first : first + size])), errors)
                for row, number in enumerate(numbers):
                    if owners[number] not in errors:
                        _save_member(learner, row, place / str(number))
            if len(errors) == len(runs):
                raise errors[0]

        results: list[dict[str, Any] | PeerPLError] = []
        for run, (folder, config) in enumerate(zip(folders, configs, strict=True)):
            stems = [
                scratch / f"from-{n - n % size}" / str(n) for n, owner in enumerate(owners) if owner == run
            ]
            results.append(errors.get(run) or _publish(folder, config, problem, stems))
    return results


def _train(
    learner: Learner,
    place: Path,
    label: str,
    runtime: Runtime,
    owners: dict[int, int],
    errors: dict[int, PeerPLError],
) -> None:
    """Train to the end, unless every run that has a member here (`owners`) gets an entry in `errors`."""
    with writing(place):
        place.mkdir(exist_ok=True)
    snapshot = Snapshot(place, learner.state(), runtime.save_every)
    learner.start(snapshot.restore())
    with Progress(label, learner.total_steps, "steps", done=learner.steps, quiet=runtime.quiet) as progress:
        while learner.steps < learner.total_steps:
            learner.advance()
            for row in learner.diverged():
                symptom = f"the weights or gradients of seed {learner.members[row].seed} are NaN or infinite"
                errors.setdefault(owners[row], DivergedError.at(learner.steps, symptom))
            if errors.keys() >= set(owners.values()):
                return
            if snapshot.due() and learner.steps < learner.total_steps:
                snapshot.save(learner.values())
            returns = [
                value for episodes in learner.episodes if (value := recent_return(episodes)) is not None
            ]
            progress.update(learner.steps, {"return": fmean(returns) if returns else None})


def _descended(header: Header, start: Header) -> Header:
    """What the start learnt from must not judge its descendant. A log of its own is then barred whole."""
    kept: dict[str, Any] = {"log_schema": start.log_schema}
    if header.training.demos is None:
        kept |= {name: getattr(start, name) for name in LEARNT}
        kept["training"] = header.training.model_copy(update={"demos": start.training.demos})
    return header.model_copy(update=kept)


def _save_member(learner: Learner, row: int, stem: Path) -> None:
    problem, member, episodes = learner.problem, learner.members[row], learner.episodes[row]
    architecture, network = learner.policy(row)
    training = Training(
        stage="train-rl",
        config=member.model_dump(mode="json"),
        steps=learner.steps,
        demos=problem.demos,
        init_sha256=problem.init.sha256 if problem.init else None,
    )
    header = Header(
        env=problem.env,
        architecture=architecture,
        mode="greedy" if architecture.exploration else learner.mode,  # exploring only served to learn values
        training=training,
        curve=curve_of(episodes, learner.steps),
        ranges=learner.ranges(),
    )
    header = _descended(header, problem.init.header) if problem.init else header
    save_checkpoint(stem.with_suffix(".safetensors"), header, network)
    write_json(
        stem.with_suffix(".json"),
        figures_of(problem, member, episodes, Actor.of(Checkpoint(header, network))) | learner.figures(row),
    )


def _publish(folder: Path, config: RLConfig, problem: Problem, stems: list[Path]) -> dict[str, Any]:
    """Nothing reaches the output folder until every seed of its run is done."""
    for name, stem in zip(config.files(), stems, strict=False):
        write_bytes(folder / name, stem.with_suffix(".safetensors").read_bytes())
    metrics = {
        "env": problem.env.id,
        "algo": config.algo,
        "reward": config.reward,
        "config": config.model_dump(mode="json"),
        "seeds": [member.seed for member in config.members()],
        **summarise([json.loads(stem.with_suffix(".json").read_bytes()) for stem in stems]),
    }
    write_json(folder / METRICS_NAME, metrics)
    if others := sorted({path.name for path in folder.glob("seed-*.safetensors")} - set(config.files())):
        warn(f"{folder} also holds {', '.join(others[:3])} from an earlier run, which metrics.json omits")
    if metrics["r_avg"]["mean"] is None:
        warn(f"no episode ended in {config.steps:,} steps, so there is no r_avg; raise --steps")
    return metrics
