"""Parquet and Arrow files, and Arrow tables, with a row for each step or for each episode."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from peerpl.demos.layout import MAX_STEPS
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import BLOCK_VALUES, Column, cells_of
from peerpl.importers.columns.text import Text
from peerpl.importers.draft import Draft
from peerpl.importers.readers.blocks import Block, check_width, repeated
from peerpl.importers.readers.records import episode_blocks, episodes_in

_LEAST_ROWS = 64
MAX_CELL_VALUES = 2**25  # a cell may hold a whole episode


def to_array(values: Any, name: str) -> Array:
    """Nested lists of numbers as one array, in their own type."""
    shape = [len(values)]
    while True:
        if isinstance(values, pyarrow.ExtensionArray):
            values = values.storage
        if values.null_count:
            raise PeerPLError(f"'{name}' has missing values")
        if not hasattr(values, "value_lengths"):
            break
        if len(lengths := np.unique(values.value_lengths().to_numpy())) > 1:
            raise PeerPLError(f"the rows of '{name}' differ in length")
        shape.append(int(lengths.sum()))
        values = values.flatten()
    return np.array(values.to_numpy(zero_copy_only=False)).reshape(shape)


@dataclass
class _Column:
    """It is converted when it is first read, so that an unused one costs nothing."""

    values: Any

    @cached_property
    def loaded(self) -> Array | Text:
        values = self.values.dictionary_decode() if hasattr(self.values, "dictionary_decode") else self.values
        if str(values.type) in ("string", "large_string", "string_view"):
            return Text(values.cast(pyarrow.string()).fill_null(""))
        if isinstance(values, pyarrow.FixedShapeTensorArray) and not values.null_count:
            return np.asarray(values.to_numpy_ndarray())
        with suppress(
            PeerPLError
        ):  # gaps and lists of differing lengths are cells, whose faults name their row
            return to_array(values, "")
        if pyarrow.types.is_floating(values.type) or pyarrow.types.is_temporal(values.type):
            return np.asarray(values.to_numpy(zero_copy_only=False))
        return cells_of(values.to_pylist())

    @property
    def shape(self) -> tuple[int, ...]:
        return self.loaded.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.loaded.dtype

    def __getitem__(self, rows: Any) -> Any:
        return self.loaded[rows]


def _leaves(name: str, values: Any) -> Iterator[tuple[str, Column]]:
    if not pyarrow.types.is_struct(values.type):
        yield name, _Column(values)
        return
    for field, child in zip(values.type, values.flatten(), strict=True):
        yield from _leaves(f"{name}/{field.name}", child)


def read_batches(batches: Iterable[Any], name: str, draft: Draft) -> Iterator[Block]:
    head = list(itertools.islice(rest := filter(len, batches), 1))
    if not head:
        return
    check_width(len(names := head[0].schema.names))
    whole, first = itertools.chain(head, rest), 0
    is_nested = any(map(pyarrow.types.is_nested, head[0].schema.types))
    if is_nested and any(episodes_in(head[0].slice(0, 1).to_pylist()[0], draft)):
        records = (batch.slice(row, 1).to_pylist()[0] for batch in whole for row in range(len(batch)))
        yield from episode_blocks(enumerate(records), name, "row", draft)
        return
    for batch in whole:
        yield Block(
            format=name,
            columns=dict(leaf for pair in zip(names, batch.columns, strict=True) for leaf in _leaves(*pair)),
            continues=first > 0,
            numbers=np.arange(first, first + len(batch)),
            categorical=frozenset(one.name for one in batch.schema if pyarrow.types.is_dictionary(one.type)),
            twice=frozenset() if first else repeated(names),
        )
        first += len(batch)


def check_declared(about: Any) -> None:
    """Refuse from a Parquet file's footer what would fill the memory, as a few bytes can repeat a value."""
    if about.num_rows > MAX_STEPS:
        raise PeerPLError(f"it declares {about.num_rows:,} rows; the limit is {MAX_STEPS:,}")
    for group in map(about.row_group, range(about.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            mean, rest = divmod(values := column.num_values, max(1, group.num_rows))
            # The footer has no cell's own length. But each cell takes a bit or more, and when there are
            # too few bytes for many cells of differing lengths, one of them may hold nearly all the values.
            most = values if rest and values > 1000 * column.total_uncompressed_size else mean
            if most > MAX_CELL_VALUES:
                raise PeerPLError(
                    f"'{column.path_in_schema.split('.list.')[0]}' has a cell of up to {most:,} values; "
                    f"the limit is {MAX_CELL_VALUES:,}"
                )


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with path.open("rb") as stream:
        stream.seek(max(0, path.stat().st_size - 4))
        if stream.read() != b"PAR1" or stream.tell() <= 4:
            raise PeerPLError(
                "it is a Parquet file without its footer, as an interrupted recording leaves it"
            )
        with ParquetFile(stream, buffer_size=2**20, pre_buffer=False) as file:
            check_declared(file.metadata)
            yield file


def read_parquet(path: Path, draft: Draft) -> Iterator[Block]:
    with open_parquet(path) as file:
        if not (about := file.metadata).num_rows:
            return
        group = about.row_group(0)
        values = sum(group.column(index).num_values for index in range(group.num_columns))
        row_values = max(values, group.total_byte_size // 8) // max(1, group.num_rows)
        least = min(_LEAST_ROWS, MAX_CELL_VALUES // max(1, row_values))
        rows = max(1, least, 4 * BLOCK_VALUES // max(1, row_values))
        yield from read_batches(file.iter_batches(rows, use_threads=False), "Parquet", draft)


def read_arrow_file(path: Path, draft: Draft) -> Iterator[Block]:
    with pyarrow.OSFile(str(path)) as stream, pyarrow.ipc.open_file(stream) as file:
        yield from read_batches(map(file.get_batch, range(file.num_record_batches)), "Arrow", draft)


def read_arrow_stream(path: Path, draft: Draft) -> Iterator[Block]:
    with pyarrow.OSFile(str(path)) as stream, pyarrow.ipc.open_stream(stream) as batches:
        yield from read_batches(batches, "Arrow", draft)
