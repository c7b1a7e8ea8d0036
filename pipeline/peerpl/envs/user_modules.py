"""The modules that register a user's own environments. Only the user names them, never a file."""

import importlib
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path

from peerpl.errors import PeerPLError
from peerpl.runtime.files import sha256


def import_modules(names: Iterable[str]) -> list[str]:
    """Import from the usual path or the current folder. Returns the digests of the modules' own files."""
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
                module = importlib.import_module(name)
        except Exception as error:
            raise PeerPLError(f"cannot import {name}: {type(error).__name__}: {error}") from error
        source = getattr(module, "__file__", None)
        digests.append(sha256(Path(source)) if source and Path(source).is_file() else name)
    return digests
