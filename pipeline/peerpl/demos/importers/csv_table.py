"""CSV files. They are parsed once, a block of rows at a time, into columns on disk."""

import csv
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from peerpl.demos.importers.boundaries import END_FLAGS, Table
from peerpl.demos.importers.columns import DiskArray
from peerpl.demos.importers.csv_cells import Cells
from peerpl.demos.importers.csv_layout import DELIMITERS, MAX_LINE, Layout, find_layout, open_text, read_line
from peerpl.demos.importers.roles import Roles, assign, report
from peerpl.demos.importers.source import TABLE_SETTINGS, TEXT_SETTINGS, Context, Source, flag
from peerpl.demos.importers.table import table_source
from peerpl.demos.layout import MAX_STEPS
from peerpl.errors import PeerPLError
from peerpl.runtime.files import writing

_BLOCK_VALUES = 2**15
_FLAGS = (*END_FLAGS, "episode_start")
_LETTERS = {**dict.fromkeys(("t", "y", "yes"), "1"), **dict.fromkeys(("f", "n", "no"), "0")}


def _rows(file: TextIO, layout: Layout, context: Context) -> Iterator[tuple[int, list[str]]]:
    """The rows of data, numbered as a spreadsheet numbers them."""
    lines = itertools.islice(iter(lambda: read_line(file), ""), layout.skip, None)
    reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True)
    names, number = layout.names, layout.skip
    width, blank, repeats = max(index for index, name in enumerate(names) if name) + 1, 0, 0
    widest = 0
    try:
        for number, cells in enumerate(reader, layout.skip + 1):
            if not "".join(cells).replace("-", "").strip():  # or a rule of dashes
                blank += 1
            elif (
                cells[0].strip().lstrip("\ufeff# ") == names[0]
                and [c.strip() for c in cells[1:]] == names[1:]
            ):
                repeats += 1
            elif any(map(str.strip, cells[len(names) :])):
                raise PeerPLError(
                    f"row {number} has {len(cells)} cells under {len(names)} names. Put quotes around cells "
                    "that hold the delimiter, or name the right one with --delimiter"
                )
            else:
                widest = max(widest, len(cells))
                yield number, cells + [""] * (width - len(cells))
    except csv.Error as error:
        raise PeerPLError(f"row {number + 1} is not valid CSV: {error}") from None
    if 0 < widest < width:
        raise PeerPLError(
            f"its header has {width} names, and no row from row {layout.skip + 1} on has more than {widest} "
            "cells; mend the header, or name the right --delimiter"
        )
    for count, what in ((blank, "blank rows"), (repeats, "repeats of the header")):
        if count:
            context.decide(f"skipped: {count:,} {what}")


class _Column:
    """One role's numbers, on their way to disk. A row whose cells are all empty is a row of NaN."""

    def __init__(self, role: str, layout: Layout, roles: Roles, cells: Cells, path: Path) -> None:
        self._role, self._names, self._cells, self._path = role, roles[role], cells, path
        self._indices = [layout.names.index(name) for name in self._names]
        self._ids: dict[str, int] = {}
        self._pending: list[list[float]] = []
        self._written = 0
        self.width: int | None = None
        self.first_empty: int | None = None

    def _parse(self, number: int, row: list[str]) -> list[float]:
        if self._role == "episode_id":
            name = row[self._indices[0]].strip()
            return [self._ids.setdefault(name, len(self._ids))] if name else []
        if self._cells.is_plain:
            try:
                return [float(row[index]) for index in self._indices]
            except ValueError:
                pass
        values = []
        for name, index in zip(self._names, self._indices, strict=True):
            try:
                cell = (
                    _LETTERS.get(row[index].strip().lower(), row[index])
                    if self._role in _FLAGS
                    else row[index]
                )
                values += self._cells.numbers(cell, f"row {number}")
            except ValueError:
                raise PeerPLError(
                    f"row {number} has '{row[index]:.40}' under '{name}', which is not a number; "
                    f"write the column as numbers, or name another with {flag(self._role)}"
                ) from None
        return values

    def add(self, number: int, row: list[str]) -> bool:
        """Whether the row had any value."""
        values = self._parse(number, row)
        if all(map(math.isnan, values)):
            values, self.first_empty = [], self.first_empty or number
        elif len(values) != (self.width or len(values)):
            raise PeerPLError(
                f"row {number} has {len(values)} numbers for the {self._role.replace('_', ' ')}, "
                f"and the rows before it have {self.width}"
            )
        self.width = self.width or len(values) or None
        self._pending.append(values)
        if self.width and len(self._pending) * self.width >= _BLOCK_VALUES:
            self._flush(self.width)
        return bool(values)

    def _flush(self, width: int) -> None:
        empty = [0.0 if self._role in _FLAGS else math.nan] * width
        with writing(self._path), self._path.open("ab") as file:
            file.write(np.array([values or empty for values in self._pending], np.float64).tobytes())
        self._written += len(self._pending)
        self._pending.clear()

    def finish(self, width: int) -> DiskArray:
        self._flush(width)
        return DiskArray(self._path, np.dtype(np.float64), (self._written, width)[: 1 + (width > 1)])


def _parse(file: TextIO, layout: Layout, roles: Roles, context: Context) -> Table:
    cells = Cells(context.config.decimal, layout.delimiter)
    columns = {role: _Column(role, layout, roles, cells, context.scratch / role) for role in roles}
    actions, others = columns["actions"], [column for role, column in columns.items() if role != "actions"]
    blank: list[int] = []
    # The file's number for a row is its index plus an offset, which changes only at skipped rows.
    firsts, offsets = [0], [layout.skip + 1]
    for index, (number, row) in enumerate(_rows(file, layout, context)):
        if index > 2 * MAX_STEPS:
            raise PeerPLError(f"it has more steps than the limit of {MAX_STEPS:,}")
        if number != index + offsets[-1]:
            firsts.append(index)
            offsets.append(number - index)
        for column in others:
            column.add(number, row)
        if not actions.add(number, row):
            blank.append(index)
    cells.check_unambiguous()
    if cells.decimal == ",":
        context.decide("numbers: with decimal commas")
    for role, column in columns.items():
        if column.width is None and role in ("observations", "actions"):
            raise PeerPLError(f"no row has {role}; name their columns with {flag(role)}")
        if column.width is None:
            context.decide(f"{role.replace('_', ' ')}: the column is empty")
        elif role == "episode_id" and column.first_empty:
            raise PeerPLError(
                f"row {column.first_empty} has no episode id; fill it in, or add --episode-id none"
            )

    def place(row: int) -> str:
        return f"row {row + offsets[np.searchsorted(firsts, row, side='right') - 1]}"

    filled = {role: column.finish(column.width) for role, column in columns.items() if column.width}
    return Table(filled, blank=np.array(blank, np.int64), place=place)


def read_csv(path: Path, context: Context) -> Source:
    context.resources.callback(csv.field_size_limit, csv.field_size_limit(MAX_LINE))
    with open_text(path, context.config.encoding) as file:
        layout = find_layout(file, context.config)
        split = DELIMITERS.get(layout.delimiter, f"'{layout.delimiter}'")
        context.decide(f"table: split at {split}, with data from row {layout.skip + 1}")
        roles = assign(layout.names, context, "column", set(layout.names))
        if layout.units:
            context.decide("skipped: a row of units under the header")
        report(layout.names, roles, context)
        file.seek(0)
        source = table_source("CSV", _parse(file, layout, roles, context), context)
    source.settings = (*TABLE_SETTINGS, *TEXT_SETTINGS)
    return source
