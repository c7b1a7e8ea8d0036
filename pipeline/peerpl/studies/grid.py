"""From a study's description to its runs. Every run's config is validated before any starts."""

import functools
import itertools
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from peerpl.config.study import StudyConfig
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import Digests
from peerpl.errors import PeerPLError, did_you_mean
from peerpl.execution.runs import Input, Run, Step, in_populations, plan_step
from peerpl.runtime.calls import load
from peerpl.runtime.fingerprint import fingerprint
from peerpl.runtime.formats import require_kind
from peerpl.runtime.inputs import sha256
from peerpl.runtime.records import Settings, given
from peerpl.runtime.settings import Precision, Runtime
from peerpl.studies.preflight import environment_in
from peerpl.studies.stages import STAGES, Stage

MAX_RUNS = 10_000
_LONGEST_NAME = 100


class Point(NamedTuple):
    """A run, its place in the grid, and whether its seed is one of those that only select."""

    run: Run
    values: dict[str, Any]
    selection: bool


def _environment_of(demos: Path | None) -> EnvSpec | None:
    with suppress(PeerPLError):  # a damaged file fails its own runs, and no others
        return environment_in(demos) if demos else None
    return None


def plan(config: StudyConfig, out: Path, modules: Digests, runtime: Runtime) -> list[Point]:
    """In the grid's order. `modules` are the digests of the user's own environment modules."""
    if config.stage not in STAGES:
        hint = did_you_mean(config.stage, STAGES)
        raise PeerPLError(f"unknown stage '{config.stage}'{hint}; a study runs {', '.join(STAGES)}")
    if misplaced := sorted(Runtime.model_fields.keys() & {*config.settings, *config.grid}):
        raise PeerPLError(
            f"'{misplaced[0]}' holds for the whole study: put it at the top level, beside 'stage'"
        )
    if config.selection_seeds and config.stage != "train-bc":
        raise PeerPLError(
            f"selection_seeds is for train-bc, whose settings report can choose, not {config.stage}"
        )
    stage, sources = STAGES[config.stage], _sources(config)
    scoring = STAGES["evaluate"]
    if stage.may_be_split:  # and so are its members' neighbours in lock step, which decide the rounding
        scoring = scoring._replace(code=scoring.code._replace(together=None))
    points, populations = [], []
    taken: dict[str, str] = {}
    cloned_in = functools.cache(_environment_of)
    for source, point, selection in _points(config, sources):
        settings = load(stage.code.config).from_mapping({**config.settings, **point})
        checked = settings.model_dump(mode="json")
        values = {key: checked[key] for key in point}
        if len(sources) > 1:
            (path,) = source.paths.values()
            values["input"] = f"{path.stem}-{source.key:.8}"
        name = _folder_name(values)
        if values.get("env_kwargs") != (
            kwargs := point.get("env_kwargs")
        ):  # which may differ only in secrets
            name += f"-{config.grid['env_kwargs'].index(kwargs) + 1}"
        for seed in range(checked["seed"], checked["seed"] + checked.get("seeds", 1)):
            work = fingerprint(source.key, {**settings.with_secrets(), "seed": seed, "seeds": 1})
            if work in taken:
                raise PeerPLError(
                    f"the run {name} repeats {taken[work]}: "
                    "an input or grid value may appear once, and selection_seeds must differ from the seeds"
                )
            taken[work] = name
        if isinstance(settings, Precision):
            settings = settings.on(runtime, cloned_in(source.paths.get("demos")))
        steps = [first := _step(stage, source, settings, out / "runs" / name, modules)]
        for policy in (file for file in first.files if file.suffix == ".safetensors" and config.evaluate):
            episodes = given(config.evaluate).replace(**{"for_selection": True} if selection else {})
            if not episodes.env:  # the checkpoint will lack those that are not stored
                private = {
                    k: v
                    for k, v in getattr(settings, "env_kwargs", {}).items()
                    if checked["env_kwargs"][k] != v
                }
                episodes = episodes.replace(env_kwargs={**private, **episodes.env_kwargs})
            scores = policy.with_suffix(".json") if len(first.files) > 1 else None
            steps.append(
                _step(
                    scoring,
                    Input({"policy": policy}, first.key, exists=False),
                    episodes,
                    policy.parent,
                    modules,
                    scores,
                )
            )
        points.append(Point(Run(name=name, steps=steps, may_be_split=stage.may_be_split), values, selection))
        populations.append(stage.population(settings, source.paths))
    runs = in_populations([(point.run, shared) for point, shared in zip(points, populations, strict=True)])
    return [point._replace(run=run) for point, run in zip(points, runs, strict=True)]


def _step(
    stage: Stage, source: Input, config: Settings, folder: Path, modules: Digests, out: Path | None = None
) -> Step:
    if isinstance(stage.writes, tuple):
        out = out or folder / stage.writes[0]
        files = {out: stage.writes[1]}
    else:
        out, files = folder, {folder / file: kind for file, kind in stage.writes(config).items()}
    return plan_step(stage.code, source, config, out, files, modules if stage.plays(config) else {})


def _sources(config: StudyConfig) -> list[Input]:
    stage = STAGES[config.stage]
    if config.input and not stage.reads:
        raise PeerPLError(f"{config.stage} takes no input")
    if not config.input and stage.needs_input:
        kinds = " or ".join(stage.reads)
        raise PeerPLError(
            f"a study of {config.stage} needs 'input' (or --input): one {kinds} file or several"
        )
    sources = [
        Input({stage.reads[require_kind(path, *stage.reads)]: path}, sha256(path)) for path in config.input
    ]
    return sources or [Input({}, None)]


def _points(config: StudyConfig, sources: list[Input]) -> Iterator[tuple[Input, dict[str, Any], bool]]:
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
