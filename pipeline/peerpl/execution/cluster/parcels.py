"""Input files on their way to the workers: put into Ray's object store once, and written once on a node."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ray
from filelock import FileLock

from peerpl.execution.jobs import Job
from peerpl.runtime.files import replacing

PIECE_BYTES = 32 * 2**20  # no process holds more of a file than this, and Ray can spill the rest to disk


class Parcel(NamedTuple):
    """A file's content. Only references travel with a job; a node fetches the pieces if it lacks the file."""

    sha256: str
    pieces: list[Any]

    def unpack(self, folder: Path) -> Path:
        file = folder / self.sha256
        with FileLock(file.with_suffix(".lock")):
            if not file.exists():
                with replacing(file) as temporary, temporary.open("wb") as stream:
                    for piece in self.pieces:
                        stream.write(ray.get(piece))
        return file


class Parcels:
    """The files that this process has put into the object store, which holds them while this object lives."""

    def __init__(self) -> None:
        self._packed: dict[Path, tuple[object, Parcel]] = {}

    def for_job(self, job: Job) -> dict[Path, Parcel]:
        """The files that a job reads, and does not first write itself."""
        parcels = {}
        for steps in job.runs.values():
            written: set[Path] = set()
            for step in steps:
                for source in set(step.inputs.values()) - written:
                    parcels.update({file: self._pack(file) for file in files_in(source)})
                written.update([step.out, *step.files])
        return parcels

    def _pack(self, file: Path) -> Parcel:
        status = file.stat()
        version = status.st_ino, status.st_size, status.st_mtime_ns
        if file not in self._packed or self._packed[file][0] != version:
            digest, pieces = hashlib.sha256(), []
            with file.open("rb") as stream:
                while piece := stream.read(PIECE_BYTES):
                    digest.update(piece)
                    pieces.append(ray.put(piece))
            self._packed[file] = version, Parcel(digest.hexdigest(), pieces)
        return self._packed[file][1]


def files_in(path: Path) -> Iterator[Path]:
    """A file itself, or a folder's files without the hidden ones, which are locks and resume state."""
    if path.is_dir():
        for child in sorted(path.glob("[!.]*")):
            yield from files_in(child)
    elif path.is_file():
        yield path
