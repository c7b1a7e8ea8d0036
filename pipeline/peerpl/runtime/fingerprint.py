"""Naming a piece of work by all that decides its result: settings, inputs and code."""

import functools
import hashlib
import json
import re
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^\s*from (peerpl\.[\w.]+) import ", re.MULTILINE)


def source_files(module: str) -> set[Path]:
    """The file of a PeerPL module, and of every PeerPL module that it imports, however indirectly."""
    found: set[Path] = set()
    pending = [module]
    while pending:
        path = _ROOT.joinpath(*pending.pop().split(".")).with_suffix(".py")
        if path not in found:
            found.add(path)
            pending += _IMPORT.findall(path.read_text(encoding="utf-8"))
    return found


@functools.cache
def code_digest(module: str) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(source_files(module)))).hexdigest()


def fingerprint(*parts: object) -> str:
    """A short key for JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
