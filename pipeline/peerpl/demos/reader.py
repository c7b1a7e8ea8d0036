"""Reading demonstration files. Every value is checked on its way in."""

import bisect
import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

import h5py
import numpy as np
from numpy.typing import DTypeLike
from pydantic import JsonValue, TypeAdapter

from peerpl.demos.columns import (
    ENDING,
    LABELS,
    MAX_LABEL_BYTES,
    ROW_ENDS,
    STEP_ENDS,
    fault_in_steps,
    presence,
    step_columns,
)
from peerpl.demos.datasets import Datasets, text_of
from peerpl.demos.endings import are_terminal, propose_endings
from peerpl.demos.episode import ENDINGS, Episode
from peerpl.demos.layout import FORMAT_VERSION, MAX_EPISODES, MAX_STEPS, LayoutError, check_form
from peerpl.demos.old_layout import Groups
from peerpl.demos.rows import stored_parts
from peerpl.demos.summary import DemosSummary
from peerpl.envs.field_types import Field
from peerpl.envs.spaces import Array, DictSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.env_kwargs import discreet
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import check_version, require_kind
from peerpl.runtime.inputs import changed, sha256, stamp
from peerpl.runtime.own_files import DEMOS_FORMAT
from peerpl.runtime.records import given, parse
from peerpl_serve.fields import StoredRows

_BLOCK_BYTES = 2**18
_FIELDS = TypeAdapter(tuple[Field, ...])


