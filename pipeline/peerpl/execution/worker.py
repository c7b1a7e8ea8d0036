"""A study's worker process. It reads a job per line, and answers with its runs' errors or a write error."""

import json
import os
import queue
import signal
import sys
import threading
import time

from peerpl.errors import WriteError
from peerpl.execution.jobs import Errors, Job, perform
from peerpl.execution.pool import SECONDS_TO_TIDY
from peerpl.runtime.collector import collect_seldom
from peerpl.runtime.interrupts import exit_on_signals


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study decides when its workers stop
    exit_on_signals()
    collect_seldom()
    # The pipes are for jobs and answers alone, whatever an environment prints or reads.
    requests, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    jobs: queue.SimpleQueue[str] = queue.SimpleQueue()

    def listen() -> None:
        for line in requests:
            jobs.put(line)
        # The study has ended or was killed, and runs survive being stopped anywhere.
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(SECONDS_TO_TIDY)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            answer: Errors | str = perform(Job.model_validate_json(jobs.get()))
        except WriteError as error:
            answer = str(error)
        sys.stdout.flush()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve()
