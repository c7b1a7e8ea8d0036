"""Writing files so that a half-written one never has an output's name."""

import errno
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from peerpl.errors import WriteError
from peerpl.runtime.interrupts import uninterrupted
from peerpl.runtime.scratch import scratch_in

StrPath = str | os.PathLike[str]


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the system's errors as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        cause = "the disk is full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else error.strerror or error
        raise WriteError(f"cannot write {path}: {cause}") from None


class _Group:
    """Outputs that wait for each other. `finished` has the temporary file of each that is written."""

    def __init__(self, paths: set[Path], scratches: ExitStack) -> None:
        self.paths, self.scratches = paths, scratches
        self.finished: dict[Path, Path] = {}

    def publish(self) -> None:
        """A rename needs no room for data, and should one fail all the same, the others are undone."""
        finished, self.finished = self.finished, {}
        with uninterrupted(), ExitStack() as undo:
            for path, temporary in finished.items():
                existed, earlier = os.path.lexists(path), temporary.with_name("earlier")
                with suppress(OSError):  # there is none, or the file system has no links
                    os.link(path, earlier, follow_symlinks=False)
                with writing(path):
                    temporary.replace(path)
                undo.callback(_put_back, earlier if existed else None, path)
            undo.pop_all()


def _put_back(earlier: Path | None, path: Path) -> None:
    with suppress(OSError):
        earlier.replace(path) if earlier else path.unlink()


_groups: ContextVar[tuple[_Group, ...]] = ContextVar("groups", default=())


@contextmanager
def together(paths: Iterable[StrPath | None]) -> Iterator[None]:
    """These files change all at once, when the last of them is written or the block succeeds, or not at all.

    Until then each keeps its earlier content. A file that several blocks name belongs to the outermost.
    """
    taken = {path for group in _groups.get() for path in group.paths}
    with ExitStack() as stack:
        group = _Group({Path(path).absolute() for path in paths if path is not None} - taken, stack)
        stack.callback(_groups.reset, _groups.set((*_groups.get(), group)))
        yield
        group.publish()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block succeeds, along with any that change `together`."""
    with writing(path), ExitStack() as stack:
        yield (temporary := stack.enter_context(scratch_in(path.parent)) / "unfinished")
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        group = next(
            (one for one in _groups.get() if path.absolute() in one.paths and len(one.paths) > 1), None
        )
        if group is None:
            temporary.replace(path)
            return
        group.scratches.enter_context(stack.pop_all())
        group.finished[path] = temporary
        if {one.absolute() for one in group.finished} == group.paths:
            group.publish()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def to_json(document: object) -> str:
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def write_json(path: Path, document: object) -> None:
    write_bytes(path, to_json(document).encode())


def write_curve(path: Path, rows: Sequence[Mapping[str, float | None]]) -> None:
    """A CSV of numbers, with an empty cell where a value is missing."""
    lines = [",".join(rows[0])]
    lines += [",".join("" if value is None else str(value) for value in row.values()) for row in rows]
    write_bytes(path, "\n".join([*lines, ""]).encode())
