"""Planning a comparison's trials, and reading what they measured."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from peerpl.config.compare import MAX_SEEDS, TRIAL_NAME, CompareConfig, TrialConfig
from peerpl.config.evaluate import EvaluateConfig
from peerpl.demos.reader import DemosReader
from peerpl.envs.user_modules import Digests
from peerpl.errors import PeerPLError
from peerpl.execution.runner import Runner
from peerpl.execution.runs import Code, Input, Run, in_populations, plan_step
from peerpl.runtime.privacy import without_folders
from peerpl.runtime.records import parse
from peerpl.selection.candidates import Candidate
from peerpl.selection.trial_results import TrialResult

_CODE = Code("peerpl.config.compare:TrialConfig", together="peerpl.selection.trial:trials_together")


class Trial(NamedTuple):
    seed: int
    folder: Path
    result: TrialResult


@dataclass
class Trials:
    """Runs trials in `folder`, skipping those that it already holds. `failures` has the errors by trial."""

    reader: DemosReader
    scorers: tuple[str, ...]
    folder: Path
    config: CompareConfig
    runner: Runner
    modules: Digests
    failures: dict[str, str] = field(default_factory=dict)

    def _play(self, episodes: int, seed: int, *, for_selection: bool) -> EvaluateConfig:
        where = {name: getattr(self.config, name) for name in ("env", "env_kwargs", "max_steps", "sticky")}
        return EvaluateConfig(**where, episodes=episodes, seed=seed, for_selection=for_selection).resolved(
            self.reader.env
        )

    def _run_of(self, candidate: Candidate, number: int, selected: Candidate | None) -> Run:
        """Reported runs share their selection episodes, so that the best of them can be picked."""
        config, is_reported = self.config, selected is not None
        seed = (config.seed + number + (0 if is_reported else MAX_SEEDS)) % 2**32
        settings = TrialConfig(
            train=candidate.config.replace(seed=seed),
            split_seed=config.seed,
            checkpoints=config.checkpoints,
            scorers=self.scorers,
            selection=self._play(
                config.selection_episodes, config.seed if is_reported else seed, for_selection=True
            ),
            reported=self._play(config.episodes, seed, for_selection=False) if is_reported else None,
            part=(number, config.seeds) if is_reported else (0, 1),
            is_selected=candidate is selected,
        )
        name = re.sub(r"[^\w=.+-]+", "_", f"{candidate.name} seed={seed}")
        out, source = self.folder / name, Input({"demos": self.reader.path}, self.reader.sha256)
        files = {out / file: kind for file, kind in settings.files().items()}
        return Run(name=name, steps=[plan_step(_CODE, source, settings, out, files, self.modules)])

    def run(
        self, candidates: Sequence[Candidate], selected: Candidate | None = None
    ) -> dict[str, list[Trial]]:
        """On the selection seeds, or once a candidate is `selected`, on the reported ones.

        By the candidates' names. One that failed on any seed is left out, not judged by the rest.
        """
        count = self.config.seeds if selected else self.config.selection_seeds
        runs = {
            one.name: [self._run_of(one, number, selected) for number in range(count)] for one in candidates
        }
        planned = [
            (run, one.config.population(self.reader.env)) for one in candidates for run in runs[one.name]
        ]
        ended = self.runner.run(in_populations(planned), "reporting" if selected else "selecting")
        places = [self.folder, self.reader.path]
        self.failures.update(sorted((name, without_folders(error, places)) for name, error in ended if error))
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


def _finished(run: Run) -> Trial:
    folder = run.steps[0].out
    seed = TrialConfig(**run.steps[0].settings).train.seed
    return Trial(
        seed, folder, parse(TrialResult, (folder / TRIAL_NAME).read_bytes(), str(folder / TRIAL_NAME))
    )
