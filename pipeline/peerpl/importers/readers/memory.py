"""Tables that are already in Python: DataFrames, Arrow's, and mappings of arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow

from peerpl.envs.spaces import Array
from peerpl.importers.datasets.python import arrays_in, read_episodes
from peerpl.importers.draft import Draft
from peerpl.importers.readers.arrow import read_batches
from peerpl.importers.readers.blocks import Block, check_width, columns_of, repeated
from peerpl.importers.readers.keyed import keyed_blocks
from peerpl.importers.source import Source
from peerpl.importers.table_source import table_source


def _column(values: Any) -> Array:
    """Of a DataFrame, whose cells may be whole vectors, words or pandas' own missing value."""
    array = np.asarray(values)
    return values.to_numpy(object, na_value=None) if array.dtype.kind == "O" else array


def _blocks(data: Any, draft: Draft) -> Iterator[Block] | None:
    """Those of a table, or None for anything else."""
    if hasattr(data, "iloc"):
        if any(name is not None for name in data.index.names):  # such as an index of episode and step
            data = data.reset_index(allow_duplicates=True)
        check_width(len(names := [str(name) for name in data.columns]))
        columns: dict[str, Any] = {
            name: _column(values) for name, (_, values) in zip(names, data.items(), strict=True)
        }
        if nested := [name for name, own in columns.items() if len(own) and isinstance(own[0], Mapping)]:
            columns |= columns_of([{name: columns[name][row] for name in nested} for row in range(len(data))])
        columns = {name: column for name, column in columns.items() if name not in nested}
        codes = frozenset(
            name for name, kind in zip(names, data.dtypes, strict=True) if kind.name == "category"
        )
        return iter([Block(format="DataFrame", columns=columns, twice=repeated(names), categorical=codes)])
    if hasattr(data, "__arrow_c_stream__"):
        return read_batches(pyarrow.RecordBatchReader.from_stream(data), "Arrow", draft)
    if isinstance(data, Mapping):
        arrays = arrays_in(data)
        return keyed_blocks("arrays", list(arrays), arrays.__getitem__, draft, lasting=True)
    return None


def read_memory(data: Any, draft: Draft) -> Source:
    if (blocks := _blocks(data, draft)) is not None:
        return table_source(blocks, draft)
    held = list(data) if isinstance(data, Iterator) else data  # it is read twice
    if (
        isinstance(held, list | tuple)
        and held
        and not isinstance(held[0], Mapping)
        and _blocks(held[0], draft)
    ):
        tables = ((index, _blocks(one, draft) or ()) for index, one in enumerate(held))
        parts = (replace(block, file=f"table {index}") for index, blocks in tables for block in blocks)
        return table_source(parts, draft)
    return read_episodes(held, draft)
