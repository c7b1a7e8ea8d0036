"""The one way to get runs done, on local processes or on a Ray cluster."""

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from typing import Protocol, Self

from peerpl.errors import PeerPLError
from peerpl.execution.jobs import Answer, Death, Job, make_jobs
from peerpl.execution.pool import LocalPool
from peerpl.execution.runs import Run
from peerpl.runtime.extras import require_extra
from peerpl.runtime.progress import Progress
from peerpl.runtime.settings import Runtime

Result = tuple[str, str | None]


class Pool(Protocol):
    """Workers that start when there is work, and are kept until `close`."""

    workers: int
    retries: int

    def work(self, waiting: deque[Job]) -> Generator[Answer, None, None]:
        """Empty `waiting`, which may grow between endings. Closing this early stops the jobs under way."""

    def close(self) -> None: ...


def split_runtime(runtime: Runtime, ray_address: str | None) -> tuple[Runtime, Runtime]:
    """That of this process, and that of the workers. On a cluster the device is theirs, and auto the CPU."""
    if ray_address is None or runtime.device == "cpu":
        return runtime, runtime
    return runtime.replace(device="auto"), runtime.replace(
        device="cuda" if runtime.device == "cuda" else "cpu"
    )


class Runner:
    """A context in which `run` may be called many times, with the same workers.

    Args:
        runtime: how each run runs.
        workers: how many runs go at once. By default, one for each `runtime.threads` cores, or two for
            each GPU that they use.
        ray_address: a Ray cluster to use instead of local processes.
        most: the largest number of runs in one call. The threads follow from it, and not from what is
            left to do, because they decide a CNN's bytes.
    """

    def __init__(
        self,
        runtime: Runtime,
        workers: int | None = None,
        ray_address: str | None = None,
        *,
        most: int,
    ) -> None:
        if workers is not None and workers < 1:
            raise PeerPLError(f"workers should be at least 1 (got {workers})")
        self._runtime, self._workers, self._address, self._most = runtime, workers, ray_address, most
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._pool = self._stack.enter_context(closing(self._open_pool()))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def alone(self) -> AbstractContextManager["Runner"]:
        """For runs that each deserve all of this machine. A cluster's workers stay as they are."""
        is_so = self._address is not None or self._pool.workers == 1
        return nullcontext(self) if is_so else Runner(self._runtime, most=1)

    def _open_pool(self) -> Pool:
        if self._address is None:
            return LocalPool(self._runtime, self._workers, self._most)
        require_extra("ray", "ray")
        from peerpl.execution.cluster.pool import RayPool

        return RayPool(self._address, self._runtime, self._workers, self._most)

    def run(
        self,
        runs: Sequence[Run],
        label: str = "study",
        *,
        doomed: Mapping[str, str] | None = None,
        on_start: Callable[[], object] | None = None,
    ) -> Iterator[Result]:
        """Yield each run's name once, with its error or None. Those that are already done come first.

        Args:
            runs: with names that differ.
            label: what the progress calls them.
            doomed: the errors of runs that are known to fail, and so are not tried.
            on_start: called when the runs that are already done have been yielded.
        """
        return self._stack.enter_context(closing(self._run(runs, label, doomed or {}, on_start)))

    def _run(
        self,
        runs: Sequence[Run],
        label: str,
        doomed: Mapping[str, str],
        on_start: Callable[[], object] | None,
    ) -> Generator[Result, None, None]:
        pending = [(run, run.pending()) for run in runs if run.name not in doomed]
        done = [run.name for run, steps in pending if not steps]
        for step in (step for _, steps in pending for step in steps):
            step.check_replaceable(force=self._runtime.force)
        yield from ((name, None) for name in done)
        if on_start:
            on_start()
        runtime, count = self._runtime.replace(quiet=True, force=True), len(done)
        jobs = deque(make_jobs([pair for pair in pending if pair[1]], self._pool.workers, runtime))
        lanes = max(1, min(self._pool.workers, len(jobs)))
        with (
            Progress(
                label, len(runs), "runs", done=count, lanes=lanes, quiet=self._runtime.quiet
            ) as progress,
            closing(self._finish(jobs, runs, doomed, runtime, progress.note)) as endings,
        ):
            for results in endings:
                for name, error in results.items():
                    if error:
                        progress.note(f"{name} failed: {error}")
                progress.update(count := count + len(results))
                yield from results.items()

    def _finish(
        self,
        waiting: deque[Job],
        runs: Sequence[Run],
        doomed: Mapping[str, str],
        runtime: Runtime,
        note: Callable[[str], None],
    ) -> Generator[Mapping[str, str | None], None, None]:
        """The runs that end together, each with its error."""
        yield doomed
        by_name = {run.name: run for run in runs}
        retried: Counter[str] = Counter()
        with closing(self._pool.work(waiting)) as endings:
            for job, outcome in endings:
                if not isinstance(outcome, Death):
                    yield outcome
                    continue
                # A population that dies again is halved, and no run is blamed until it dies alone.
                halve = len(job.runs) > 1 and any(retried[name] for name in job.runs)
                again = []
                for name in job.runs:
                    if not (steps := by_name[name].pending()):
                        yield {name: None}
                    elif halve or retried[name] < self._pool.retries:
                        retried[name] += 0 if halve else 1
                        again.append((by_name[name], steps))
                    else:
                        yield {name: f"{outcome.cause}, and retrying did not help"}
                if again:
                    others = f" and {len(again) - 1} more" if len(again) > 1 else ""
                    note(f"retrying {again[0][0].name}{others}: {outcome.cause}")
                    waiting.extend(make_jobs(again, 1, runtime, halve=halve))
