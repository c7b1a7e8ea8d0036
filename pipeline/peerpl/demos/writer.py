"""Writing demonstration files."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from peerpl.demos.chunks import ColumnWriter, write_column
from peerpl.demos.columns import ENDING, LABELS, MAX_LABEL_BYTES, ROW_ENDS, STEP_ENDS, presence, step_columns
from peerpl.demos.episode import ENDINGS, Episode, Episodes, StreamedEpisode
from peerpl.demos.layout import FORMAT_VERSION, MAX_EPISODES, MAX_STEPS, MAX_TEXT_BYTES, Executed
from peerpl.envs.field_types import Field
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.deferred_errors import DeferredErrors
from peerpl.runtime.files import replacing
from peerpl.runtime.interrupts import uninterrupted
from peerpl.runtime.own_files import DEMOS_FORMAT

# From 1.10 on, HDF5 checksums its own metadata.
_HDF5_VERSIONS = ("v110", "v110")
_MOST_ATTRIBUTE_BYTES = 60_000  # from 64 KiB on, HDF5 keeps one where no checksum covers it


class _Columns:
    """Steps go to the file as they come, and what is said of whole episodes at the end."""

    def __init__(self, file: h5py.File, env: EnvSpec, kept: int, between: Callable[[], None]) -> None:
        self._file, self._env, self._between, self._forms = file, env, between, step_columns(env, kept)
        self._writers: dict[str, ColumnWriter] = {}
        self._by_episode: dict[str, list[Any]] = defaultdict(list)
        self.episodes = self.steps = 0
        file.create_group("episodes", track_times=False)
        for camera in env.cameras:
            name = f"cameras/{camera.dataset}"
            self._writers[name] = ColumnWriter(file, name, np.uint8, camera.shape, is_camera=True)
        if env.cameras and env.state_size:
            self._writers["observations"] = ColumnWriter(file, "observations", np.float32, (env.state_size,))
        elif not env.cameras:
            dtype = env.observation_space.dtype
            self._writers["observations"] = ColumnWriter(file, "observations", dtype, env.stored_shape)

    def __contains__(self, name: str) -> bool:
        return name in self._writers

    def add(self, given: Episode | Episodes) -> None:
        said: dict[str, Any]
        if isinstance(given, Episodes):
            lengths, rows = given.lengths.tolist(), (given.lengths + given.has_final).tolist()
            said = {name: getattr(given, label.plural) for name, label in LABELS.items()}
            said[ENDING] = given.endings
        else:
            lengths, rows = [len(given)], [len(given.stored)]
            said = {name: [value] for name in LABELS if (value := getattr(given, name)) is not None}
            said[ENDING] = [ENDINGS.index(given.ending)]
        if not lengths:
            return
        count, steps = len(lengths), sum(lengths)
        if min(lengths) < 1 or not 0 <= sum(rows) - steps <= count:
            raise ValueError("an episode has a step or more, and as many observations or one more")
        for what, total, limit in (
            ("episodes", self.episodes + count, MAX_EPISODES),
            ("steps", self.steps + steps, MAX_STEPS),
        ):
            if total > limit:
                raise PeerPLError(f"the file would hold more {what} than the limit of {limit:,}")
        self._add_observations(given, sum(rows))
        for name in self._forms:
            if (values := getattr(given, name, None)) is not None:
                self._filled(name).add(_counted(name, np.asarray(values), steps))
                said[presence(name)] = [True] * count
        for name, values in (said | {STEP_ENDS: lengths, ROW_ENDS: rows}).items():
            if values is not None:
                listed = values.tolist() if isinstance(values, np.ndarray) else values
                self._padded(name).extend(_counted(name, listed, count))
        self.episodes, self.steps = self.episodes + count, self.steps + steps

    def _add_observations(self, given: Episode | Episodes, rows: int) -> None:
        env, state = self._env, _counted("observations", given.stored, rows)
        streamed = given.frames if isinstance(given, StreamedEpisode) else None
        for camera in env.cameras:
            frames = streamed[camera.key] if streamed else camera.frames(state)
            for _, frame in zip(range(rows), frames, strict=True):
                self._writers[f"cameras/{camera.dataset}"].add(frame.reshape(1, *camera.shape))
                self._between()
        if "observations" in self:
            self._writers["observations"].add(env.state(state) if env.cameras and not streamed else state)

    def _filled(self, name: str) -> ColumnWriter:
        """A column of steps, with blanks for the episodes that did not have it."""
        dtype, shape, blank = self._forms[name]
        if name not in self:
            self._writers[name] = ColumnWriter(self._file, name, dtype, shape)
        if behind := self.steps - self._writers[name].rows:
            self._writers[name].add(np.broadcast_to(np.array(blank, dtype), (behind, *shape)))
        return self._writers[name]

    def _padded(self, name: str) -> list[Any]:
        """A column of episodes, with None for those that did not have it."""
        values = self._by_episode[name]
        values += [None] * (self.episodes - len(values))
        return values

    def close(self) -> None:
        for name in self._forms:
            if name in self:
                self._filled(name)
                self._write_presence(name, np.array(self._padded(presence(name)), bool))
        for writer in self._writers.values():
            writer.close()
        for name in (STEP_ENDS, ROW_ENDS):
            write_column(self._file, name, np.cumsum(self._by_episode[name], dtype=np.int64))
        write_column(self._file, ENDING, np.array(self._by_episode[ENDING], np.uint8))
        for name in LABELS:
            if name in self._by_episode:
                self._write_label(name, np.array(self._padded(name), object))

    def _write_presence(self, name: str, has: Array) -> None:
        if not has.all():
            write_column(self._file, presence(name), has)

    def _write_label(self, name: str, values: Array) -> None:
        blank, has = LABELS[name].blank, values != None  # noqa: E711
        if not has.any():
            return
        values[~has] = blank
        if isinstance(blank, str):
            encoded = list(map(str.encode, values))
            if (width := max(map(len, encoded))) > MAX_LABEL_BYTES:
                raise PeerPLError(
                    f"an episode's {name} has {width:,} bytes; the limit is {MAX_LABEL_BYTES:,}"
                )
            values = np.array(encoded, h5py.string_dtype("utf-8", max(1, width)))
        else:
            values = values.astype(type(blank))
        write_column(self._file, f"episodes/{name}", values)
        self._write_presence(name, has)


_Rows = TypeVar("_Rows", Array, Sequence[Any])


def _counted(name: str, values: _Rows, count: int) -> _Rows:
    """A row too many or too few would shift all later episodes against the other columns."""
    if len(values) != count:
        raise ValueError(f"there are {len(values):,} rows of {name}, not {count:,}")
    return values


def _write_text(file: h5py.File, name: str, text: str) -> None:
    """Of a fixed length, because HDF5 keeps other strings where no checksum covers them."""
    if len(data := text.encode()) > MAX_TEXT_BYTES:
        raise PeerPLError(f"the file's {name} has {len(data):,} bytes; the limit is {MAX_TEXT_BYTES:,}")
    if len(data) > _MOST_ATTRIBUTE_BYTES:
        write_column(file, name, np.frombuffer(data, np.uint8))
    else:
        file.attrs[name] = np.bytes_(data)


def write_demos(
    out: Path,
    episodes: Iterable[Episode | Episodes],
    env: EnvSpec,
    provenance: Mapping[str, object],
    executed: Executed = "actions",
    *,
    schema: str | None = None,
    kept: Sequence[Field] = (),
) -> None:
    """Write a demonstration file. `provenance` is read after the last episode, and `schema` is JSON.

    The episodes' `kept` columns are written only if `kept` says what they are.
    """
    with (
        replacing(out) as temporary,
        uninterrupted() as allow_interrupt,
        DeferredErrors(temporary, "w+") as raw,
    ):

        def between() -> None:
            """HDF5 calls back into Python to write, so Ctrl-C has to wait for a gap between its calls."""
            raw.raise_error()
            allow_interrupt()

        with h5py.File(raw, "w", libver=_HDF5_VERSIONS) as file:
            columns = _Columns(file, env, len(kept), between)
            for given in episodes:
                between()
                columns.add(given)
            columns.close()
            env = env.model_copy(update={"masked": env.masked or "action_masks" in columns})
            described = [one.model_dump(include={"name", "type", "values"}) for one in kept]
            texts = {
                "format": DEMOS_FORMAT,
                "env": env.model_dump_json(),
                "provenance": json.dumps(provenance),
                "executed": executed,
                "schema": schema,
                "kept_fields": json.dumps(described) if "kept" in columns else None,
            }
            for name, text in texts.items():
                if text is not None:
                    _write_text(file, name, text)
            file.attrs.update(
                format_version=FORMAT_VERSION, total_episodes=columns.episodes, total_steps=columns.steps
            )
