"""The modules that register a user's own environments. Only the user names them, never a file."""

import importlib
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from peerpl.errors import PeerPLError
from peerpl.runtime.fingerprint import fingerprint
from peerpl.runtime.inputs import sha256


def import_modules(names: Iterable[str]) -> list[str]:
    """Import from the usual path or the current folder. Returns a digest of each one's source."""
    digests = []
    for name in names:
        if name.endswith(".py") or "/" in name:
            raise PeerPLError(
                f"--import takes a module's name, such as {Path(name).stem}, not the path {name}"
            )
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)
        try:
            with redirect_stdout(sys.stderr):
                importlib.import_module(name)
        except Exception as error:
            raise PeerPLError(f"cannot import {name}: {type(error).__name__}: {error}") from error
        digests.append(fingerprint([sha256(path) for path in _sources(sys.modules[name.partition(".")[0]])]))
    return digests


def _sources(module: ModuleType) -> list[Path]:
    """A module's file, or all of a package's: the one that registers is seldom the one that simulates."""
    if folders := getattr(module, "__path__", None):
        return sorted(path for folder in folders for path in Path(folder).rglob("*.py") if path.is_file())
    file = getattr(module, "__file__", None)
    return [Path(file)] if file and Path(file).is_file() else []
