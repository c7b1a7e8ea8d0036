"""What the reader of a table gives: blocks of rows, in columns under the names that the file has for them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import Column, cells_of

MAX_COLUMNS = 100_000


@dataclass(kw_only=True)
class Block:
    """A column may hold numbers, or cells: text and Python values, which become numbers once it has a role.

    Attributes:
        file: its name, where the source has several.
        group: the part of the file, where each part is a table of its own.
        continues: whether it follows on from the block before.
        numbers: those by which the user knows its rows, if they do not count from 0.
        wording: names a row by that number.
        delimiter: what separated the cells, which says what a comma or a dot in one may mean.
        categorical: names of the columns that the format declares to be categories.
        folder: where the images lie that its cells name.
        has_keys: whether several columns may be the keys of a dictionary, as those of a CSV file may not.
        twice: names that more than one column had.
        has_axes: whether its columns are arrays, whose second axis may count steps or environments.
        lasting: whether it is the whole source, and stays readable until the import ends.
    """

    format: str
    columns: Mapping[str, Column]
    file: str = ""
    group: str = ""
    continues: bool = False
    numbers: Array | None = None
    wording: str = "row {} (counting from 0)"
    delimiter: str = ","
    categorical: frozenset[str] = frozenset()
    folder: Path | None = None
    has_keys: bool = True
    twice: frozenset[str] = frozenset()
    has_axes: bool = False
    lasting: bool = False

    def with_blanks_for(self, names: Iterable[str]) -> "Block":
        """Records may lack keys that earlier ones had."""
        rows = 0 if self.numbers is None else len(self.numbers)
        blanks = {name: np.full(rows, None) for name in names if name not in self.columns}
        return replace(self, columns={**self.columns, **blanks}) if blanks else self


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise PeerPLError(f"it has {columns:,} columns; the limit is {MAX_COLUMNS:,}")


def repeated(names: Iterable[str]) -> frozenset[str]:
    return frozenset(name for name, count in Counter(names).items() if count > 1)


def flat_items(record: Mapping[Any, Any], path: str = "") -> Iterable[tuple[str, Any]]:
    """The values in nested mappings, by their paths."""
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from flat_items(value, f"{path}{key}/")
        else:
            yield f"{path}{key}", value


@dataclass(frozen=True)
class _Key:
    """One key of some records. Its cells are looked up when they are read, so an unused key costs nothing."""

    records: Sequence[Mapping[str, Any]]
    name: str
    dtype = np.dtype(object)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.records),)

    def __getitem__(self, rows: slice) -> Array:
        return cells_of([record.get(self.name) for record in self.records[rows]])


def columns_of(records: Sequence[Mapping[str, Any]]) -> dict[str, Column]:
    """Columns of cells from a record for each row. A key that a record lacks is blank there."""
    is_flat = not any(type(value) is dict for record in records for value in record.values())
    rows = records if is_flat else [dict(flat_items(record)) for record in records]
    check_width(len(names := {name: None for row in rows for name in row}))
    return {name: _Key(rows, name) for name in names}
