"""A study's worker process. It reads a job per line, and answers each with an error or null."""

import importlib
import json
import os
import queue
import signal
import sys
import threading
import traceback

from peerpl.config.base import Record
from peerpl.config.runtime import Runtime
from peerpl.errors import PeerPLError, printable
from peerpl.studies.runs import Step
from peerpl.studies.stages import STAGES


class Job(Record):
    steps: list[Step]
    runtime: Runtime


def perform(job: Job) -> str | None:
    try:
        for step in job.steps:
            stage = STAGES[step.stage]
            function = getattr(importlib.import_module(stage.module), stage.function)
            inputs = [step.input] if step.input else []
            function(*inputs, out=step.out, config=stage.config(**step.settings), runtime=job.runtime)
            step.mark_done()
    except PeerPLError as error:
        return str(error)
    except Exception as error:
        traceback.print_exc()
        return printable(f"{type(error).__name__}: {error}")
    return None


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study decides when its workers stop
    # The pipes are for jobs and answers alone, whatever an environment prints or reads.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in requests:
            jobs.put(line)
        os._exit(0)  # the study has ended or was killed, and runs survive being stopped anywhere

    threading.Thread(target=listen, daemon=True).start()
    while True:
        error = perform(Job.model_validate_json(jobs.get()))
        sys.stdout.flush()
        print(json.dumps(error), file=answers, flush=True)


if __name__ == "__main__":
    serve()
