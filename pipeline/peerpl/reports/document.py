"""Findings that are written once, and shown both as text and as a page."""

import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

from peerpl.errors import printable
from peerpl.reports.figures import Plot
from peerpl.reports.tables import aligned
from peerpl.reports.templates import render

_WIDTH = 110


class Part(NamedTuple):
    """The table's first row holds its headings. Plots are drawn only for the page."""

    heading: str
    paragraphs: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    plots: Callable[[], list[Plot]] = list
    in_text: bool = True


class Document(NamedTuple):
    title: str
    verdicts: list[str]
    notes: list[str]
    parts: list[Part]


def as_html(document: Document) -> bytes:
    return render("document.html", document.title, document=document)


def as_text(document: Document) -> str:
    def wrapped(text: str, indent: str = "") -> str:
        return textwrap.fill(printable(text), _WIDTH, initial_indent=indent, subsequent_indent=indent)

    lines = [*map(wrapped, document.verdicts), *(wrapped(f"Note: {note}") for note in document.notes)]
    for part in document.parts:
        if part.in_text:
            lines += [
                "",
                part.heading,
                *(wrapped(text, "  ") for text in part.paragraphs),
                *aligned(part.table),
            ]
    return "\n".join(lines)
