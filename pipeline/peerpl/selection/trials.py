"""Planning a comparison's trials, and reading what they measured."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import safe_open

from peerpl.config.bc import BCConfig
from peerpl.config.compare import MAX_SEEDS, TRIAL_NAME, CompareConfig, FitConfig, TrialConfig
from peerpl.config.evaluate import EvaluateConfig
from peerpl.config.methods import SCORERS, weighers_of
from peerpl.demos.reader import DemosReader
from peerpl.envs.user_modules import Digests
from peerpl.errors import PeerPLError
from peerpl.execution.runner import Runner
from peerpl.execution.runs import Code, Input, Run, Step, in_populations, plan_step
from peerpl.policies.header import Mode
from peerpl.runtime.inputs import sha256
from peerpl.runtime.privacy import without_folders
from peerpl.runtime.records import parse
from peerpl.selection.candidates import Candidate
from peerpl.selection.trial_results import TrialResult

_TRIAL = Code("peerpl.config.compare:TrialConfig", together="peerpl.selection.trial:trials_together")
_FIT = Code("peerpl.config.compare:FitConfig", alone="peerpl.selection.fitted:fit")
_TRUNK = Code("peerpl.config.compare:FitConfig", alone="peerpl.selection.trunk:fit_trunk")
Picks = dict[str, tuple[Mode, ...]]  # by scorer


class Trial(NamedTuple):
    seed: int
    folder: Path
    result: TrialResult


@dataclass
class Trials:
    """Runs trials in `folder`, skipping those that it already holds. `failures` has the errors by run."""

    reader: DemosReader
    scorer: str
    folder: Path
    config: CompareConfig
    runner: Runner
    modules: Digests
    given_trunk: Path | None = None
    failures: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    _fitted: dict[str, Step] = field(default_factory=dict)  # by the name of a candidate or a scorer
    _trunks: dict[str, Step] = field(default_factory=dict)  # by the name of a candidate

    def _play(self, episodes: int, seed: int, *, for_selection: bool) -> EvaluateConfig:
        where = {
            name: getattr(self.config, name) for name in ("env", "env_kwargs", "max_steps", "sticky", "score")
        }
        return EvaluateConfig(**where, episodes=episodes, seed=seed, for_selection=for_selection).resolved(
            self.reader.env
        )

    def _perform(self, runs: Sequence[Run], label: str, runner: Runner | None = None) -> None:
        places = [self.folder, self.reader.path]
        ended = (runner or self.runner).run(runs, label)
        self.failures.update(sorted((name, without_folders(error, places)) for name, error in ended if error))

    def _trunk_of(self, candidate: Candidate, given: Path | None) -> Step:
        settings = FitConfig(
            trains={candidate.name: candidate.config.plain()},
            split_seed=self.config.seed,
            scorer=self.scorer,
            trunk=sha256(given) if given else None,
        )
        source = Input({"demos": self.reader.path, **({"given": given} if given else {})}, self.reader.sha256)
        files = settings.trunk_files(out := self.folder / _plain(f"trunk of {candidate.name}"))
        return plan_step(
            _TRUNK, source, settings, out, {files["features"]: "features", files["trunk"]: "checkpoint"}, {}
        )

    def _train_trunks(self, candidates: Sequence[Candidate]) -> set[str]:
        """One for each network, of which BC's may be given. Returns the candidates whose trunk failed."""
        by_network: dict[str, list[Candidate]] = defaultdict(list)
        for one in (one for one in candidates if not one.config.may_play):
            by_network[one.config.plain().model_dump_json()].append(one)
        runs: list[Run] = []
        for own in by_network.values():
            step = self._trunk_of(own[0], None if runs else self.given_trunk)
            self._trunks.update({one.name: step for one in own})
            runs.append(Run(name=step.out.name, steps=[step]))
        with self.runner.alone() as runner:
            self._perform(runs, "trunk", runner)
        if runs[0].name in self.failures:
            raise PeerPLError(self.failures[runs[0].name])
        return {name for name, step in self._trunks.items() if step.out.name in self.failures}

    def prepare(self, candidates: Sequence[Candidate], scorers: Sequence[str]) -> set[str]:
        """Learn the weights and models that the trials share. Gives the names that are not to be tried."""
        common: dict[str, Any] = {"split_seed": self.config.seed, "scorer": self.scorer}
        inputs, unready = {"demos": self.reader.path}, set[str]()
        if self.config.shared_trunk:
            unready = self._train_trunks(candidates)
            trunk = self._trunks[candidates[0].name]
            common["trunk"], inputs["features"] = trunk.key, FitConfig.trunk_files(trunk.out)["features"]
        by_weigher: dict[str, dict[str, BCConfig]] = defaultdict(dict)
        for one in candidates:
            for weigher in weighers_of(dict(one.config))[:1]:
                by_weigher[f"{weigher} {one.config.gamma or ''}".strip()][one.name] = one.config
        work = {f"{name} weights": FitConfig(trains=trains, **common) for name, trains in by_weigher.items()}
        for name in (name for name in scorers if SCORERS[name].learns):
            work[f"{name} scorer"] = FitConfig(trains={name: candidates[0].config}, for_scorer=name, **common)
        source, runs = Input(inputs, self.reader.sha256), []
        for name, settings in work.items():
            out = self.folder / f"{_plain(name)}.safetensors"
            step = plan_step(_FIT, source, settings, out, {out: "fitted arrays"}, {})
            self._fitted.update(dict.fromkeys(settings.trains, step))
            runs.append(Run(name=name, steps=[step]))
        self._perform(runs, "preparing")
        unready |= {name for run in self.failures.keys() & work.keys() for name in work[run].trains}
        for name in sorted({name for trains in by_weigher.values() for name in trains} - unready):
            with safe_open(self._fitted[name].out, "numpy") as file:
                if not np.ptp(file.get_tensor(name)):
                    self.left_out.append(f"{name} was not tried: its weights are all equal.")
                    unready.add(name)
        return unready

    def _run_of(self, candidate: Candidate, picks: Picks, number: int, kept: Collection[str] | None) -> Run:
        """Reported runs share their selection episodes, so that the best of them can be picked."""
        config, is_reported = self.config, kept is not None
        seed = (config.seed + number + (0 if is_reported else MAX_SEEDS)) % 2**32
        train, trunk = candidate.config.replace(seed=seed), self._trunks.get(candidate.name)
        settings = TrialConfig(
            train=train.on_trunk() if trunk else train,
            # Its weights were learned on the first trunk, which need not be its own.
            trunk=f"{trunk.key} {next(iter(self._trunks.values())).key}" if trunk else None,
            split_seed=config.seed,
            checkpoints=config.checkpoints,
            name=candidate.name,
            scorer=self.scorer,
            picks=picks,
            selection=self._play(
                config.selection_episodes, config.seed if is_reported else seed, for_selection=True
            ),
            reported=self._play(config.episodes, seed, for_selection=False) if is_reported else None,
            part=(number, config.seeds) if is_reported else (0, 1),
            is_selected=candidate.name in (kept or ()),
        )
        needed = {"weights": candidate.name, **{scorer: scorer for scorer in picks}}
        fitted = {role: self._fitted[name].out for role, name in needed.items() if name in self._fitted}
        fitted |= FitConfig.trunk_files(trunk.out) if trunk else {}
        out = self.folder / (name := _plain(f"{candidate.name} seed={seed}"))
        source = Input({"demos": self.reader.path, **fitted}, self.reader.sha256)
        files = {out / file: kind for file, kind in settings.files().items()}
        return Run(name=name, steps=[plan_step(_TRIAL, source, settings, out, files, self.modules)])

    def run(
        self,
        wanted: Sequence[tuple[Candidate, Picks]],
        numbers: Sequence[int],
        kept: Collection[str] | None = None,
    ) -> dict[str, list[Trial]]:
        """On these selection seeds, or if it is known whose policies are to be `kept`, on the reported ones.

        By the candidates' names. One that failed on any seed is left out, not judged by the rest.
        """
        runs = {one.name: [self._run_of(one, picks, n, kept) for n in numbers] for one, picks in wanted}
        planned = [
            (run, one.config.population(self.reader.env, on_trunk=one.name in self._trunks))
            for one, _ in wanted
            for run in runs[one.name]
        ]
        self._perform(in_populations(planned), "selecting" if kept is None else "reporting")
        return {
            name: list(map(_finished, own))
            for name, own in runs.items()
            if not self.failures.keys() & {r.name for r in own}
        }

    def failure(self) -> PeerPLError:
        name, error = next(iter(self.failures.items()))
        return PeerPLError(
            f"{len(self.failures)} trials failed, and the same command retries them. {name}: {error}"
        )


def _plain(name: str) -> str:
    return re.sub(r"[^\w=.+-]+", "_", name)


def _finished(run: Run) -> Trial:
    folder = run.steps[0].out
    seed = TrialConfig(**run.steps[0].settings).train.seed
    return Trial(
        seed, folder, parse(TrialResult, (folder / TRIAL_NAME).read_bytes(), str(folder / TRIAL_NAME))
    )
