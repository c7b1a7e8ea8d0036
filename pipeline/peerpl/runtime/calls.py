"""Naming code without importing it, and calls of a stage that are made together."""

import importlib
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

Config = TypeVar("Config")


class Call(NamedTuple, Generic[Config]):
    """`inputs` has a stage's input files, by the names of the arguments that take them."""

    inputs: dict[str, Path]
    out: Path
    config: Config


def load(code: str) -> Any:
    """What `module:name` names. That always comes from our own tables, never from a file."""
    module, _, name = code.partition(":")
    return getattr(importlib.import_module(module), name)
