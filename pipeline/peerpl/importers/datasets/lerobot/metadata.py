"""What a LeRobot dataset says of itself. The files have the last word, as this is often wrong."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow

from peerpl.errors import PeerPLError, WriteError
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import in_order
from peerpl.importers.readers.arrow import open_parquet
from peerpl.importers.readers.files import refuse_pointer

_VERSIONS = ("2.0", "2.1", "3.0")
_MOST_BYTES = 64 * 2**20

Entry = dict[str, Any]


class DamagedError(PeerPLError):
    """A fault in one of the dataset's files, which `--partial` may pass over."""


@contextmanager
def naming(file: Path, folder: Path) -> Iterator[None]:
    """Say which of the dataset's files a fault is in."""
    try:
        refuse_pointer(file, folder)
    except PeerPLError as error:
        raise DamagedError(str(error)) from None
    try:
        yield
    except (WriteError, MemoryError):  # faults of this machine, whatever the file holds
        raise
    except (PeerPLError, pyarrow.ArrowException, OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise DamagedError(f"{file.relative_to(folder).as_posix()} cannot be read: {cause}") from None


def not_whole(fault: str, draft: Draft, what: str = "episodes") -> None:
    """Refuse the dataset, unless the user asked for the rest of it."""
    if not draft.config.partial:
        raise PeerPLError(f"{fault}. Get the whole dataset, or add --partial to take its whole episodes")
    draft.left_out[f"{what} that are missing or damaged"] += 1
    draft.warn_once("left out", f"left out, perhaps with others: {fault}")


def files_below(folder: Path, pattern: str) -> list[Path]:
    found = (str(path) for path in folder.rglob(pattern) if not path.name.startswith("."))
    return list(map(Path, in_order(found)))


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**20)


class Metadata:
    """The folder `meta`.

    Attributes:
        is_shared: whether episodes share files, as from version 3.
        episodes: the entry for each `episode_index` that it lists.
    """

    def __init__(self, folder: Path, draft: Draft) -> None:
        self.folder, self._draft = folder, draft
        if not (path := folder / "meta" / "info.json").is_file():
            raise PeerPLError("it is a LeRobot dataset of version 1; convert it with LeRobot's own script")
        with naming(path, folder):
            self.info: Entry = dict(json.loads(self._bytes(path)))
        self.version = str(self.info.get("codebase_version")).removeprefix("v")
        if self.version not in _VERSIONS:
            raise PeerPLError(
                f"meta/info.json has the codebase_version {self.version:.20}, "
                f"and PeerPL reads {', '.join(_VERSIONS)}"
            )
        self.features: dict[str, Entry] = self.info.get("features") or {}
        if not isinstance(fps := self.info.get("fps"), int | float) or not 0 < fps < math.inf:
            raise PeerPLError(f"meta/info.json has the fps {fps!r:.20}, which should be a number above 0")
        self.fps = float(fps)
        self.is_shared = self.version == "3.0"
        self.episodes = {int(entry["episode_index"]): entry for entry in self._records("episodes")}

    def _bytes(self, path: Path) -> bytes:
        if path.stat().st_size > _MOST_BYTES:
            raise PeerPLError(f"it is past the limit of {_MOST_BYTES // 2**20} MiB")
        return path.read_bytes()

    def _records(self, name: str) -> Iterator[Entry]:
        meta = self.folder / "meta"
        tables = [*files_below(meta / name, "*.parquet"), *meta.glob(f"{name}.parquet")]
        for path in tables if self.is_shared else meta.glob(f"{name}.jsonl"):
            try:
                with naming(path, self.folder):
                    yield from self._records_in(path)
            except DamagedError as error:
                not_whole(str(error), self._draft, "files")

    def _records_in(self, path: Path) -> list[Entry]:
        if path.suffix == ".jsonl":
            return [json.loads(line) for line in self._bytes(path).splitlines() if line.strip()]
        with open_parquet(path) as file:
            names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            return list(file.read(names, use_threads=False).to_pylist())

    def tasks(self) -> dict[int, str]:
        """pandas stores the text as the table's index."""
        records = self._records("tasks")
        return {one["task_index"]: str(one.get("task", one.get("__index_level_0__"))) for one in records}

    def shape(self, key: str) -> tuple[int, ...]:
        return tuple(self.features.get(key, {}).get("shape") or ())

    def is_depth(self, key: str) -> bool:
        feature = self.features.get(key, {})
        flags = (feature.get("video_info") or {}) | (feature.get("info") or {})
        return bool(flags.get("is_depth_map") or flags.get("video.is_depth_map"))

    def was_recorded(self, key: str) -> bool:
        """Whether the episodes or their statistics speak of a feature. info.json also has mistyped ones."""
        statistics = (self.folder / "meta").glob("*stats.json*")
        return f"videos/{key}/file_index" in next(iter(self.episodes.values()), ()) or any(
            json.dumps(key).encode() in _start_of(path) for path in statistics
        )

    def names(self, key: str, size: int) -> list[str]:
        """Of a feature's entries, or nothing if they do not fit. Older datasets have {"motors": [...]}."""
        names = self.features.get(key, {}).get("names") or []
        if isinstance(names, dict):
            names = [name for own in names.values() if isinstance(own, list) for name in own]
        return list(map(str, names)) if len(names) == size else [key] * (size == 1)

    def check_shape(self, key: str, found: tuple[int, ...]) -> None:
        declared = self.shape(key)
        if declared and math.prod(declared) != math.prod(found):
            self._draft.warn(
                f"meta/info.json gives '{key}' the shape {declared}, and the files {found}, which is taken"
            )

    def check_totals(self, episodes: int, frames: int) -> None:
        total = self.info.get("total_episodes")
        if isinstance(total, int) and total > episodes and not self._draft.left_out:
            fault = f"meta/info.json has total_episodes {total:,}, and the files hold {episodes:,}"
            not_whole(fault, self._draft, "files")
        for key, found in (("total_episodes", episodes), ("total_frames", frames)):
            if self.info.get(key, found) != found:
                self._draft.warn(
                    f"meta/info.json has {key} {self.info[key]!s:.20}, and the files hold {found:,}"
                )
