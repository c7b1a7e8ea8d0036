"""The `study` stage."""

from pathlib import Path

from peerpl.config.study import StudyConfig
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.execution.runner import Runner, split_runtime
from peerpl.reports.study_index import INDEX_NAME, RunEntry, StudyIndex
from peerpl.runtime.files import StrPath, write_json
from peerpl.runtime.interrupts import tidying
from peerpl.runtime.outputs import claim, lies_in
from peerpl.runtime.privacy import without_folders
from peerpl.runtime.settings import Runtime
from peerpl.studies.grid import Point, plan
from peerpl.studies.preflight import preflight


def study(
    out: StrPath,
    config: StudyConfig,
    *,
    workers: int | None = None,
    ray_address: str | None = None,
    runtime: Runtime | None = None,
) -> StudyIndex:
    """Run a grid into the folder `out`, skipping the runs that it already holds.

    A run that fails stops no other, and raises nothing: look at `failed` in the result. Only a file that
    cannot be written stops them all.

    Args:
        out: the study's folder.
        config: the stage and its grid.
        workers: how many runs go at once. By default, one for each `runtime.threads` cores, or two for
            each GPU that they use.
        ray_address: the HOST:PORT of a Ray cluster, or "auto", to use instead of local processes.
        runtime: how each run runs.
    """
    runtime, out = split_runtime(runtime or Runtime(), ray_address)[1], Path(out)
    points = plan(config, out, import_modules(runtime.modules()), runtime)
    runs = [point.run for point in points]
    for source in config.input:
        if lies_in(source, out / "runs"):
            raise PeerPLError(f"the input {source} lies among this study's outputs; choose another --out")
    hopeless, envs = preflight(runs)
    if len(hopeless) == len(runs):
        raise PeerPLError(hopeless[runs[0].name])
    errors: dict[str, str | None] = {}

    def index() -> StudyIndex:
        return StudyIndex(stage=config.stage, runs=[_entry(point, errors, out) for point in points])

    def write_index() -> None:
        write_json(out / INDEX_NAME, index().model_dump(mode="json"))

    def note_progress() -> None:
        if errors:  # or else the receipts may be unread, and the index on disk knows more
            write_index()

    with (
        claim([(out / INDEX_NAME, "study index")], config.input, force=runtime.force),
        Runner(runtime.for_inputs(*envs), workers, ray_address, most=len(runs)) as runner,
        tidying(note_progress),
    ):
        for name, error in runner.run(runs, doomed=hopeless, on_start=write_index):
            errors[name] = error and without_folders(error, [out, *config.input])
    return index()


def _entry(point: Point, errors: dict[str, str | None], out: Path) -> RunEntry:
    """`errors` has the runs that have ended, with None for those that ended well."""
    run, error = point.run, errors.get(point.run.name)
    done = run.name in errors and not error
    return RunEntry(
        name=run.name,
        values=point.values,
        selection=point.selection,
        status="done" if done else "failed" if error else "pending",
        error=error,
        files=[file.relative_to(out).as_posix() for step in run.steps for file in step.files] if done else [],
    )
