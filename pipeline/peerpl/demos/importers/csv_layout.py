"""Finding a CSV file's encoding, delimiter and header."""

import codecs
import csv
import itertools
import re
from pathlib import Path
from typing import NamedTuple, TextIO

from peerpl.config.importing import ImportConfig
from peerpl.demos.importers.roles import actions_among
from peerpl.errors import PeerPLError

MAX_LINE = 2**24
_LINES_SEARCHED = 100
DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


class Layout(NamedTuple):
    """`skip` counts the lines before the first row of data, the header included."""

    delimiter: str
    names: list[str]
    skip: int
    units: bool = False


def open_text(path: Path, encoding: str | None) -> TextIO:
    """Bytes that do not decode are replaced. They can only spoil a name, as no number holds one."""
    with path.open("rb") as file:
        utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    try:
        return path.open(
            encoding=encoding or ("utf-16" if utf16 else "utf-8-sig"), errors="replace", newline=""
        )
    except LookupError:
        raise PeerPLError(f"'{encoding}' is not a text encoding") from None


def read_line(file: TextIO) -> str:
    if len(line := file.readline(MAX_LINE + 1)) > MAX_LINE:
        raise PeerPLError(f"it has a line past the limit of {MAX_LINE:,} characters")
    return line


def _cells(line: str, delimiter: str) -> list[str]:
    line = re.sub(r"^\ufeff?# *(?=[^\W\d])", "", line)  # numpy.savetxt writes its header as a comment
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip().lstrip("\ufeff") for cell in cells]


def _is_data(cells: list[str]) -> bool:
    return 2 * sum(
        bool(re.match(r"[\[(]|[+-]?[.,]?\d[\d.,e+-]*$|\w+\(\[|(true|false)$", cell, re.I)) for cell in cells
    ) > sum(map(bool, cells))


def _has_numbers(cells: list[str]) -> bool:
    return len(cells) > 1 and any(re.search(r"^\W*\d[^/^]*$|\(\[", cell) for cell in cells)


def find_layout(file: TextIO, config: ImportConfig) -> Layout:
    """The header is the widest row that names the actions and has numbers under it."""
    lines = list(itertools.islice(iter(lambda: read_line(file), ""), _LINES_SEARCHED))
    if any("\0" in line for line in lines):
        raise PeerPLError("it is in no format that PeerPL reads; if it is text, name its --encoding")
    filled = [(number, line) for number, line in enumerate(lines, 1) if re.search(r"\w", line)]
    delimiters = [config.delimiter.replace("tab", "\t")] if config.delimiter else list(DELIMITERS)
    headers, tables = [], []
    for delimiter in delimiters:
        rows = [(number, _cells(line, delimiter)) for number, line in filled]
        for (number, cells), (_, below) in itertools.pairwise([(0, []), *rows]):
            if len(below) > 1 and _is_data(below):
                tables.append(
                    Layout(delimiter, cells, number)
                    if len(cells) > 1
                    else Layout(delimiter, [""] * len(below), number)
                )
                break
        for index, (number, cells) in enumerate(rows[:-1]):
            if len(cells) > 1 and not _is_data(cells) and actions_among(cells, config):
                after, below = rows[index + 1]
                if _has_numbers(below):
                    headers.append(Layout(delimiter, cells, number))
                elif (
                    len(below) == len(cells)
                    and not actions_among(below, config)
                    and any(_has_numbers(row) for _, row in rows[index + 2 : index + 3])
                ):
                    headers.append(Layout(delimiter, cells, after, units=True))
    # Spaces are the last resort, as they also lie within titles, names and vectors.
    best = max(
        headers or tables, key=lambda one: (one.delimiter != " ", len(one.names), not one.units), default=None
    )
    if best is None:
        raise PeerPLError(
            f"it is in no format that PeerPL reads: its first {_LINES_SEARCHED} lines hold no table of "
            "numbers. If it is a CSV file, name its --delimiter"
        )
    if any(best.names):
        return best
    if not (config.observations and config.actions):
        raise PeerPLError(
            f"its {len(best.names)} columns have no header above row {best.skip + 1}; "
            "name them by number, as in --observations 1..4 --actions 5"
        )
    return best._replace(names=[str(number + 1) for number in range(len(best.names))])
