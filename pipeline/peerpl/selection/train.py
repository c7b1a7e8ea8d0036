"""Step 2 of a comparison: learn what all runs share, and then train those that the later steps ask for."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open

from peerpl.config.bc import BCConfig
from peerpl.config.compare import MAX_SEEDS, TRIAL_NAME, AloneConfig, FitConfig, TrialConfig
from peerpl.config.methods import METHODS, SCORERS, weighers_of
from peerpl.envs.user_modules import Digests
from peerpl.errors import PeerPLError
from peerpl.execution.runner import Runner
from peerpl.execution.runs import Code, Input, Run, Step, in_populations, plan_step
from peerpl.runtime.inputs import sha256
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.privacy import without_folders
from peerpl.runtime.records import parse
from peerpl.selection.candidates import Candidate, Entrant
from peerpl.selection.plan import Plan
from peerpl.selection.scorers import LEAST
from peerpl.selection.workers.fitted import read_fitted
from peerpl.selection.workers.trial import EntrantRun, TrialResult

_TRIAL = Code("peerpl.config.compare:TrialConfig", together="peerpl.selection.workers.trial:trials_together")
_FIT = Code("peerpl.config.compare:FitConfig", alone="peerpl.selection.workers.fitted:fit")
_TRUNK = Code("peerpl.config.compare:FitConfig", alone="peerpl.selection.workers.trunk:fit_trunk")
_ALONE = Code("peerpl.config.compare:AloneConfig", together="peerpl.selection.workers.alone:train_together")
SHORT = 3  # a short run has a third of the steps
STOPS = 30  # checkpoints that episodes choose among
_MOST_SCORED = 16
Runs = dict[Entrant, list[EntrantRun]]  # one for each seed. An entrant that failed on any is left out.
_Planner = Callable[[Candidate, int], TrialConfig]  # from the number of a seed


def _plain(name: str) -> str:
    return re.sub(r"[^\w=.+-]+", "_", name)


def _run_name(candidate: str, seed: int, is_stopped: bool) -> str:
    return _plain(f"{candidate} seed={seed}{' stopped' * is_stopped}")


@dataclass
class Work:
    """Gets runs done in `folder`, skipping those that it already holds. `failures` has their errors."""

    plan: Plan
    folder: Path
    runner: Runner
    modules: Digests
    failures: dict[str, str] = field(default_factory=dict)

    def perform(self, runs: Sequence[Run], label: str, runner: Runner | None = None) -> None:
        places, ended = [self.folder, self.plan.reader.path], (runner or self.runner).run(runs, label)
        self.failures.update(sorted((name, without_folders(error, places)) for name, error in ended if error))

    def source(self, others: dict[str, Path]) -> Input:
        return Input({"demos": self.plan.reader.path, **others}, self.plan.reader.sha256)

    def fitting(self, trains: dict[str, BCConfig], trunk: str | None) -> FitConfig:
        return FitConfig(
            trains=trains, split_seed=self.plan.config.seed, scorer=self.plan.scorer, trunk=trunk
        )

    def alone(self, name: str, train: BCConfig, **others: Any) -> Run:
        settings = AloneConfig(
            train=train, split_seed=self.plan.config.seed, scorer=self.plan.scorer, **others
        )
        out = self.folder / f"{_plain(name)}.safetensors"
        step = plan_step(_ALONE, self.source({}), settings, out, {out: "checkpoint"}, self.modules)
        return Run(name=name, steps=[step])

    def once(self, candidate: Candidate) -> Run:
        """A costly method's return swings as it trains, so episodes of its own choose where it stops."""
        config, train = self.plan.config, candidate.config
        if self.plan.env is None or not METHODS[train.method].swings:
            return self.alone(candidate.id, train)
        play = config.play(config.selection_episodes, config.seed, for_selection=True)
        return self.alone(
            candidate.id, train, checkpoints=STOPS, selection=play.resolved(self.plan.reader.env)
        )

    def failure(self) -> PeerPLError:
        name, error = next(iter(self.failures.items()))
        return PeerPLError(
            f"{len(self.failures)} trials failed, and the same command retries them. {name}: {error}"
        )


