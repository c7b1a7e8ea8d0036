"""From a study's description to its runs. Every run's settings are checked before any starts."""

import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from peerpl.config.base import Settings
from peerpl.config.study import StudyConfig
from peerpl.errors import PeerPLError, did_you_mean
from peerpl.runtime.files import sha256
from peerpl.runtime.fingerprint import code_digest, fingerprint
from peerpl.runtime.formats import require_kind
from peerpl.studies.runs import Run, Step
from peerpl.studies.stages import POLICY, STAGES

MAX_RUNS = 10_000
_LONGEST_NAME = 100


def plan(config: StudyConfig, out: Path, modules: list[str]) -> list[Run]:
    """The runs, in the grid's order. `modules` are the digests of the user's own environment modules."""
    if config.stage not in STAGES:
        raise PeerPLError(
            f"unknown stage '{config.stage}'{did_you_mean(config.stage, STAGES)}; "
            f"a study runs {', '.join(STAGES)}"
        )
    stage = STAGES[config.stage]
    digests = _input_digests(config)
    if config.selection_seeds and stage.writes != POLICY:
        raise PeerPLError(f"selection_seeds is for stages that train a policy, and {config.stage} does not")

    def step(
        name: str, source: Path | None, source_key: str | None, settings: Settings, folder: Path
    ) -> Step:
        values = settings.model_dump(mode="json")
        key = fingerprint(name, values, source_key, modules, code_digest(STAGES[name].module))
        return Step(stage=name, input=source, out=folder / STAGES[name].writes, settings=values, key=key)

    runs: dict[str, Run] = {}
    for source, point, selection in _points(config, list(digests)):
        settings = stage.config.from_mapping({**config.settings, **point})
        checked = settings.model_dump(mode="json")
        values = {**({"input": str(source)} if len(digests) > 1 else {}), **{k: checked[k] for k in point}}
        name = _folder_name(values)
        folder = out / "runs" / name
        steps = [step(config.stage, source, digests[source], settings, folder)]
        if steps[0].key in runs:
            raise PeerPLError(
                f"the run {name} repeats {runs[steps[0].key].name}: "
                "each input and grid value may appear once, and selection_seeds must differ from the seeds"
            )
        if stage.writes == POLICY and config.evaluate is not None:
            # What is selected on must not share its episodes with what is reported.
            scoring = config.evaluate.replace(seed=(config.evaluate.seed + selection) % 2**32)
            steps.append(step("evaluate", steps[0].out, steps[0].key, scoring, folder))
        runs[steps[0].key] = Run(name=name, values=values, selection=selection, steps=steps)
    return list(runs.values())


def _input_digests(config: StudyConfig) -> dict[Path | None, str | None]:
    reads = STAGES[config.stage].reads
    if reads is None:
        if config.input:
            raise PeerPLError(f"{config.stage} takes no input")
        return {None: None}
    if not config.input:
        raise PeerPLError(
            f"a study of {config.stage} needs 'input' (or --input): one {reads} file or several"
        )
    for path in config.input:
        require_kind(path, reads)
    return {path: sha256(path) for path in config.input}


def _points(
    config: StudyConfig, sources: list[Path | None]
) -> Iterator[tuple[Path | None, dict[str, Any], bool]]:
    grids = [(config.grid, False)]
    if config.selection_seeds:
        grids.append(({**config.grid, "seed": list(config.selection_seeds)}, True))
    count = len(sources) * sum(math.prod(map(len, grid.values())) for grid, _ in grids)
    if count > MAX_RUNS:
        raise PeerPLError(f"the grid has {count:,} runs; the limit is {MAX_RUNS:,}")
    for source, (grid, selection) in itertools.product(sources, grids):
        for combination in itertools.product(*grid.values()):
            yield source, dict(zip(grid, combination, strict=True)), selection


def _folder_name(values: dict[str, Any]) -> str:
    """Readable, and safe as a file name. A key is added wherever that loses any of the values."""
    parts = [f"{key}={value}" for key, value in sorted(values.items())]
    safe = [re.sub(r"[^A-Za-z0-9=._+-]+", "_", part) for part in parts]
    name = ",".join(safe) or "run"
    return (
        name
        if safe == parts and len(name) <= _LONGEST_NAME
        else f"{name[:_LONGEST_NAME]}-{fingerprint(values)}"
    )
