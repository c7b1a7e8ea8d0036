"""Telling PeerPL's two kinds of file from each other, and from other files, by their content."""

from pathlib import Path
from typing import Literal

from peerpl.errors import PeerPLError
from peerpl.runtime.files import check_input

Kind = Literal["demonstrations", "checkpoint"]

_NAMES = {"demonstrations": "a demonstration file", "checkpoint": "a policy checkpoint"}
_FOREIGN = {
    b"PK\x03\x04": "a zip archive",
    b"\x93NUMPY": "a NumPy array",
    b"\x80": "a pickle, which PeerPL never loads",
    b"version https://git-lfs": "a Git LFS pointer (fetch the file with 'git lfs pull')",
}


def _head(path: Path) -> bytes:
    check_input(path)
    with path.open("rb") as file:
        return file.read(32)


def kind_of(path: Path) -> Kind | None:
    """The kind that the first bytes suggest. The file's reader has the last word."""
    head = _head(path)
    if head.startswith(b"\x89HDF\r\n\x1a\n"):
        return "demonstrations"
    return "checkpoint" if head[8:10] == b'{"' else None


def require_kind(path: Path, *wanted: Kind) -> Kind:
    """The file's kind, or an error that says what the file is instead."""
    kind = kind_of(path)
    if kind is not None and kind in wanted:
        return kind
    head = _head(path)
    found = _NAMES[kind] if kind else next((n for magic, n in _FOREIGN.items() if head.startswith(magic)), "")
    expected = " or ".join(_NAMES[name] for name in wanted)
    raise PeerPLError(f"{path} is not {expected}" + (f": it looks like {found}" if found else " of PeerPL's"))


def check_version(path: Path, found: object, newest: int) -> None:
    if type(found) is not int or found < 1:
        raise PeerPLError(f"{path} has no valid format version (got {found!r:.40})")
    if found > newest:
        raise PeerPLError(
            f"{path} has format version {found}, newer than this PeerPL reads ({newest}); upgrade PeerPL"
        )
