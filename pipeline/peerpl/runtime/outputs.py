"""Claiming outputs before any work, so that none replaces a user's file or is written by two commands."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from peerpl.errors import PeerPLError, WriteError
from peerpl.runtime.files import StrPath, together, writing
from peerpl.runtime.interrupts import tidying
from peerpl.runtime.own_files import OutputKind, is_own
from peerpl.runtime.scratch import scratch_in, sweep

Outputs = Sequence[tuple[StrPath | None, OutputKind]]
_HEADROOM = 2**16


def _same_file(a: Path, b: Path) -> bool:
    with suppress(OSError):
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)


def lies_in(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def check_distinct(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuse an output that is an input, or another output, under any name."""
    sources, taken = [Path(path) for path in inputs if path is not None], set()
    for target in (Path(path) for path in outputs if path is not None):
        if any(_same_file(target, source) for source in sources):
            raise PeerPLError(f"the output {target} is also an input; choose another name")
        if (real := os.path.realpath(target)) in taken:
            raise PeerPLError(f"{target} is given for two outputs; choose another name for one")
        taken.add(real)


def check_replaceable(path: Path, kind: OutputKind, *, force: bool) -> None:
    """Fail unless nothing is at `path`, or a writable file that is empty or PeerPL's own of this kind."""
    with writing(path):
        if blocker := next((parent for parent in path.parents if parent.is_file()), None):
            raise PeerPLError(f"cannot write {path}: {blocker} is a file, not a folder")
        try:
            mode, size = (status := path.stat()).st_mode, status.st_size
        except FileNotFoundError:
            if path.is_symlink() and not force:
                raise _in_the_way(path, "is a link to a missing file") from None
            return
    if not stat.S_ISREG(mode):
        found = "a folder" if stat.S_ISDIR(mode) else "not a regular file"
        raise PeerPLError(f"the output {path} is {found}; give a file name")
    if not force and size and not is_own(path, kind):
        raise _in_the_way(path, f"is not PeerPL's own {kind}")
    if not force and not mode & stat.S_IWUSR:
        raise _in_the_way(path, "is read-only")


def _in_the_way(path: Path, fault: str) -> PeerPLError:
    return PeerPLError(f"{path} exists, and {fault}; choose another name, or add --force to replace it")


def require_space(path: Path, size: int) -> None:
    """Fail unless the disk that holds `path` has room for `size` bytes."""
    free = shutil.disk_usage(path.parent).free
    if free < size + _HEADROOM:
        needed = (size + _HEADROOM) / 2**20
        raise WriteError(
            f"cannot write {path}: the disk is full ({needed:,.1f} MiB needed, {free / 2**20:,.1f} MiB free)"
        )


def _remove_if_empty(folders: list[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def holding(path: Path, size: int = 0) -> Iterator[None]:
    """Keep other commands from writing `path`, and fail now if writing `size` bytes there would fail later.

    The folders that are made for it go again if nothing is written.
    """
    new = [parent for parent in path.parents if not os.path.lexists(parent)]
    with ExitStack() as stack:
        stack.enter_context(tidying(partial(_remove_if_empty, new)))
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            sweep(path.parent)
            require_space(path, size)
            key = hashlib.sha256(os.fsencode(path.name)).hexdigest()
            try:
                stack.enter_context(scratch_in(path.parent, key))
            except BlockingIOError:
                raise PeerPLError(f"{path} is locked: another run is writing it") from None
        yield


@contextmanager
def claim(
    outputs: Outputs, inputs: Iterable[StrPath | None] = (), *, force: bool, size: int = 0
) -> Iterator[None]:
    """Check and hold the outputs that are not None. They change `together`."""
    given = [(Path(path), kind) for path, kind in outputs if path is not None]
    check_distinct([path for path, _ in given], inputs)
    for path, kind in given:
        check_replaceable(path, kind, force=force)
    with ExitStack() as stack:
        for path, _ in given:
            stack.enter_context(holding(path, size))
        stack.enter_context(together(path for path, _ in given))
        yield


@contextmanager
def claim_folder(
    folder: Path,
    files: dict[str, OutputKind],
    inputs: Iterable[StrPath | None] = (),
    *,
    force: bool,
    size: int = 0,
) -> Iterator[None]:
    """`claim` for a command's files in `folder`. The last, which every such run writes, is held for all."""
    check_distinct([folder / name for name in files], inputs)
    for name, kind in files.items():
        check_replaceable(folder / name, kind, force=force)
    with holding(folder / list(files)[-1], size), together(folder / name for name in files):
        yield
