"""From a study's description to its runs. Every run's config is validated before any starts."""

import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from peerpl.config.bc import BCConfig
from peerpl.config.study import StudyConfig
from peerpl.envs.user_modules import Digests
from peerpl.errors import PeerPLError, did_you_mean
from peerpl.execution.runs import Run, Step
from peerpl.runtime.fingerprint import code_digest, fingerprint
from peerpl.runtime.formats import require_kind
from peerpl.runtime.inputs import sha256
from peerpl.runtime.records import Settings
from peerpl.runtime.settings import Runtime
from peerpl.studies.stages import STAGES

MAX_RUNS = 10_000
_LONGEST_NAME = 100


class Source(NamedTuple):
    """A step's input, by the name of the argument that takes it, and a key for its content.

    The key of one that `exists` already is its SHA-256.
    """

    inputs: dict[str, Path]
    key: str | None
    exists: bool = True


def plan(config: StudyConfig, out: Path, modules: Digests) -> list[Run]:
    """The runs, in the grid's order. `modules` are the digests of the user's own environment modules."""
    offered = [name for name in STAGES if name != "trial"]  # which only `compare` plans
    if config.stage not in offered:
        raise PeerPLError(
            f"unknown stage '{config.stage}'{did_you_mean(config.stage, offered)}; "
            f"a study runs {', '.join(offered)}"
        )
    if misplaced := sorted(Runtime.model_fields.keys() & {*config.settings, *config.grid}):
        raise PeerPLError(
            f"'{misplaced[0]}' holds for the whole study: put it at the top level, beside 'stage'"
        )
    if config.selection_seeds and config.stage != "train-bc":
        raise PeerPLError(
            f"selection_seeds is for train-bc, whose settings report can choose, not {config.stage}"
        )
    stage, sources = STAGES[config.stage], _sources(config)
    runs: dict[str, Run] = {}
    taken: dict[str, str] = {}
    for source, point, selection in _points(config, sources):
        settings = stage.config.from_mapping({**config.settings, **point})
        checked = settings.model_dump(mode="json")
        values = {key: checked[key] for key in point}
        if len(sources) > 1:
            (path,) = source.inputs.values()
            values["input"] = f"{path.stem}-{source.key:.8}"
        name = _folder_name(values)
        first = step_for(config.stage, source, settings, out / "runs" / name, modules)
        policies = [file for file in first.files if file.suffix == ".safetensors"]
        for seed in range(checked["seed"], checked["seed"] + checked.get("seeds", 1)):
            work = fingerprint(source.key, {**checked, "seed": seed, "seeds": 1})
            if work in taken:
                raise PeerPLError(
                    f"the run {name} repeats {taken[work]}: "
                    "an input or grid value may appear once, and selection_seeds must differ from the seeds"
                )
            taken[work] = name
        steps = [first]
        if config.evaluate is not None:
            # What is selected on must not share its episodes with what is reported.
            scoring = config.evaluate.replace(for_selection=True) if selection else config.evaluate
            for policy in policies:
                scores = policy.with_suffix(".json") if len(first.files) > 1 else None
                steps.append(
                    step_for(
                        "evaluate",
                        Source({"policy": policy}, first.key, exists=False),
                        scoring,
                        policy.parent,
                        modules,
                        scores,
                    )
                )
        shared = stage.together[1](settings) if stage.together else None
        population = None if shared is None else fingerprint(source.key, shared)
        runs[name] = Run(name=name, values=values, selection=selection, steps=steps, population=population)
    return list(runs.values())


def step_for(
    name: str, source: Source, config: Settings, folder: Path, modules: Digests, out: Path | None = None
) -> Step:
    stage, settings = STAGES[name], config.with_secrets()
    if isinstance(stage.writes, tuple):
        out = out or folder / stage.writes[0]
        files = {out: stage.writes[1]}
    else:
        out, files = folder, {folder / file: kind for file, kind in stage.writes(config).items()}
    modules = modules if stage.plays or (isinstance(config, BCConfig) and config.may_play) else {}
    return Step(
        stage=name,
        inputs=source.inputs,
        out=out,
        files=list(files),
        kinds=list(files.values()),
        settings=settings,
        key=fingerprint(name, settings, source.key, modules, code_digest(stage.module)),
        input_sha256=source.key if source.exists else None,
        modules=modules,
    )


def _sources(config: StudyConfig) -> list[Source]:
    stage = STAGES[config.stage]
    if config.input and not stage.reads:
        raise PeerPLError(f"{config.stage} takes no input")
    if not config.input and stage.needs_input:
        kinds = " or ".join(stage.reads)
        raise PeerPLError(
            f"a study of {config.stage} needs 'input' (or --input): one {kinds} file or several"
        )
    sources = [
        Source({stage.reads[require_kind(path, *stage.reads)]: path}, sha256(path)) for path in config.input
    ]
    return sources or [Source({}, None)]


def _points(config: StudyConfig, sources: list[Source]) -> Iterator[tuple[Source, dict[str, Any], bool]]:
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
    if safe == parts and len(name) <= _LONGEST_NAME:
        return name
    return f"{name[:_LONGEST_NAME]}-{fingerprint(values)}"
