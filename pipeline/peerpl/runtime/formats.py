"""Telling PeerPL's two kinds of file from each other, and from other files, by their content."""

import zipfile
from pathlib import Path
from typing import Literal

from peerpl.errors import PeerPLError
from peerpl.runtime.inputs import check_input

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


def zip_members(path: Path) -> list[str]:
    """The names in a zip archive; none for any other file."""
    if not _head(path).startswith(b"PK"):
        return []
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return []


def is_sb3_model(path: Path) -> bool:
    return {"data", "policy.pth"} <= set(zip_members(path))


def foreign_kind(path: Path) -> str:
    """What a file that is not ours looks like, or nothing."""
    if is_sb3_model(path):
        return "a stable-baselines3 model, which 'peerpl record' and 'peerpl evaluate' take"
    head = _head(path)
    return next((name for magic, name in _FOREIGN.items() if head.startswith(magic)), "")


def require_kind(path: Path, *wanted: Kind) -> Kind:
    """The file's kind, or an error that says what the file is instead."""
    kind = kind_of(path)
    if kind is not None and kind in wanted:
        return kind
    found = _NAMES[kind] if kind else foreign_kind(path)
    expected = " or ".join(_NAMES[name] for name in wanted)
    cause = f": it looks like {found}" if found else " of PeerPL's"
    importable = "demonstrations" in wanted and found in ("", "a zip archive")
    raise PeerPLError(f"{path} is not {expected}{cause}" + ("; try 'peerpl import'" if importable else ""))


def check_version(path: Path, found: object, newest: int) -> None:
    if type(found) is not int or found < 1:
        raise PeerPLError(f"{path} has no valid format version (got {found!r:.40})")
    if found > newest:
        raise PeerPLError(
            f"{path} has format version {found}, newer than this PeerPL reads ({newest}); upgrade PeerPL"
        )
