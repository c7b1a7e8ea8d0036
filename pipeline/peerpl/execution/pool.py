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
from collections.abc import Generator
from contextlib import ExitStack, suppress
from typing import IO, cast

from peerpl.errors import WriteError
from peerpl.execution.jobs import Answer, Death, Job
from peerpl.runtime.hardware import available_cores, gpus
from peerpl.runtime.interrupts import tidying
from peerpl.runtime.settings import Runtime

SECONDS_TO_TIDY = 3.0
# Each worker has a CUDA context and activations of its own, and contexts take turns. A second one lets the
# GPU work while the first plays or loads.
_WORKERS_PER_GPU = 2


def thread_limits(threads: int) -> dict[str, str]:
    """Variables for a worker's environment. The libraries read them only as they load."""
    return dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))


class Worker:
    """A process that imports torch once and then takes one job at a time."""

    def __init__(self, threads: int, gpu: str | None) -> None:
        self.gpu = gpu
        environment = {
            **os.environ,
            **thread_limits(threads),
            **({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}),
        }
        environment["PYTHONPATH"] = os.pathsep.join(path or os.curdir for path in sys.path)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "peerpl.execution.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            encoding="utf-8",
        )
        self._requests = cast(IO[str], self._process.stdin)
        self.answers = cast(IO[str], self._process.stdout)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, job: Job) -> None:
        self._job = job
        with suppress(BrokenPipeError):  # `receive` will report the death
            print(job.model_dump_json(), file=self._requests, flush=True)

    def receive(self) -> Answer:
        if (line := self.answers.readline()).endswith("\n"):
            if isinstance(answer := json.loads(line), str):
                raise WriteError(answer)
            return self._job, answer
        code = self._process.wait()
        cause = f"signal {-code}" if code < 0 else f"exit status {code}"
        return self._job, Death(f"its process died ({cause})")

    def close(self) -> None:
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(SECONDS_TO_TIDY)
        self._process.kill()
        self._process.wait()
        self.answers.close()
        with suppress(BrokenPipeError):
            self._requests.close()


class LocalPool:
    """Workers on this machine, which divide its cores, its memory and its GPUs among them."""

    retries = 1

    def __init__(self, runtime: Runtime, workers: int | None, most: int) -> None:
        cores, self._gpus = available_cores(), [] if runtime.device == "cpu" else gpus()
        usual = min(cores // (runtime.threads or 1), _WORKERS_PER_GPU * len(self._gpus) or cores)
        self.workers = max(1, min(workers or usual, most))
        self.threads = runtime.threads or max(1, cores // self.workers)
        self._budget = runtime.budget_mib(self.workers)
        self._all: list[Worker] = []
        self._idle: list[Worker] = []
        self._started = ExitStack()

    def work(self, waiting: deque[Job]) -> Generator[Answer, None, None]:
        with selectors.DefaultSelector() as busy:

            def assign() -> None:
                while waiting and len(busy.get_map()) < self.workers:
                    worker = self._take()
                    busy.register(worker.answers, selectors.EVENT_READ, worker)
                    job = waiting.popleft()
                    worker.send(
                        job.model_copy(update={"runtime": job.runtime.replace(memory_budget=self._budget)})
                    )

            try:
                assign()
                while busy.get_map():
                    key, _ = busy.select()[0]
                    ending = key.data.receive()
                    self._idle.append(busy.unregister(key.fileobj).data)
                    assign()  # before the caller has its turn, and again for the retries that it adds
                    yield ending
                    assign()
            finally:
                for key in busy.get_map().values():
                    key.data.close()

    def _take(self) -> Worker:
        while self._idle:
            if (worker := self._idle.pop()).alive:
                return worker
            worker.close()
        in_use = [worker.gpu for worker in self._all if worker.alive]
        self._all.append(worker := Worker(self.threads, min(self._gpus, key=in_use.count, default=None)))
        self._started.enter_context(tidying(worker.close))
        return worker

    def close(self) -> None:
        self._started.close()
