"""Findings that are written once, and shown both as text and as a page.

A page loads nothing from anywhere, and in both forms users' text stays text.
"""

import base64
import io
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jinja2
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from peerpl.errors import printable

_WIDTH = 110


class Plot(NamedTuple):
    caption: str
    svg: bytes
    is_small: bool = False


class Picture(NamedTuple):
    caption: str
    jpeg: bytes


class Chapter(NamedTuple):
    """The table's first row holds its headings. Plots and pictures are drawn only for the page."""

    heading: str
    paragraphs: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    plots: Callable[[], list[Plot]] = list
    verdicts: Sequence[str] = ()
    in_text: bool = True
    pictures: Callable[[], list[Picture]] = list


class Document(NamedTuple):
    title: str
    verdicts: list[str]
    notes: list[str]
    chapters: list[Chapter]
    legend: str = ""


def as_html(document: Document) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("peerpl.reports", ""),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return environment.get_template("document.html").render(document=document).encode(errors="replace")


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented lines, with the first column set to the left and the others to the right."""
    if not rows:
        return []
    table = Table.grid(Column(), *(Column(justify="right") for _ in rows[0][1:]), padding=(0, 2))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(file=(text := io.StringIO()), width=10**6, force_terminal=False, force_jupyter=False).print(table)
    return [f"  {line}" for line in text.getvalue().splitlines()]


def as_text(document: Document) -> str:
    def wrapped(text: str, indent: str = "") -> str:
        return textwrap.fill(printable(text), _WIDTH, initial_indent=indent, subsequent_indent=indent)

    lines = [*map(wrapped, document.verdicts), *(wrapped(f"Note: {note}") for note in document.notes)]
    for chapter in document.chapters:
        if chapter.in_text:
            lines += ["", printable(chapter.heading), *(wrapped(text, "  ") for text in chapter.paragraphs)]
            lines += [*aligned(chapter.table), *(f"  {printable(verdict)}" for verdict in chapter.verdicts)]
    return "\n".join([*lines, "", wrapped(document.legend)]).strip("\n")
