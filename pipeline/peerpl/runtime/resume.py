"""The folder in which an unfinished run keeps its state."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from peerpl.errors import DivergedError, PeerPLError
from peerpl.runtime.files import writing


@contextmanager
def exclusive(folder: Path, out: Path) -> Iterator[None]:
    """Hold `folder` for this process. The system lets go of it if the process is killed."""
    lock = FileLock(folder / ".lock")
    with writing(out):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise PeerPLError(f"{out} is locked: another run is writing it") from None
    try:
        for leftover in folder.glob(".peerpl-*.tmp"):
            leftover.unlink()
        yield
    finally:
        lock.release()


@contextmanager
def resume_folder(out: Path, key: str) -> Iterator[Path]:
    """A folder for the run named `key`, which outlives an interruption but not the run's end.

    It lies beside the output, so DVC does not delete it and its files can be renamed into place.
    """
    folder = out.with_name(f".{out.name[:40]}.resume-{key}")
    with exclusive(folder, out):
        spent = True
        try:
            yield folder
        except BaseException as error:
            # Resuming a diverged run would only diverge again.
            spent = isinstance(error, DivergedError) or not any(
                path.is_file() for path in folder.rglob("[!.]*")
            )
            raise
        finally:
            if spent:
                shutil.rmtree(folder, ignore_errors=True)
