"""A sheet of an Excel workbook. A formula gives the value that was saved with it."""

import itertools
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import openpyxl

from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import BLOCK_VALUES
from peerpl.importers.columns.text import text_of
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import listing, pick
from peerpl.importers.readers.blocks import Block
from peerpl.importers.readers.grid import HEAD_ROWS, Grid
from peerpl.importers.readers.header import Row, find_header

MAX_BYTES = 2**30  # unpacked


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # which some programs state wrongly
    return (list(map(text_of, row)) for row in sheet.iter_rows(values_only=True))


def _chosen(book: Any, draft: Draft) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if wanted := draft.config.sheet:
        return sheets[pick(wanted, list(sheets), "sheet")[0]]
    filled = [name for name, own in sheets.items() if any(map(any, itertools.islice(_rows(own), HEAD_ROWS)))]
    if len(filled) != 1:
        raise PeerPLError(
            f"it has the sheets {listing(filled)}; name one with --sheet" if filled else "it is empty"
        )
    return sheets[filled[0]]


def read_xlsx(path: Path, draft: Draft) -> Iterator[Block]:
    with path.open("rb") as file:
        if (size := sum(entry.file_size for entry in zipfile.ZipFile(file).infolist())) > MAX_BYTES:
            raise PeerPLError(
                f"it unpacks to {size:,} bytes, past the limit of {MAX_BYTES:,}; save it as CSV"
            )
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            head = list(itertools.islice(rest := _rows(_chosen(book, draft)), HEAD_ROWS))
            header = find_header(head, False, draft)
            grid, size = Grid("xlsx", header, ",", draft), len(header.names)
            whole = (row + [""] * (size - len(row)) for row in itertools.chain(head[header.above :], rest))
            while rows := list(itertools.islice(whole, max(1, BLOCK_VALUES // size))):
                yield from grid.of_rows(rows)
