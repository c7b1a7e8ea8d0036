"""The Parquet files of a LeRobot dataset, as columns on disk and the rows of each episode."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from peerpl.demos.layout import MAX_EPISODES, MAX_STEPS
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.cameras.images import is_encoded, picture
from peerpl.importers.columns.arrays import Spool, cells_of
from peerpl.importers.columns.labels import Labels
from peerpl.importers.datasets.lerobot.metadata import DamagedError, Metadata, files_below, naming, not_whole
from peerpl.importers.draft import Draft
from peerpl.importers.readers.arrow import open_parquet, to_array

_BATCH_ROWS, _IMAGE_BATCH_ROWS = 4096, 16


def data_files(meta: Metadata) -> list[Path]:
    """Found by looking, as path templates are often wrong. A converted dataset may keep its old files too."""
    found = files_below(meta.folder / "data", "*.parquet")
    own = [path for path in found if path.name.startswith("file" if meta.is_shared else "episode")]
    return own or found


def schema_of(meta: Metadata) -> Any:
    """That of the first file that can be read."""
    faults = ["it has no Parquet files in data/"]
    for path in data_files(meta):
        try:
            with naming(path, meta.folder), open_parquet(path) as file:
                return file.schema_arrow
        except DamagedError as error:
            faults.append(str(error))
    raise PeerPLError(faults[:2][-1])


def holds_images(kind: Any) -> bool:
    return bool(pyarrow.types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def holds_numbers(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    if hasattr(kind, "value_type"):
        return holds_numbers(kind.value_type)
    return any(
        test(kind) for test in (pyarrow.types.is_floating, pyarrow.types.is_integer, pyarrow.types.is_boolean)
    )


class Rows:
    """The files are read once. An image stays compressed, and its column says where it lies.

    Attributes:
        episodes: for each `episode_index`, its rows in the order of the files.
    """

    def __init__(
        self,
        meta: Metadata,
        numbers: Sequence[str],
        images: Sequence[str],
        words: Sequence[str],
        draft: Draft,
    ) -> None:
        self._meta, self._draft, self._images, self._words = meta, draft, images, words
        self._keys = list(dict.fromkeys(["episode_index", *numbers, *images, *words]))
        self.columns: dict[str, Spool] = {}
        self._labels, self._encoded = Labels(), draft.spool()
        runs = defaultdict(list)
        for path in data_files(meta):
            try:
                with naming(path, meta.folder):
                    found = list(self._read(path))
            except DamagedError as error:
                not_whole(str(error), draft, "files")
                continue
            for index, rows in found:
                runs[index].append(rows)
            if len(runs) > MAX_EPISODES or (found and found[-1][1].stop > MAX_STEPS):
                raise PeerPLError(f"it is past the limit of {MAX_EPISODES:,} episodes or {MAX_STEPS:,} steps")
        self.episodes: dict[int, list[range]] = dict(sorted(runs.items()))

    def _converted(self, key: str, values: Any) -> Array:
        if key in self._words:
            return self._labels.codes(cells_of(values.to_pylist()))
        if key not in self._images:
            return to_array(values, key)
        spans = []
        for cell in values.to_pylist():
            if not cell or not (stored := cell.get("bytes") or (cell.get("path") or "").encode()):
                raise PeerPLError(f"'{key}' has missing images")
            spans.append((start := self._encoded.shape[0], start + len(stored)))
            self._encoded.append(np.frombuffer(stored, np.uint8))
        return np.array(spans)

    def _append(self, batch: Any) -> Array:
        """All of its columns or none. Returns its `episode_index`."""
        arrays = {key: self._converted(key, batch[key]) for key in self._keys}
        for key, values in arrays.items():
            if key in self.columns and values[0].size != np.prod(before := self.columns[key].shape[1:]):
                raise PeerPLError(f"'{key}' has the shape {values.shape[1:]} there, and {before} before")
        for key, values in arrays.items():
            column = self.columns.setdefault(key, self._draft.spool())
            column.append(values.reshape(-1, *column.shape[1:]) if column.shape[0] else values)
        return arrays["episode_index"].ravel()

    def _read(self, path: Path) -> Iterator[tuple[int, range]]:
        named = re.fullmatch(r"episode_(\d+)", path.stem)
        with open_parquet(path) as file:
            if missing := [key for key in self._keys if key not in file.schema_arrow.names]:
                raise PeerPLError(f"it has no column '{missing[0]}'")
            size = _IMAGE_BATCH_ROWS if self._images else _BATCH_ROWS
            for batch in filter(len, file.iter_batches(size, columns=self._keys, use_threads=False)):
                indices = self._append(batch)
                first = self.columns["episode_index"].shape[0] - len(indices)
                if named and (odd := indices[indices != int(named[1])]).size:
                    raise PeerPLError(
                        f"its rows have the episode_index {odd[0]}, which is not that of its name"
                    )
                edges = [0, *(np.flatnonzero(np.diff(indices)) + 1).tolist(), len(indices)]
                for start, stop in itertools.pairwise(edges):
                    yield int(indices[start]), range(first + start, first + stop)

    @property
    def _counter(self) -> str | None:
        return next((key for key in ("frame_index", "index") if key in self.columns), None)

    def rows_of(self, index: int) -> Array:
        """An episode's rows, in the order of its frames."""
        rows = np.concatenate([np.arange(run.start, run.stop) for run in self.episodes[index]])
        if (counter := self._counter) is None:
            return rows
        counts = self.read(counter, rows).ravel()
        if not (steps := np.diff(np.sort(counts))).all():
            raise PeerPLError(
                f"episode {index} has two rows with the {counter} {np.sort(counts)[steps.argmin()]}"
            )
        return np.asarray(rows[np.argsort(counts)])

    def stretches(self, rows: Array) -> list[slice]:
        """The parts of an episode in which no row is skipped. It may hold every nth frame throughout."""
        steps = np.diff(self.read(self._counter, rows).ravel() if self._counter else rows[:1])
        gaps = (np.flatnonzero(steps > steps.min()) + 1).tolist() if steps.size else []
        return [slice(*pair) for pair in itertools.pairwise([0, *gaps, len(rows)])]

    def read(self, key: str, rows: Array) -> Array:
        values = self.columns[key][rows]
        return cells_of(self._labels.named(values)) if key in self._words else values

    def frames(self, key: str, rows: Array) -> Iterator[Array]:
        for start, stop in self.read(key, rows).tolist():
            stored = self._encoded[start:stop].tobytes()
            if not is_encoded(stored) and (b"\0" in stored or stored.lower().endswith((b".tif", b".tiff"))):
                raise PeerPLError(
                    f"'{key}' is stored as neither JPEG nor PNG, as depth is in TIFF, and PeerPL reads only "
                    "images of 8 bits; leave it out with --cameras"
                )
            yield picture(
                stored if is_encoded(stored) else stored.decode(errors="replace")[:500], self._meta.folder
            )
