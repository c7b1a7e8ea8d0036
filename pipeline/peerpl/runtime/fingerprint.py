"""Naming a piece of work by all that decides its result: settings, inputs and code."""

import hashlib
import json

from peerpl.version import __version__


def fingerprint(*parts: object) -> str:
    """A short key for JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def work_key(*parts: object) -> str:
    """The same, but for this version of the code alone."""
    return fingerprint(__version__, *parts)
