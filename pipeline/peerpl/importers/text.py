"""The lines of a text file."""

import codecs
import io
from collections.abc import Generator
from functools import partial
from pathlib import Path

import webencodings

from peerpl.errors import PeerPLError

MAX_LINE = 2**24
_CHUNK_BYTES = 2**18


def lines_of(path: Path, encoding: str | None) -> Generator[str, None, None]:
    """With their endings. A byte that does not decode is written as its code, so names stay distinct."""
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise PeerPLError(f"'{encoding}' is not a text encoding") from None
    codec = codecs.lookup(encoding or "utf-8")
    with path.open("rb") as file:
        chunks, rest = iter(partial(file.read, _CHUNK_BYTES), b""), ""
        fallback = webencodings.Encoding(codec.name, codec)
        for text in webencodings.iter_decode(chunks, fallback, "backslashreplace")[0]:
            *whole, rest = io.StringIO(rest + text, newline="").readlines()
            if len(rest) > MAX_LINE:
                raise PeerPLError(f"it has a line past the limit of {MAX_LINE:,} characters")
            yield from whole
        if rest:
            yield rest
