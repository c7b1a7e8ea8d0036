"""Checking an input, and making sure that its digest is of the bytes that were read."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from peerpl.errors import PeerPLError

Stamp = tuple[int, int, int]


def check_input(path: Path) -> int:
    """The size of a readable, regular, non-empty file; anything else is an error."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise PeerPLError(
                f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}; give a file"
            )
        path.open("rb").close()
    except FileNotFoundError:
        raise PeerPLError(f"{path} does not exist") from None
    except OSError as error:
        raise PeerPLError(f"cannot read {path}: {error.strerror}") from None
    if status.st_size == 0:
        raise PeerPLError(f"{path} is empty")
    return status.st_size


def sha256(file: Path | int) -> str:
    """Of a file, or of the one open under a descriptor, whose position is left alone."""
    if isinstance(file, Path):
        with file.open("rb") as stream:
            return sha256(stream.fileno())
    digest, offset = hashlib.sha256(), 0
    while piece := os.pread(file, 2**18, offset):
        digest.update(piece)
        offset += len(piece)
    return digest.hexdigest()


def stamp(file: Path | int) -> Stamp | None:
    """What changes when a file, or the one open under a descriptor, is rewritten or replaced."""
    with suppress(OSError):
        status = file.stat() if isinstance(file, Path) else os.fstat(file)
        return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def changed(what: Path | str) -> PeerPLError:
    return PeerPLError(f"{what} changed while it was in use; run the command again")


def watch(paths: Iterable[Path]) -> Callable[[], None]:
    """A function that fails if any of these files is no longer as it is now."""
    stamps = {path: stamp(path) for path in paths}

    def check() -> None:
        for path, before in stamps.items():
            if stamp(path) != before:
                raise changed(path)

    return check


@contextmanager
def unchanged(paths: Iterable[Path]) -> Iterator[None]:
    """Fail unless all that the block read of these files, their digests included, was of one content."""
    check = watch(paths)
    yield
    check()
