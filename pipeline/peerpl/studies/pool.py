"""Running jobs on local processes.

The standard library's pools lose every pending job when one process dies, and leave their processes
running when the parent is killed. These workers do neither.
"""

import json
import os
import selectors
import subprocess
import sys
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from typing import IO, cast

from peerpl.studies.jobs import Job

_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class Worker:
    """A process that imports torch once and then takes one job at a time."""

    def __init__(self, threads: int) -> None:
        environment = {**os.environ, **dict.fromkeys(_THREAD_LIMITS, str(threads))}
        environment["PYTHONPATH"] = os.pathsep.join(path or os.curdir for path in sys.path)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "peerpl.studies.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            encoding="utf-8",
        )
        self._requests = cast(IO[str], self._process.stdin)
        self.answers = cast(IO[str], self._process.stdout)
        self.alive = True

    def send(self, job: Job) -> None:
        self._job = job
        with suppress(BrokenPipeError):  # `receive` will report the death
            print(job.model_dump_json(), file=self._requests, flush=True)

    def receive(self) -> dict[str, str | None]:
        if line := self.answers.readline():
            return cast(dict[str, str | None], json.loads(line))
        self.alive = False
        code = self._process.wait()
        cause = f"signal {-code}" if code < 0 else f"exit status {code}"
        return dict.fromkeys(self._job.runs, f"its process died ({cause})")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self.answers.close()
        with suppress(BrokenPipeError):
            self._requests.close()


def run_jobs(
    jobs: Sequence[Job], workers: int, threads: int
) -> Generator[tuple[str, str | None], None, None]:
    """Yield the name of each run as its job ends, with its error or None."""
    waiting = deque(jobs)
    with ExitStack() as stack, selectors.DefaultSelector() as busy:

        def assign(worker: Worker | None) -> None:
            if worker is None or not worker.alive:
                worker = Worker(threads)
                stack.callback(worker.close)
            worker.send(waiting.popleft())
            busy.register(worker.answers, selectors.EVENT_READ, worker)

        for _ in range(min(workers, len(jobs))):
            assign(None)
        while busy.get_map():
            for key, _ in busy.select():
                worker = key.data
                busy.unregister(key.fileobj)
                errors = worker.receive()
                if not worker.alive:
                    worker.close()
                if waiting:
                    assign(worker)
                yield from errors.items()
