"""Hidden folders for unfinished files.

A folder is locked for as long as its process uses it, and the system lets go of the lock however that
process ends. So a folder that is not locked is a leftover, and any command may remove it.
"""

import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from peerpl.runtime.interrupts import tidying, uninterrupted

_PREFIX, _DIGITS = ".peerpl-", 16
_PATIENCE = 0.3  # seconds, which outlasts another command's look at whether the folder is a leftover


def _lock(folder: Path) -> int:
    """The descriptor that holds `folder`, which is made if need be. BlockingIOError if another has it."""
    while True:
        folder.mkdir(exist_ok=True)
        try:
            descriptor = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except FileNotFoundError:  # it was removed just now
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(descriptor)
            raise
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)


def _remove(folder: Path, descriptor: int | None = None) -> None:
    """Unless it is in use or another user's. Its lock goes last, so that no new owner's files go with it."""
    with suppress(OSError):
        if descriptor is None and (folder.is_symlink() or not folder.is_dir()):
            return
        descriptor = _lock(folder) if descriptor is None else descriptor
        try:
            _empty(folder)
            (folder / ".lock").unlink()
        finally:
            os.close(descriptor)
        folder.rmdir()


def _empty(folder: Path) -> None:
    for child in set(folder.iterdir()) - {folder / ".lock"}:
        shutil.rmtree(child) if child.is_dir() and not child.is_symlink() else child.unlink()


def sweep(parent: Path) -> None:
    """Remove the scratch folders that killed commands left in `parent`."""
    for folder in parent.glob(_PREFIX + "[0-9a-f]" * _DIGITS):
        with uninterrupted():
            _remove(folder)


@contextmanager
def scratch_in(parent: Path, key: str | None = None) -> Iterator[Path]:
    """An empty folder for the block. BlockingIOError if the one with this hexadecimal `key` is in use."""
    folder = parent / f"{_PREFIX}{(key or uuid.uuid4().hex):.{_DIGITS}}"
    held: list[int] = []
    with tidying(lambda: _remove(folder, held.pop() if held else None)):
        with uninterrupted():
            try:
                held.append(_lock(folder))
            except BlockingIOError:
                time.sleep(_PATIENCE)
                held.append(_lock(folder))
        _empty(folder)
        yield folder
