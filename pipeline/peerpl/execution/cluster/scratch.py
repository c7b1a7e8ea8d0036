"""The temporary folder that a study's workers share on one node, and its removal.

A killed worker cannot tidy up, but the system does let go of its locks. So each worker holds a shared lock
on the folder, and a small process of its own waits for the exclusive lock and then removes it.
"""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

_PREFIX = "peerpl-ray-"


def claim(token: str) -> Path:
    """The folder named by `token`, which lasts until every process that has claimed it has ended."""
    folder = Path(tempfile.gettempdir(), _PREFIX + token)
    # What a node that went down, with all its processes, has left behind.
    for other in set(folder.parent.glob(f"{_PREFIX}*")) - {folder}:
        _remove(other, fcntl.LOCK_NB)
    while True:
        folder.mkdir(mode=0o700, exist_ok=True)
        with suppress(FileNotFoundError):
            if _lock(folder, fcntl.LOCK_SH) is not None:
                break
    # By its path and isolated, as it needs nothing but the standard library.
    subprocess.run([sys.executable, "-I", __file__, folder], check=True, start_new_session=True)
    return folder


def _lock(folder: Path, mode: int) -> int | None:
    """The descriptor that holds the lock, or None if the folder was replaced while this waited."""
    descriptor, held = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW), False
    try:
        fcntl.flock(descriptor, mode)
        held = os.path.samestat(os.fstat(descriptor), folder.stat())
    finally:
        if not held:
            os.close(descriptor)
    return descriptor if held else None


def _remove(folder: Path, flags: int = 0) -> None:
    with suppress(OSError):  # it is gone, in use, or another user's
        if (descriptor := _lock(folder, fcntl.LOCK_EX | flags)) is not None:
            shutil.rmtree(folder, ignore_errors=True)
            os.close(descriptor)


# The fork leaves an orphan, because Ray kills a worker's children along with it.
if __name__ == "__main__" and os.fork() == 0:
    _remove(Path(sys.argv[1]))
