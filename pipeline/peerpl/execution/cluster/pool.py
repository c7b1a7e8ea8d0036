"""Running jobs on a Ray cluster.

Workers are actors and not tasks, so that each imports torch once and keeps its node's copy of the inputs.
"""

import sys
import time
import uuid
from collections import deque
from collections.abc import Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError, WriteError, printable
from peerpl.execution.cluster.connection import connected
from peerpl.execution.cluster.parcels import PIECE_BYTES, Parcels
from peerpl.execution.cluster.worker import Delivery, NodeWorker
from peerpl.execution.jobs import Answer, Death, Errors, Job
from peerpl.execution.pool import thread_limits
from peerpl.runtime.files import replacing, writing
from peerpl.runtime.progress import warn
from peerpl.runtime.settings import Runtime
from peerpl.version import __version__

_POLL_SECONDS = 1.0
_SECONDS_BEFORE_WARNING = 60.0


class RayPool:
    """As many workers as the cluster has room for, as its nodes come and go."""

    retries = 2

    def __init__(self, address: str, runtime: Runtime, workers: int | None, most: int) -> None:
        # One thread unless told otherwise: a CNN's bytes must not depend on which nodes are up.
        self._threads, self._gpus = runtime.threads or 1, 1 if runtime.device == "cuda" else 0
        self._limit = max(1, min(workers or most, most))
        self._modules = runtime.modules()
        self._digests = __version__, import_modules(self._modules)
        self._token, self._parcels = uuid.uuid4().hex, Parcels()
        self._idle: list[Any] = []
        # By the reference to the call under way. Only a worker that has started is given a job, so that
        # none waits behind a worker for which Ray has no room.
        self._starting: dict[Any, Any] = {}
        self._busy: dict[Any, tuple[Any, Job]] = {}
        self._false_starts = 0
        with ExitStack() as stack:
            stack.enter_context(connected(address))
            self.workers = min(self._limit, self._room())
            self._actor_class = ray.remote(NodeWorker).options(
                num_cpus=self._threads,
                num_gpus=self._gpus,
                runtime_env={"env_vars": {**thread_limits(self._threads), "PEERPL_IMPORT": ""}},
            )
            self._connection = stack.pop_all()

    def _room(self) -> int:
        """How many workers the nodes that are up could hold."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
        if self._gpus and not any(gpus for _, gpus in sizes):
            raise PeerPLError("device is cuda, but no node of the Ray cluster has a GPU; use --device cpu")
        sizes = [(cpus, gpus if self._gpus else cpus) for cpus, gpus in sizes if gpus >= self._gpus]
        if room := sum(min(cpus // self._threads, most) for cpus, most in sizes):
            return room
        raise PeerPLError(
            f"a run needs {self._threads} CPUs on one node{' with a GPU' if self._gpus else ''}, and the Ray "
            f"cluster's largest has {max((cpus for cpus, _ in sizes), default=0)}; "
            "lower --threads or add a node"
        )

    def work(self, waiting: deque[Job]) -> Generator[Answer, None, None]:
        began, warned = time.monotonic(), False
        try:
            self._call_roll()
            while waiting or self._busy:
                self._assign(waiting)
                if self._busy:
                    began = time.monotonic()
                elif not warned and time.monotonic() - began > _SECONDS_BEFORE_WARNING:
                    warned = True
                    warn("still waiting for a Ray worker; other jobs may hold the cluster's CPUs or GPUs")
                ready, _ = ray.wait([*self._busy, *self._starting], timeout=_POLL_SECONDS)
                for call in ready:
                    if call in self._starting:
                        self._admit(call)
                    else:
                        yield self._collect(call)
        except RayError as error:
            raise PeerPLError(f"the Ray cluster failed: {_last_line(error)}") from error
        finally:
            while self._busy:
                ray.kill(self._busy.popitem()[1][0])

    def _call_roll(self) -> None:
        """Have the idle workers answer again, or a run could spend its retries on those of a dead node."""
        while self._idle:
            actor = self._idle.pop()
            self._starting[actor.ping.remote()] = actor

    def _assign(self, waiting: deque[Job]) -> None:
        if waiting and not self._idle:
            room = min(self._limit, self._room())
            self.workers = max(self.workers, room)
            wanted = min(len(waiting), room - len(self._busy))
            for _ in range(wanted - len(self._starting)):
                actor: Any = self._actor_class.remote()
                self._starting[actor.start.remote(self._token, self._modules, *self._digests)] = actor
        while waiting and self._idle:
            job = waiting.popleft()
            # "auto" would take a GPU that Ray has not set aside for this worker.
            runtime = job.runtime.replace(imports=self._modules, device="cuda" if self._gpus else "cpu")
            sent = Job(runs=job.runs, runtime=runtime).with_paths(Path.absolute)
            inputs = self._parcels.for_job(sent)
            actor = self._idle.pop()
            self._busy[actor.perform.remote(sent, inputs)] = actor, sent

    def _admit(self, call: Any) -> None:
        try:
            if refusal := ray.get(call):
                raise PeerPLError(refusal)
        except RayError as error:
            ray.kill(self._starting.pop(call))
            # A node may go down under all its workers as they start, but not time after time.
            self._false_starts += 1
            broken = isinstance(error, RayTaskError) or getattr(error, "actor_init_failed", False)
            if broken or self._false_starts > self.retries * self.workers:
                raise PeerPLError(
                    f"a Ray worker cannot start ({_last_line(error)}); every node needs the same PeerPL"
                ) from error
        else:
            self._false_starts = 0
            self._idle.append(self._starting.pop(call))

    def _collect(self, call: Any) -> Answer:
        actor, job = self._busy[call]
        outcome: Errors | Death
        try:
            delivery: Delivery = ray.get(call)
            print(delivery.output, end="", file=sys.stderr, flush=True)
            _fetch(actor, job, delivery)
            outcome = delivery.errors
        except RayTaskError as error:
            if isinstance(error.cause, WriteError):
                raise WriteError(f"on a node: {error.cause}") from None
            outcome = dict.fromkeys(job.runs, f"on its node: {_last_line(error)}")
        except RayError as error:
            outcome = Death(f"its worker or node died ({type(error).__name__})")
        except WriteError:
            raise
        except PeerPLError as error:
            outcome = dict.fromkeys(job.runs, str(error))
        del self._busy[call]
        if isinstance(outcome, Death):
            ray.kill(actor)
            self._call_roll()
        else:
            self._idle.append(actor)
        return job, outcome

    def close(self) -> None:
        with self._connection:
            for actor in [*self._idle, *self._starting.values()]:
                ray.kill(actor)
            # A connection that stays open would otherwise keep the inputs in the object store.
            self._idle, self._starting, self._parcels = [], {}, Parcels()


def _fetch(actor: Any, job: Job, delivery: Delivery) -> None:
    """Receipts come last, so that a study that stops here does the run again."""
    for path, size in delivery.sizes.items():
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary, temporary.open("wb") as stream:
            for start in range(0, size, PIECE_BYTES):
                stream.write(ray.get(actor.read.remote(path, start, PIECE_BYTES)))
    for steps in job.runs.values():
        for step in steps:
            if step.receipt in delivery.done:
                step.mark_done()


def _last_line(error: RayError) -> str:
    """Ray's messages hold whole tracebacks, which end with the cause."""
    return printable(str(error).strip().rpartition("\n")[2])
