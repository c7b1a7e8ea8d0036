"""A file's bytes as text, perhaps from gzip or zstd."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import chardet
import pyarrow

from peerpl.errors import PeerPLError
from peerpl.importers.draft import Draft

MAX_LINE = 2**24
_SAMPLE_BYTES = 2**24
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5": "zstd"}
# A log has too few words to tell one-byte code pages apart, so of those only Western Europe's is offered.
_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be",
    "cp1252", "cp932", "gb18030",
)  # fmt: skip


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        yield pyarrow.input_stream(file, compression=_COMPRESSIONS.get(file.peek()[:2]))


def _encoding(path: Path, draft: Draft) -> str:
    with _opened(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    found = chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS, compat_names=False)
    own = str(found["encoding"]).removesuffix("-sig").replace("ascii", "utf-8")
    stated = draft.stated("encoding")
    if not (stated or found["encoding"]):
        raise PeerPLError("it is in no format that PeerPL reads; if it is text, name its --encoding")
    try:
        "".encode(name := stated or own)
    except LookupError:
        raise PeerPLError(f"'{name}' is not a text encoding") from None
    is_other = own.startswith("utf") and codecs.lookup(name).name.removesuffix("-sig") != own
    if is_other and "encoding" not in draft.flags and (not sample.isascii() or b"\0" in sample):
        raise PeerPLError(f"it is saved as {own}, and the schema's encoding is {name}; add --encoding {own}")
    if not sample.isascii():
        draft.decide(f"encoding: {name}")
    return str(draft.propose("encoding", name))


@contextmanager
def open_text(path: Path, draft: Draft) -> Iterator[TextIO]:
    """Lines keep their own endings."""
    name = codecs.lookup(_encoding(path, draft)).name
    try:
        with _opened(path) as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig" if name == "utf-8" else name, newline="")
    except UnicodeError as error:
        raise PeerPLError(f"it is not all {name} text ({error}); name its --encoding") from None


def lines_of(stream: TextIO) -> Iterator[str]:
    while line := stream.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise PeerPLError(f"it has a line past the limit of {MAX_LINE:,} characters")
        yield line
