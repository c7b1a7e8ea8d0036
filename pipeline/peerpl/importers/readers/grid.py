"""Rows of text cells under a header, as CSV files and spreadsheets have them. They are numbered from 1."""

from collections.abc import Iterator

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.columns.numbers import is_number
from peerpl.importers.columns.text import Text
from peerpl.importers.draft import Draft
from peerpl.importers.readers.blocks import Block, repeated
from peerpl.importers.readers.header import Header, Row

HEAD_ROWS = 103  # a header on row 100, its units, and data


class Grid:
    """Makes blocks of the rows with steps. `size` counts the named columns; `number` is the next row's."""

    def __init__(self, name: str, header: Header, delimiter: str, draft: Draft) -> None:
        self._name, self._header, self.delimiter, self._draft = name, header, delimiter, draft
        self.size, self.number = max(at for at, own in enumerate(header.names) if own) + 1, header.above + 1
        self._has_begun = self._starts_with_numbers = False

    def of_rows(self, rows: list[Row]) -> Iterator[Block]:
        size, first, longest = len(self._header.names), self.number, max(map(len, rows), default=0)
        rows = [
            row if len(row) == size else self._header.fitted(row, at) for at, row in enumerate(rows, first)
        ]
        is_short = not self._has_begun and longest < self.size
        for block in self.of_columns([Text.of(cells) for cells in zip(*rows, strict=True)]) if rows else ():
            if is_short:
                raise PeerPLError(
                    f"its header has {self.size} names, and the rows from row {first} on have at most "
                    f"{longest} cells; mend the header, or name the right --delimiter"
                )
            yield block

    def of_columns(self, columns: list[Text]) -> Iterator[Block]:
        numbers = np.arange(self.number, self.number + columns[0].shape[0])
        self.number += len(numbers)
        self._starts_with_numbers = self._starts_with_numbers or is_number(columns[0][:1][0])
        if others := self._header.other_rows(columns, self._starts_with_numbers):
            self._draft.left_out.update(others.values())
            kept = np.delete(np.arange(len(numbers)), list(others))
            columns, numbers = [Text(column.cells.take(kept)) for column in columns], numbers[kept]
        if numbers.size:
            yield Block(
                format=self._name,
                columns={name: own for name, own in zip(self._header.names, columns, strict=True) if name},
                continues=self._has_begun,
                numbers=numbers,
                wording="row {}",
                delimiter=self.delimiter,
                has_keys=False,
                twice=repeated(self._header.names),
            )
            self._has_begun = True