@dataclass(frozen=True)
class Trials:
    """Trains and scores the `candidates` that are ready to be tried, by the `scorers` that are.

    Attributes:
        left_out: why a candidate that did not fail is not among them.
        trunks, fitted, trained: the steps that made what they share, by a candidate's id or as
            "model scorer".
    """

    work: Work
    candidates: list[Candidate]
    scorers: list[str]
    left_out: list[str]
    trunks: dict[str, Step]
    fitted: dict[str, Step]
    trained: dict[str, Step]

    def least_score(self, scorer: str) -> float:
        """If no policy reaches it, the scorer is not to be trusted."""
        step = self.fitted.get(f"{scorer} scorer")
        return float(read_fitted(step.out if step else None).get(LEAST, [-np.inf])[0])

    def on_selection_seeds(
        self, entrants: Sequence[Entrant], numbers: Sequence[int], episodes: int, *, short: bool = False
    ) -> Runs:
        def trial(candidate: Candidate, number: int) -> TrialConfig:
            own = self._trial(candidate, entrants, MAX_SEEDS + number, episodes)
            is_cut = short and not (own.trained or own.train.may_play)
            return own.replace(train=own.train.replace(steps=-(-own.train.steps // SHORT))) if is_cut else own

        return self._run(entrants, numbers, trial, "selecting")

    def on_reported_seeds(self, entrants: Sequence[Entrant], kept: Collection[Candidate]) -> Runs:
        """Those that are `kept` leave their policies. They share selection episodes, which pick the best."""

        def trial(candidate: Candidate, number: int) -> TrialConfig:
            return self._reported(candidate, entrants, number).replace(is_kept=candidate in kept)

        return self._run(entrants, range(self.work.plan.config.seeds), trial, "reporting")

    def stopped(self, entrant: Entrant, number: int) -> EntrantRun | None:
        """The run on that reported seed again, at the best of many checkpoints; None if it failed."""

        def trial(candidate: Candidate, number: int) -> TrialConfig:
            own = self._reported(candidate, [entrant], number)
            return own.replace(is_kept=True, is_stopped=True, checkpoints=STOPS)

        return self._run([entrant], [number], trial, "stopping").get(entrant, [None])[0]

    def on_folds(self, entrant: Entrant, run: EntrantRun, count: int) -> list[Path]:
        """The checkpoints of that run's method, trained without each fold in turn; none if any failed."""
        work, train = self.work, entrant.candidate.config.replace(seed=run.seed)
        own = {"checkpoints": work.plan.config.checkpoints, "step": run.step, "mode": run.mode}
        runs = [work.alone(f"without fold {fold}", train, fold=fold, **own) for fold in range(count)]
        work.perform(in_populations([(one, train.population(work.plan.reader.env)) for one in runs]), "folds")
        return [] if any(one.name in work.failures for one in runs) else [one.steps[0].out for one in runs]

    def policy_of(self, entrant: Entrant, run: EntrantRun, *, is_stopped: bool = False) -> Path:
        return self._folder(entrant.candidate, run.seed, is_stopped) / f"{entrant.mode}.safetensors"

    def _folder(self, candidate: Candidate, seed: int, is_stopped: bool) -> Path:
        return self.work.folder / _run_name(candidate.id, seed, is_stopped)

    def _reported(self, candidate: Candidate, entrants: Sequence[Entrant], number: int) -> TrialConfig:
        config, env = self.work.plan.config, self.work.plan.reader.env
        own = self._trial(candidate, entrants, number, config.selection_episodes)
        return own.replace(
            selection=own.selection.replace(seed=config.seed),
            reported=config.play(config.episodes, own.train.seed).resolved(env),
            part=(number, config.seeds),
        )

    def _trial(
        self, candidate: Candidate, entrants: Sequence[Entrant], number: int, episodes: int
    ) -> TrialConfig:
        plan, trunk = self.work.plan, self.trunks.get(candidate.id)
        train = candidate.config.replace(seed=(plan.config.seed + number) % 2**32)
        own = {(one.scorer, one.mode) for one in entrants if one.candidate == candidate}
        return TrialConfig(
            train=train.on_trunk() if trunk else train,
            # Its weights were learned on BC's trunk, which need not be its own.
            trunk=f"{trunk.key} {self.trunks[plan.candidates[0].id].key}" if trunk else None,
            trained=self.trained[candidate.id].key if candidate.id in self.trained else None,
            split_seed=plan.config.seed,
            checkpoints=plan.config.checkpoints,
            candidate=candidate.id,
            scorer=plan.scorer,
            picks=tuple(sorted(own)),
            selection=plan.config.play(episodes, train.seed, for_selection=True).resolved(plan.reader.env),
        )

    def _run_of(self, candidate: Candidate, trial: TrialConfig) -> Run:
        needed = {"weights": candidate.id, **{scorer: f"{scorer} scorer" for scorer, _ in trial.picks}}
        inputs = {role: self.fitted[name].out for role, name in needed.items() if name in self.fitted}
        inputs |= FitConfig.trunk_files(self.trunks[candidate.id].out) if trial.trunk else {}
        inputs |= {"trained": self.trained[candidate.id].out} if trial.trained else {}
        out = self._folder(candidate, trial.train.seed, trial.is_stopped)
        files = {out / file: kind for file, kind in trial.files().items()}
        step = plan_step(_TRIAL, self.work.source(inputs), trial, out, files, self.work.modules)
        return Run(name=_run_name(candidate.label, trial.train.seed, trial.is_stopped), steps=[step])

    def _population(self, candidate: Candidate) -> tuple[object, int] | None:
        if candidate.id in self.trained:
            return candidate.id, _MOST_SCORED
        return candidate.config.population(self.work.plan.reader.env, on_trunk=candidate.id in self.trunks)

    def _run(self, entrants: Sequence[Entrant], numbers: Sequence[int], trial: _Planner, label: str) -> Runs:
        wanted = {one.candidate for one in entrants}
        trials = {
            one: [self._run_of(one, trial(one, n)) for n in numbers]
            for one in self.candidates
            if one in wanted
        }
        planned = [(run, self._population(one)) for one, own in trials.items() for run in own]
        self.work.perform(in_populations(planned), label)
        results = {
            one: list(map(_result, own))
            for one, own in trials.items()
            if not any(run.name in self.work.failures for run in own)
        }
        return {
            one: [result.picks[one.scorer][one.mode] for result in own]
            for one in entrants
            if (own := results.get(one.candidate)) and one.scorer in own[0].picks
        }


def _result(run: Run) -> TrialResult:
    path = run.steps[0].out / TRIAL_NAME
    return parse(TrialResult, path.read_bytes(), str(path))


def _train_trunks(work: Work) -> dict[str, Step]:
    """One for each network, by the ids of the candidates that start from it. BC's may be given."""
    plan, by_network, trunks = work.plan, dict[str, Step](), {}
    for one in (one for one in plan.candidates if not one.config.may_play):
        if (network := one.config.plain().model_dump_json()) not in by_network:
            given = None if by_network else plan.trunk
            settings = work.fitting({one.id: one.config.plain()}, sha256(given) if given else None)
            paths = settings.trunk_files(out := work.folder / _plain(f"trunk of {one.id}"))
            files: dict[Path, OutputKind] = {paths["features"]: "features", paths["trunk"]: "checkpoint"}
            source = work.source({"given": given} if given else {})
            by_network[network] = plan_step(_TRUNK, source, settings, out, files, {})
        trunks[one.id] = by_network[network]
    runs = [Run(name=step.out.name, steps=[step]) for step in by_network.values()]
    with work.runner.alone() as runner:
        work.perform(runs, "trunk", runner)
    if runs[0].name in work.failures:
        raise PeerPLError(work.failures[runs[0].name])
    return trunks


def _fit(work: Work, scorers: Sequence[str], trunk: Step | None) -> dict[str, Run]:
    """Each weigher and each scorer learns once. Gives those runs, by the keys of `Trials.fitted`."""
    plan, runs = work.plan, dict[str, Run]()
    source = work.source({"features": FitConfig.trunk_files(trunk.out)["features"]} if trunk else {})

    def run_of(name: str, trains: dict[str, BCConfig], for_scorer: str | None = None) -> Run:
        settings = work.fitting(trains, trunk.key if trunk else None).replace(for_scorer=for_scorer)
        out = work.folder / f"{_plain(name)}.safetensors"
        return Run(name=name, steps=[plan_step(_FIT, source, settings, out, {out: "fitted arrays"}, {})])

    by_weigher: dict[str, dict[str, BCConfig]] = defaultdict(dict)
    for one in (one for one in plan.candidates if not METHODS[one.config.method].trains_once):
        for weigher in weighers_of(dict(one.config))[:1]:
            by_weigher[f"{weigher} {one.config.gamma or ''}".strip()][one.id] = one.config
    for name, trains in by_weigher.items():
        runs |= dict.fromkeys(trains, run_of(f"{name} weights", trains))
    for name in (name for name in scorers if SCORERS[name].learns):
        runs[f"{name} scorer"] = run_of(f"{name} scorer", {name: plan.candidates[0].config}, name)
    return runs


def _has_equal_weights(candidate: Candidate, step: Step) -> bool:
    with safe_open(step.out, "numpy") as file:
        return not np.ptp(file.get_tensor(candidate.id))


def train(plan: Plan, folder: Path, runner: Runner, modules: Digests) -> Trials:
    work, scorers = Work(plan, folder, runner, modules), [plan.scorer, *filter(None, [plan.offline_scorer])]
    trunks = _train_trunks(work) if plan.config.shared_trunk else {}
    fits = _fit(work, scorers, trunks.get(plan.candidates[0].id))
    costly = [one for one in plan.candidates if METHODS[one.config.method].trains_once]
    once = {one.id: work.once(one) for one in costly}
    if once or fits:
        work.perform(list({run.name: run for run in (once | fits).values()}.values()), "preparing")
    failed = {name for name, run in (once | fits).items() if run.name in work.failures}
    failed |= {name for name, step in trunks.items() if step.out.name in work.failures}
    if f"{plan.scorer} scorer" in failed:
        raise work.failure()
    fitted = {name: run.steps[0] for name, run in fits.items()}
    ready = [one for one in plan.candidates if one.id not in failed]
    idle = [one for one in ready if one.id in fitted and _has_equal_weights(one, fitted[one.id])]
    return Trials(
        work=work,
        candidates=[one for one in ready if one not in idle],
        scorers=[one for one in scorers if f"{one} scorer" not in failed],
        left_out=sorted(f"{one.label} was not tried: its weights are all equal." for one in idle),
        trunks=trunks,
        fitted=fitted,
        trained={name: run.steps[0] for name, run in once.items()},
    )
