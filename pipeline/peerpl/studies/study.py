"""The `study` stage."""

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
from peerpl.studies.pool import run_jobs
from peerpl.studies.runs import Run
from peerpl.studies.worker import Job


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
    prepare_outputs([out / INDEX_NAME], config.input)

    with exclusive(out, out):
        todo = [(run, steps) for run in runs if (steps := run.pending())]
        errors: dict[str, str | None] = dict.fromkeys(
            {run.name for run in runs} - {run.name for run, _ in todo}
        )

        def write_index() -> StudyIndex:
            index = StudyIndex(stage=config.stage, runs=[_entry(run, errors, out) for run in runs])
            write_json(out / INDEX_NAME, index.model_dump(mode="json"))
            return index

        write_index()
        cores = available_cores()
        workers = max(1, min(workers or cores // (runtime.threads or 1), len(todo)))
        jobs = [Job(steps=steps, runtime=runtime.replace(quiet=True)) for _, steps in todo]
        try:
            with (
                Progress("study", len(runs), "runs", done=len(errors), quiet=runtime.quiet) as progress,
                closing(run_jobs(jobs, workers, runtime.threads or max(1, cores // workers))) as endings,
            ):
                for number, error in endings:
                    name = todo[number][0].name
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
        files=[step.out.relative_to(out).as_posix() for step in run.steps] if done else [],
    )
