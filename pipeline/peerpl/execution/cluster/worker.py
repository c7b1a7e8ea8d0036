"""A worker on a cluster's node. It does each job in a private folder that mirrors the driver's paths."""

import os
import shutil
import socket
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import ray

from peerpl.envs.user_modules import Digests, first_difference, import_modules
from peerpl.errors import PeerPLError
from peerpl.execution.cluster.parcels import Parcel, files_in
from peerpl.execution.cluster.scratch import claim
from peerpl.execution.jobs import Errors, Job, perform
from peerpl.version import __version__

_MOST_OUTPUT = 2**16


class Delivery(NamedTuple):
    """How a job ended.

    Attributes:
        errors: each run's error, or None.
        sizes: of the files that it wrote, by their paths on the driver.
        done: the receipts that its steps have earned, by their paths on the driver.
        output: the end of what it printed.
    """

    errors: Errors
    sizes: dict[Path, int]
    done: set[Path]
    output: str


class NodeWorker:
    """The Ray actor. A job's files can be read until the next job starts."""

    def start(self, token: str, modules: list[str], version: str, theirs: Digests) -> str | None:
        """Why this node must do no runs, or None if it may."""
        node = f"the node {socket.gethostname()} ({ray.util.get_node_ip_address()})"
        try:
            import_modules(modules)
        except PeerPLError as error:
            return f"{node} {error}; install it on every node"
        module = first_difference(theirs)
        if different := "PeerPL's code" if __version__ != version else module and f"the module {module}":
            return f"{different} on {node} differs from this machine's; install the same on every node"
        self._shared = claim(token)
        self._root = Path(tempfile.mkdtemp(dir=self._shared))
        # One file for all jobs, since a library may keep the stream that it found when it was imported.
        self._log = self._root.with_suffix(".log").open("w+", encoding="utf-8", errors="replace")
        return None

    def ping(self) -> None:
        """An answer shows that this worker is alive."""

    def perform(self, job: Job, inputs: dict[Path, Parcel]) -> Delivery:
        shutil.rmtree(self._root)
        self._root.mkdir()
        for path, parcel in inputs.items():
            link = self._here(path)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)  # two spellings of one path
            link.symlink_to(parcel.unpack(self._shared))
        with redirect_stdout(self._log), redirect_stderr(self._log):
            errors = perform(job.with_paths(self._here))
        self._log.seek(max(0, self._log.tell() - _MOST_OUTPUT))
        output = self._log.read()
        self._log.seek(0)
        self._log.truncate()

        steps = [step for run in job.runs.values() for step in run]
        done = {step.receipt for step in steps if self._here(step.receipt).exists()}
        receipts = {self._here(receipt) for receipt in done}
        # More than `files`, since a stage may write beside them, as train-expert does its kept checkpoints.
        sizes = {
            folder / file.relative_to(self._here(folder)): file.stat().st_size
            for folder in {step.out.parent if step.out in step.files else step.out for step in steps}
            for file in files_in(self._here(folder))
            if not file.is_symlink() and file not in receipts
        }
        errors = {name: error and error.replace(str(self._root), "") for name, error in errors.items()}
        return Delivery(errors, sizes, done, output.replace(str(self._root), ""))

    def read(self, path: Path, start: int, size: int) -> bytes:
        with self._here(path).open("rb") as stream:
            stream.seek(start)
            return stream.read(size)

    def _here(self, path: Path) -> Path:
        """Where the driver's absolute `path` lies on this node."""
        return self._root / os.path.normpath(path).lstrip("/")
