"""Writing files so that a half-written one never has an output's name."""

import errno
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from peerpl.errors import WriteError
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


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` if the block succeeds."""
    with writing(path), scratch_in(path.parent) as scratch:
        yield (temporary := scratch / "unfinished")
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)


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
