"""Rival libraries get a virtual environment of their own, as their requirements clash with PeerPL's."""

import subprocess
import venv
from pathlib import Path


def python_with(requirements):
    """The Python of out/rivals. They are installed in their order, once."""
    python = Path("out/rivals/bin/python")
    if not (installed := python.with_name("installed")).exists():
        venv.create(python.parents[1], with_pip=True)
        for requirement in requirements:
            subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True)
        installed.touch()
    return python
