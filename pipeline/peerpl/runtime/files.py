"""Checking inputs, and writing outputs so that a half-written file never has an output's name."""

import errno
import hashlib
import json
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from peerpl.errors import PeerPLError

StrPath = str | os.PathLike[str]

_HEADROOM = 2**16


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


def _same_file(a: Path, b: Path) -> bool:
    with suppress(OSError):
        return a.samefile(b)
    return os.path.realpath(a) == os.path.realpath(b)


def check_distinct(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuse an output that is an input, or another output, under any name."""
    targets = [Path(path) for path in outputs if path is not None]
    sources = [Path(path) for path in inputs if path is not None]
    for index, target in enumerate(targets):
        if any(_same_file(target, source) for source in sources):
            raise PeerPLError(f"the output {target} is also an input; choose another name")
        if any(_same_file(target, other) for other in targets[:index]):
            raise PeerPLError(f"{target} is given for two outputs; choose another name for one")


def prepare_outputs(outputs: Sequence[StrPath | None], inputs: Iterable[StrPath] = (), size: int = 0) -> None:
    """Make the outputs' folders, and fail now if writing about `size` bytes there would fail later."""
    check_distinct(outputs, inputs)
    for path in (Path(output) for output in outputs if output is not None):
        with writing(path):
            if path.exists() and not path.is_file():
                kind = "a folder" if path.is_dir() else "not a regular file"
                raise PeerPLError(f"the output {path} is {kind}; give a file name")
            if blocker := next((parent for parent in path.parents if parent.is_file()), None):
                raise PeerPLError(f"cannot write {path}: {blocker} is a file, not a folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            require_space(path, size)
            tempfile.TemporaryFile(dir=path.parent).close()


def require_space(path: Path, size: int) -> None:
    """Fail unless the disk that holds `path` has room for `size` bytes."""
    free = shutil.disk_usage(path.parent).free
    if free < size + _HEADROOM:
        needed = (size + _HEADROOM) / 2**20
        raise PeerPLError(
            f"cannot write {path}: the disk is full ({needed:,.1f} MiB needed, {free / 2**20:,.1f} MiB free)"
        )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report the system's errors as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        cause = "the disk is full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else error.strerror or error
        raise PeerPLError(f"cannot write {path}: {cause}") from None


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """A temporary path, in `scratch` or beside `path`, that becomes `path` if the block succeeds."""
    temporary = (scratch or path.parent) / f".peerpl-{uuid.uuid4().hex[:12]}.tmp"
    with writing(path):
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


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


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