class DemosReader:
    """An open demonstration file of any version. Steps and rows of observations count across its episodes.

    Attributes:
        env: the environment that they were recorded in.
        provenance: how they were made.
        schema: the JSON of the schema that they were imported by, if there was one.
        kept: the log's further columns that the file keeps for measures.
        executed: the name of the actions that the environment received.
        steps: in all the episodes.
        edges, row_edges: the first step and the first row of each episode, and then the totals.
        lengths, has_final, endings: as in `Episodes`.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        require_kind(self.path, "demonstrations")
        self._watched: Path | int = self.path
        self._stamp = stamp(self.path)
        self._labels: dict[str, list[Any]] = {}
        self._presence: dict[str, Array] = {}
        self._block: tuple[range, dict[str, Array]] = range(0), {}
        with self.reading():
            # Each chunk is read at most once in a pass, so a chunk cache would only hold memory.
            self._file = h5py.File(self.path, "r", rdcc_nbytes=0)
            try:
                self._watched = self._file.id.get_vfd_handle()
                self._read_header()
                self._read_episodes()
                if self.format_version < 4:
                    self._propose_endings()
            except BaseException:
                self.close()
                raise

    def _read_header(self) -> None:
        attributes = self._file.attrs
        if "format" not in attributes or self._text("format") != DEMOS_FORMAT:
            raise PeerPLError(
                f"{self.path} is an HDF5 file, but not a demonstration file of PeerPL's; try 'peerpl import'"
            )
        version = attributes.get("format_version")
        check_version(self.path, int(version) if isinstance(version, np.integer) else version, FORMAT_VERSION)
        self.format_version = int(version)
        self.env = parse(EnvSpec, self._text("env"), f"the environment in {self.path}")
        self.provenance = discreet(TypeAdapter(dict[str, JsonValue]).validate_json(self._text("provenance")))
        self.executed, self.schema = self._text("executed"), text_of(self._file, "schema")
        self._episodes, self.steps = self._total("episodes", MAX_EPISODES), self._total("steps", MAX_STEPS)
        self.kept = _FIELDS.validate_json(text_of(self._file, "kept_fields") or "[]")
        self._forms = step_columns(self.env, len(self.kept))

    def _text(self, name: str) -> str:
        if (text := text_of(self._file, name)) is None:
            raise LayoutError(f"the attribute '{name}' is missing")
        return text

    def _read_episodes(self) -> None:
        file, env, count = self._file, self.env, len(self)
        self._source = (
            Datasets(file, env) if self.format_version > 3 else Groups(file, env, count, self.steps)
        )
        ends, row_ends, self.endings = (
            self._column(name, np.int64, (count,))[:].astype(np.int64)
            for name in (STEP_ENDS, ROW_ENDS, ENDING)
        )
        self.edges, self.row_edges = np.append(0, ends), np.append(0, row_ends)
        self.lengths = np.diff(self.edges)
        finals = np.diff(self.row_edges) - self.lengths
        self.has_final = finals == 1
        for fault, is_wrong in {
            "no steps": (self.lengths < 1) | (ends < 1),
            "neither as many observations as steps nor one more": (finals < 0) | (finals > 1),
            "an unknown ending": (self.endings < 0) | (self.endings >= len(ENDINGS)),
        }.items():
            if is_wrong.any():
                raise LayoutError(f"episode {is_wrong.argmax()} has {fault}")
        if ends[-1] != self.steps:
            raise LayoutError(f"it declares {self.steps:,} steps but holds {ends[-1]:,}")
        if not self.has("actions").all():
            raise LayoutError("its actions are missing")
        for name, (dtype, shape, _) in self._forms.items():
            if self.has(name).any():
                self._column(name, dtype, (self.steps, *shape))
        if isinstance(self._source, Datasets):
            for name, part in stored_parts(env, self.new_rows(1)).items():
                self._column(name, part.dtype, (int(row_ends[-1]), *part.shape[1:]), exact=True)

    def _propose_endings(self) -> None:
        """Older files had no place to say this."""
        rewards = self.column("rewards")
        is_paid_last = rewards is not None and not np.nan_to_num(np.delete(rewards, self.edges[1:] - 1)).any()
        proposed = propose_endings(self.lengths, self.endings, is_paid_last)
        self.env = self.env.model_copy(update=proposed._asdict())

    def _column(self, name: str, dtype: DTypeLike, shape: tuple[int, ...], *, exact: bool = False) -> Any:
        if (column := self._source.column(name)) is None:
            raise LayoutError(f"{name} is missing")
        check_form(name, column.dtype, column.shape, dtype, shape, exact=exact)
        return column

    def _total(self, what: str, limit: int) -> int:
        total = self._file.attrs.get(f"total_{what}")
        if not isinstance(total, np.integer):
            raise LayoutError(f"the attribute 'total_{what}' is missing")
        if not 1 <= total <= limit:
            raise LayoutError(f"it declares {total:,} {what}, and a file holds 1 to {limit:,}")
        return int(total)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Name the file in errors, and fail unless all reads are of the content that it had at the start."""
        try:
            try:
                yield
            finally:
                if stamp(self._watched) != self._stamp:
                    raise changed(self.path)
        except LayoutError as error:
            raise PeerPLError(f"{self.path} is invalid: {error}") from None
        except (OSError, RuntimeError, KeyError, ValueError, TypeError) as error:
            if getattr(error, "errno", None) == errno.EAGAIN or "already open for write" in str(error):
                raise PeerPLError(f"{self.path} is locked: another program has it open for writing") from None
            state = "truncated" if "truncated" in str(error) else "damaged"
            raise PeerPLError(f"{self.path} is {state}: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()
        self._watched = self.path

    def __len__(self) -> int:
        return self._episodes

    def __iter__(self) -> Iterator[Episode]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Episode:
        index = range(len(self))[index]
        episodes, block = self._block if index in self._block[0] else self._read_block(index)
        is_shared, parts = len(episodes) > 1, dict[str, Any]()
        for name, values in block.items():
            edges = self.row_edges if name == "stored" else self.edges
            if name == "stored" or self.has(name)[index]:
                own = values[edges[index] - edges[episodes.start] : edges[index + 1] - edges[episodes.start]]
                parts[name] = own.copy() if is_shared else own
        space = self.env.observation_space
        if any(field.has_codes for field in self.env.fields):
            parts["stored"] = parts["stored"].view(StoredRows)
        return Episode(
            **parts,
            **{name: self.labels(name)[index] for name in LABELS},
            ending=ENDINGS[self.endings[index]],
            frame_stack=self.env.frame_stack,
            space=space if isinstance(space, DictSpace) and space.cameras else None,
        )

    def _read_block(self, index: int) -> tuple[range, dict[str, Array]]:
        """Short episodes share their chunks, so the neighbours of one are read with it, and kept."""
        most = max(1, _BLOCK_BYTES // max(self.env.stored_bytes, 8))
        start = self.row_edges[index] // most * most
        first = int(self.row_edges.searchsorted(start))
        last = int(self.row_edges.searchsorted(start + 2 * most, side="right")) - 1
        episodes = range(first, last) if index < last else range(index, index + 1)
        block = {name: own for name in self._forms if (own := self.column(name, episodes)) is not None}
        block["stored"] = self.rows(self.row_edges[episodes.start], self.row_edges[episodes.stop])
        if len(episodes) > 1:
            self._block = episodes, block
        return episodes, block

    def has(self, name: str) -> Array:
        """Which episodes have an optional column or label."""
        if name not in self._presence:
            with self.reading():
                if self._source.column(presence(name)) is not None:
                    has = self._column(presence(name), bool, (len(self),))[:] != 0
                else:
                    found = self._source.column(f"episodes/{name}" if name in LABELS else name)
                    has = np.full(len(self), found is not None)
            self._presence[name] = has
        return self._presence[name]

    def column(self, name: str, episodes: range | None = None) -> Array | None:
        """The steps of these episodes or of all: blank where one lacks the column, and None if all do."""
        episodes = episodes or range(len(self))
        span = slice(episodes.start, episodes.stop)
        if name not in self._forms or not (has := self.has(name)[span]).any():
            return None
        dtype, _, blank = self._forms[name]
        with self.reading():
            column, first = self._source.column(name), self.edges[episodes.start]
            found = given(column)[first : self.edges[episodes.stop]]
            values: Array = found.astype(dtype, copy=isinstance(column, np.ndarray))
            known = slice(None) if has.all() else np.repeat(has, self.lengths[span])
            if fault_in_steps(name, values[known], self.env):
                steps = np.arange(first, first + len(values))[known]
                row, fault = _first_fault(values[known], lambda rows: fault_in_steps(name, rows, self.env))
                raise LayoutError(f"the {name} of episode {_owner(self.edges, steps[row])} hold {fault}")
        if not isinstance(known, slice):
            values[~known] = blank
        return values

    def labels(self, name: str) -> list[Any]:
        """Each episode's name, demonstrator or other entry of `LABELS`, or None where it has none."""
        if name not in self._labels:
            values, kind = np.full(len(self), None), type(LABELS[name].blank)
            if (has := self.has(name)).any():
                with self.reading():
                    column = self._column(f"episodes/{name}", bytes if kind is str else kind, (len(self),))
                    if column.dtype.itemsize > MAX_LABEL_BYTES:
                        raise LayoutError(f"its {name}s are past the limit of {MAX_LABEL_BYTES:,} bytes")
                    found = column[:][has].tolist()
                    values[has] = list(map(bytes.decode if kind is str else kind, found))
            self._labels[name] = values.tolist()
        return self._labels[name]

    @property
    def is_terminal(self) -> Array:
        return are_terminal(self.lengths, self.endings, self.env)

    def name_of(self, index: int) -> str | None:
        """What an episode's source called it."""
        name: str | None = self.labels("name")[index]
        return name

    def returns(self) -> list[float] | None:
        """The return of each episode, or None unless all have rewards."""
        if not self.has("rewards").all():
            return None
        return list(np.add.reduceat(given(self.column("rewards")), self.edges[:-1]).tolist())

    def new_rows(self, count: int) -> Array:
        return np.zeros((count, *self.env.stored_shape), self.env.observation_space.dtype)

    def rows(self, first: int, last: int) -> Array:
        """The stored observations from `first` to `last - 1`."""
        self.gather(np.arange(first, last), rows := self.new_rows(last - first))
        if self.env.fault_in(rows):
            row, fault = _first_fault(rows, self.env.fault_in)
            episode = _owner(self.row_edges, first + row)
            raise PeerPLError(f"{self.path} is invalid: the observations of episode {episode} hold {fault}")
        return rows

    def gather(self, rows: Array, into: Array) -> None:
        """Copy the stored observations at the ascending `rows`. Their values are not checked."""
        with self.reading():
            self._source.gather(rows, into)

    @cached_property
    def sha256(self) -> str:
        """Of the file that is open, even if another has taken its name."""
        with self.reading():
            return sha256(self._file.id.get_vfd_handle())

    def summary(self, returns: list[float] | None) -> DemosSummary:
        return DemosSummary(
            sha256=self.sha256,
            episodes=len(self),
            steps=self.steps,
            mean_return=None if returns is None else float(np.mean(returns)),
            provenance=self.provenance,
        )


def _first_fault(rows: Array, fault_in: Callable[[Array], str | None]) -> tuple[int, str | None]:
    row = bisect.bisect(range(len(rows)), False, key=lambda last: bool(fault_in(rows[: last + 1])))
    return row, fault_in(rows[row : row + 1])


def _owner(edges: Array, row: int) -> int:
    return int(edges.searchsorted(row, side="right")) - 1


class Demonstrations(Protocol):
    """The public face of an open demonstration file: a read-only sequence of episodes."""

    env: EnvSpec
    kept: tuple[Field, ...]
    provenance: dict[str, JsonValue]

    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Episode]: ...
    def __getitem__(self, index: int) -> Episode: ...
    def returns(self) -> list[float] | None: ...
    def close(self) -> None: ...


def open_demos(path: StrPath) -> Demonstrations:
    """Open a demonstration file. Episodes are read when they are asked for."""
    return DemosReader(path)
