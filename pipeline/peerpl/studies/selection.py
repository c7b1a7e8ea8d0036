"""Trying candidates on selection seeds, and choosing a candidate, an action mode and a checkpoint."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from peerpl.config.compare import MAX_SEEDS, CompareConfig, TrialConfig, checkpoint_name
from peerpl.config.evaluate import EvaluateConfig
from peerpl.demos.reader import DemosReader
from peerpl.envs.registry import environment_for
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError, UnplayableError
from peerpl.execution.runner import Runner
from peerpl.execution.runs import Run
from peerpl.policies.header import Mode
from peerpl.runtime.privacy import without_folders
from peerpl.runtime.records import parse
from peerpl.runtime.settings import Runtime
from peerpl.selection.candidates import Candidate
from peerpl.studies.grid import Source, step_for
from peerpl.studies.trial_results import NEEDS_EPISODES, TrialResult


class Trial(NamedTuple):
    seed: int
    folder: Path
    result: TrialResult

    def checkpoint(self, criterion: str) -> Path:
        return self.folder / checkpoint_name(self.result.best(criterion).step)

    def score(self, criterion: str) -> float:
        return self.result.best(criterion).selection[criterion]


class Choice(NamedTuple):
    """A candidate, the criterion that picks its checkpoints, and its score on each selection seed."""

    candidate: Candidate
    criterion: str
    scores: list[float]

    @property
    def score(self) -> float:
        return fmean(self.scores)

    @property
    def mode(self) -> Mode:
        return "sampled" if self.criterion == "sampled" else "greedy"


def playground(reader: DemosReader, config: CompareConfig) -> EnvSpec | None:
    """Where rollouts are played, or None if selection has to be offline."""
    env = None
    if config.offline:
        if config.env or config.env_kwargs or config.sticky or config.max_steps:
            raise PeerPLError("--offline plays no episodes, so it takes no settings of the environment")
    elif config.env or reader.env.id or config.env_kwargs or config.sticky or config.max_steps:
        try:
            env = environment_for(reader.env, config.env, config.env_kwargs, config.sticky, str(reader.path))
        except UnplayableError as error:
            raise PeerPLError(f"{error}. To select without playing, add --offline") from None
    if env is None and config.sqil:
        raise PeerPLError("SQIL uses the simulator, so it needs an environment")
    if env is None and not (config.validation and len(reader) > 2):
        raise PeerPLError(NEEDS_EPISODES)
    return env


@dataclass
class Trials:
    """Runs trials in `folder`, skipping those that it already holds. `failures` has the errors by trial."""

    reader: DemosReader
    env: EnvSpec | None
    folder: Path
    config: CompareConfig
    runner: Runner
    runtime: Runtime
    failures: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._source = Source({"demos": self.reader.path}, self.reader.sha256)
        self._modules = import_modules(self.runtime.modules())

    def _rollouts(self, episodes: int, seed: int, *, for_selection: bool) -> EvaluateConfig | None:
        if self.env is None:
            return None
        where = {name: getattr(self.config, name) for name in ("env", "env_kwargs", "max_steps", "sticky")}
        return EvaluateConfig(**where, episodes=episodes, seed=seed, for_selection=for_selection).resolved(
            images=self.env.has_images
        )

    def _run_of(self, candidate: Candidate, seed: int, reported: bool) -> Run:
        """Reported runs share their selection episodes, so that rollouts can pick the best of them."""
        config = self.config
        settings = TrialConfig(
            train=candidate.config.replace(seed=seed).resolved(images=self.reader.env.has_images),
            checkpoints=config.checkpoints,
            selection=self._rollouts(
                config.selection_episodes, config.seed if reported else seed, for_selection=True
            ),
            reported=self._rollouts(config.episodes, seed, for_selection=False) if reported else None,
            reporting_seed=None if self.env else config.seed,
            reported_part=((seed - config.seed) % 2**32, config.seeds) if reported and not self.env else None,
        )
        name = re.sub(r"[^\w=.+-]+", "_", f"{candidate.name} seed={seed}")
        step = step_for("trial", self._source, settings, self.folder / name, self._modules)
        return Run(name=name, values={}, selection=not reported, steps=[step])

    def run(self, candidates: Sequence[Candidate], count: int, *, reported: bool) -> dict[str, list[Trial]]:
        """By the candidates' names. One that failed on any seed is left out, not judged by the rest."""
        first = self.config.seed + (0 if reported else MAX_SEEDS)
        seeds = [(first + number) % 2**32 for number in range(count)]
        runs = {one.name: [self._run_of(one, seed, reported) for seed in seeds] for one in candidates}
        # The longest, SQIL's, are last in the list and should start first.
        queue = [run for own in reversed(runs.values()) for run in own]
        ended = self.runner.run(queue, "reporting" if reported else "selecting")
        self.failures.update(
            sorted(
                (name, without_folders(error, [self.folder, self.reader.path]))
                for name, error in ended
                if error
            )
        )
        return {
            name: [_finished(run, seed) for run, seed in zip(own, seeds, strict=True)]
            for name, own in runs.items()
            if not any(run.name in self.failures for run in own)
        }

    def failure(self) -> PeerPLError:
        name, error = next(iter(self.failures.items()))
        return PeerPLError(
            f"{len(self.failures)} trials failed, and the same command retries them. {name}: {error}"
        )

    def choices(self, candidates: Sequence[Candidate]) -> list[Choice]:
        """Every candidate under every criterion, in the order in which they win ties. BC is needed."""
        tried = self.run(candidates, self.config.selection_seeds, reported=False)
        if not any(one.family == "bc" and one.name in tried for one in candidates):
            raise self.failure()
        return [
            Choice(one, criterion, [trial.score(criterion) for trial in tried[one.name]])
            for one in candidates
            for criterion in ("greedy", "sampled", "offline")
            if one.name in tried and criterion in tried[one.name][0].result.checkpoints[0].selection
        ]


def _finished(run: Run, seed: int) -> Trial:
    path = run.steps[0].files[-1]
    return Trial(seed, path.parent, parse(TrialResult, path.read_bytes(), str(path)))


def best_of(choices: Sequence[Choice], *, offline: bool, family: str | None = None) -> Choice | None:
    eligible = (
        one
        for one in choices
        if (one.criterion == "offline") == offline and family in (None, one.candidate.family)
    )
    return max(eligible, key=lambda one: one.score, default=None)


def standard_error(scores: Sequence[Sequence[float]]) -> float:
    """Of the difference between two rows' means, pooled over a table with a column for each seed."""
    table = np.array(scores)
    rows, seeds = table.shape
    if min(rows, seeds) < 2:
        return 0.0
    # All rows meet the same starts on a seed, so what a seed adds to every one of them is no noise.
    residuals = table - table.mean(axis=1, keepdims=True) - table.mean(axis=0) + table.mean()
    return float(np.sqrt(2 * np.square(residuals).sum() / ((rows - 1) * (seeds - 1)) / seeds))


def winner(choices: Sequence[Choice], *, offline: bool) -> Choice | None:
    """The best, unless greedy BC is within a standard error: the best of many equals leads by luck alone."""
    if (best := best_of(choices, offline=offline)) is None:
        return None
    rivals = [one for one in choices if one.criterion == best.criterion]
    usual = "offline" if offline else "greedy"
    baseline = next(one for one in choices if (one.candidate.family, one.criterion) == ("bc", usual))
    return baseline if best.score - baseline.score <= standard_error([one.scores for one in rivals]) else best
