"""Cells that name something, such as an episode or a category, as numbers in the order of their first use."""

import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.importers.columns.text import Text, text_of

BLANK = -1


def name_of(cell: Any) -> str:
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
        name = name_of(cell)
        code = self._codes.setdefault(self._key(name), len(self.names))
        if code == len(self.names):
            self.names.append(name)
        return code

    def find(self, name: str) -> int | None:
        return self._codes.get(self._key(name_of(name)))

    def codes(self, cells: Text | Array) -> Array:
        if not isinstance(cells, Text) and cells.dtype.kind in "fiub":
            values, firsts, positions = np.unique(cells.ravel(), return_index=True, return_inverse=True)
            order = firsts.argsort()
            distinct, positions = values[order].tolist(), order.argsort()[positions]
        else:
            distinct, positions = (cells if isinstance(cells, Text) else Text.of(cells.flat)).distinct()
        return np.asarray(np.fromiter(map(self.code, distinct), np.int64, len(distinct))[positions])

    def named(self, codes: Array) -> list[str | None]:
        return [None if code == BLANK else self.names[code] for code in codes.tolist()]
