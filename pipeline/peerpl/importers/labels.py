"""Cells that name something, such as an episode or an action, as numbers in the order of their first use."""

import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.importers.cells import text_of

BLANK = -1


def _name(cell: Any) -> str:
    text = unicodedata.normalize("NFC", text_of(cell).strip())
    return text.removesuffix(".0") if text[:-2].lstrip("-").isdecimal() else text


def folded(word: str) -> str:
    """What is the same in `Left`, `left.` and `LEFT`."""
    return unicodedata.normalize("NFKC", word).casefold().strip(" .") or word


class Labels:
    """Cells are the same label if they have the same `key`."""

    def __init__(self, key: Callable[[str], str] = str) -> None:
        self.names: list[str] = []
        self._key = key
        self._codes: dict[str, int] = {"": BLANK}

    def code(self, cell: Any) -> int:
        name = _name(cell)
        code = self._codes.setdefault(self._key(name), len(self.names))
        if code == len(self.names):
            self.names.append(name)
        return code

    def find(self, name: str) -> int | None:
        return self._codes.get(self._key(name))

    def codes(self, cells: Array) -> Array:
        values = cells.ravel()
        if values.dtype.kind == "O" and any(
            isinstance(cell, list | dict | np.ndarray) for cell in values[:1]
        ):
            values = np.array([str(cell) for cell in values], object)
        # Labels come in runs, and only the first cell of each is looked up.
        firsts = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1]]))
        heads = values[firsts].tolist()
        known = {cell: self.code(cell) for cell in dict.fromkeys(heads)}
        return np.repeat([known[cell] for cell in heads], np.diff(firsts, append=len(values)))
