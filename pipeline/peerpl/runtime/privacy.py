"""Keeping this machine's folders out of what is written."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_FOLDERS = re.compile(r"(?<![\w.:/<-])(/[^/\s'\"]+)+/(?=[^/\s])")


def without_folders(message: str, paths: Iterable[Path] = ()) -> str:
    """Absolute paths cut down to their names. Those below `paths` may hold spaces, and keep the rest."""
    parents = {
        str(Path(spell(path)).parent) for path in paths for spell in (os.path.abspath, os.path.realpath)
    }
    for parent in sorted(parents - {"/"}, key=len, reverse=True):
        message = message.replace(f"{parent}/", "")
    return _FOLDERS.sub("", message)
