"""The `study` stage."""

import itertools
from contextlib import closing
from pathlib import Path

from peerpl.config.runtime import Runtime, available_cores
from peerpl.config.study import StudyConfig
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.runtime.files import StrPath, prepare_outputs, write_json
from peerpl.runtime.progress import Progress
from peerpl.runtime.resume import exclusive
from peerpl.studies.grid import plan
from peerpl.studies.index import INDEX_NAME, RunEntry, StudyIndex
from peerpl.studies.jobs import make_jobs
from peerpl.studies.pool import run_jobs
from peerpl.studies.preflight import doomed
from peerpl.studies.runs import Run


def study(
    out: StrPath, config: StudyConfig, *, workers: int | None = None, runtime: Runtime | None = None
) -> StudyIndex:
    """Run a grid into the folder `out`, skipping the runs that it already holds.

    A run that fails stops no other, and raises nothing: look at `failed` in the result.

    Args:
        out: the study's folder.
        config: the stage and its grid.
        workers: how many runs go at once. By default, one for each `runtime.threads` cores.
        runtime: how each run runs.
    """
    runtime, out = runtime or Runtime(), Path(out)
    if workers is not None and workers < 1:
        raise PeerPLError(f"workers should be at least 1 (got {workers})")
    runs = plan(config, out, import_modules(runtime.modules()))
    for source in config.input:
        if source.resolve().is_relative_to((out / "runs").resolve()):
            raise PeerPLError(f"the input {source} lies among this study's outputs; choose another --out")
    hopeless = doomed(runs)
    if len(hopeless) == len(runs):
        raise PeerPLError(hopeless[runs[0].name])
    prepare_outputs([out / INDEX_NAME], config.input)
    # From the whole grid and not from what is left of it, because the threads decide a CNN's bytes.
    cores = available_cores()
    workers = max(1, min(workers or cores // (runtime.threads or 1), len(runs)))
    threads = runtime.threads or max(1, cores // workers)

    with exclusive(out, out):
        pending = [(run, run.pending()) for run in runs if run.name not in hopeless]
        errors: dict[str, str | None] = {run.name: None for run, steps in pending if not steps}
        jobs = make_jobs(
            [(run, steps) for run, steps in pending if steps], workers, runtime.replace(quiet=True)
        )

        def write_index() -> StudyIndex:
            index = StudyIndex(stage=config.stage, runs=[_entry(run, errors, out) for run in runs])
            write_json(out / INDEX_NAME, index.model_dump(mode="json"))
            return index

        write_index()
        try:
            with (
                Progress("study", len(runs), "runs", done=len(errors), quiet=runtime.quiet) as progress,
                closing(run_jobs(jobs, workers, threads)) as endings,
            ):
                for name, error in itertools.chain(hopeless.items(), endings):
                    errors[name] = error
                    if error:
                        progress.note(f"{name} failed: {error}")
                    progress.update(len(errors))
        finally:
            index = write_index()
    return index


def _entry(run: Run, errors: dict[str, str | None], out: Path) -> RunEntry:
    """`errors` has the runs that have ended, with None for those that ended well."""
    error = errors.get(run.name)
    done = run.name in errors and not error
    return RunEntry(
        name=run.name,
        values=run.values,
        selection=run.selection,
        status="done" if done else "failed" if error else "pending",
        error=error,
        files=[file.relative_to(out).as_posix() for step in run.steps for file in step.files] if done else [],
    )
