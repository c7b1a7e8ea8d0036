"""The files that the user's paths, folders and patterns stand for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from peerpl.demos.layout import MAX_EPISODES
from peerpl.errors import PeerPLError, printable
from peerpl.importers.datasets.folders import is_dataset
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import in_order, listing
from peerpl.runtime.inputs import check_input

_LOGS = {
    ".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson", ".parquet", ".arrow", ".arrows", ".feather", ".npz", ".npy",
    ".h5", ".hdf5",
}  # fmt: skip
_MAYBE_LOGS = {".json", ".txt", ".dat", ".log"}  # more often notes and settings, beside any of those
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")
_POINTER = b"version https://git-lfs"


def expanded(sources: Sequence[Path]) -> list[Path]:
    """With each pattern replaced by its matches, and no path twice."""
    paths: dict[str, Path] = {}
    for source in sources:
        is_pattern = not os.path.lexists(source) and any(sign in str(source) for sign in "*?[")
        matches = in_order(glob.glob(str(source), recursive=True)) if is_pattern else [str(source)]  # noqa: PTH207
        if not matches:
            raise PeerPLError(f"{source} does not exist, and no file matches it as a pattern")
        for path in map(Path, matches):
            if not path.is_dir():
                check_input(path)
            paths.setdefault(os.path.realpath(path), path)
    return list(paths.values())


def refuse_pointer(file: Path, folder: Path) -> None:
    """A clone without Git LFS has these few lines in place of each large file."""
    if file.is_file() and file.stat().st_size < 1024 and file.read_bytes().startswith(_POINTER):
        raise PeerPLError(
            f"{file.relative_to(folder).as_posix()} is a Git LFS pointer; fetch the files with 'git lfs pull'"
        )


def _below(folder: Path) -> Iterator[Path]:
    """Its files and datasets, in order. Hidden ones and links to folders are passed over."""
    entries = {
        entry.name: entry
        for entry in os.scandir(folder)
        if not entry.name.startswith((".", "__MACOSX", "~$"))
    }
    for name in in_order(entries):
        if entries[name].is_file():
            yield folder / name
        elif entries[name].is_dir(follow_symlinks=False):
            yield from [folder / name] if is_dataset(folder / name) else _below(folder / name)


def _suffix(path: Path) -> str:
    """That of its content, if it is compressed."""
    return Path(re.sub(r"\.(gz|zstd?)$", "", path.name.lower())).suffix


def logs_in(paths: Sequence[Path], draft: Draft) -> list[Path]:
    """The files and datasets to read. In a folder, the extension tells them from other files."""
    logs: dict[Path, None] = {}
    for path in paths:
        if not path.is_dir() or is_dataset(path):
            logs[path] = None
            continue
        found = list(_below(path))
        if not found and logs:  # such as one that waits for later rounds
            draft.decide(f"empty: {printable(path.name)}")
            continue
        own = [one for one in found if _suffix(one) in _LOGS or one.is_dir()]
        own = own or [one for one in found if _suffix(one) in _MAYBE_LOGS]
        if not own:
            raise PeerPLError(
                f"{path} is a folder, but neither a dataset that PeerPL reads, nor one with logs "
                f"({', '.join(sorted(_LOGS))})"
            )
        logs |= dict.fromkeys(own)
        unread = (one for one in found if one not in logs and one.suffix.lower() not in IMAGE_SUFFIXES)
        if others := [one.relative_to(path).as_posix() for one in unread]:
            draft.decide(f"files not read: {listing(others)}")
    if len(logs) > MAX_EPISODES:
        raise PeerPLError(f"it has {len(logs):,} files; the limit is {MAX_EPISODES:,}")
    return list(logs)


def _files_in(dataset: Path) -> list[Path]:
    """Without those of a clone's .git and a download's .cache."""
    found = (
        own
        for top in dataset.iterdir()
        if top.name not in (".git", ".cache")
        for own in (top, *top.rglob("*"))
    )
    return sorted(filter(Path.is_file, found))


def files_of(logs: Sequence[Path]) -> list[Path]:
    """With each dataset replaced by the files in it."""
    return [file for log in logs for file in (_files_in(log) if log.is_dir() else [log])]


def short_names(logs: Sequence[Path]) -> list[str]:
    """Their paths from the folder that holds them all, so that no name says where that is."""
    if len(logs) < 2:
        return [""] * len(logs)
    whole = [os.path.abspath(log) for log in logs]  # noqa: PTH100
    root = os.path.commonpath([os.path.dirname(path) for path in whole])  # noqa: PTH120
    return [printable(path[len(root) :].lstrip(os.sep)) for path in whole]
