"""Columns that hold categories or choices, and not amounts. The order of choices is never guessed."""

import re
from collections.abc import Sequence

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.envs.spec import MAX_ACTIONS
from peerpl.importers.columns.labels import BLANK, Labels, folded
from peerpl.importers.columns.numbers import CellError, is_no_number, is_number
from peerpl.importers.columns.text import Text
from peerpl.importers.infer.names import in_order, listing

_NO_ACTION = ("nan", "<na>", "null", "n/a", "#n/a")  # but `none` is a common action
_JUDGED = 1000  # cells
_WITH_UNIT, _MANY_AMOUNTS = re.compile(r"-?\d+\s*(\D{1,8})"), 16  # fewer may be such as 3G, 4G and 5G
_RANGE_OR_DATE = re.compile(r"\d+\s*[-+/][\d\s/-]*|\d+\.\d\d?\.\d+")
# A vector that cannot be read, or an amount with its unit, is a fault and no word.
_MEANT_AS_NUMBER = re.compile(
    r"[\w.]*[\[(]\W*\d.*|[$€£]\s*-?\d.*|-?\d[\d.,]*\s*[%$€£]|-?\d+[.,]\d+\s*\D{1,8}"
)


def is_word(cell: str) -> bool:
    return bool(_RANGE_OR_DATE.fullmatch(cell) or not (is_number(cell) or _MEANT_AS_NUMBER.fullmatch(cell)))


class Words:
    """One column's. Unless `in_use` is stated, its first cells that are not blank show whether it has any.

    Attributes:
        listed: the values that a schema or a flag lists, in their order.
    """

    def __init__(self, in_use: bool | None, listed: Sequence[str] = (), *, are_actions: bool = False) -> None:
        self.in_use, self.listed, self._are_actions = in_use, list(listed), are_actions
        self.labels = Labels(folded if are_actions else str)
        for name in listed:
            self.labels.code(name)

    def _are_words(self, distinct: list[str]) -> bool | None:
        """One word among numbers is more likely a fault. Several, and no more numbers, make a category."""
        filled = {c for c in distinct if not is_no_number(c) or (self._are_actions and c.lower() == "none")}
        words = set(filter(is_word, filled))
        if not filled or any(
            self.labels.find(cell) is not None for cell in filled if cell in words or not is_number(cell)
        ):
            return bool(filled) or None
        units = {(match := _WITH_UNIT.fullmatch(word)) and match[1] for word in words}
        if len(words) > _MANY_AMOUNTS and len(units) == 1 and all(units):
            return False
        numbers = filled - words
        return not numbers or (len(words) >= max(2, len(numbers)) and all(map(str.isalnum, numbers)))

    def are_in(self, cells: Text | Array) -> bool:
        if self.in_use is None and not isinstance(cells, Text):
            self.in_use = None if cells.dtype.kind in "fO" and not any(map(is_number, cells.flat)) else False
        elif self.in_use is None and isinstance(cells, Text):
            first = Text(cells.cells[:_JUDGED])
            numbers = None if self.listed else first.numbers(".")
            is_plain = numbers is not None and np.isfinite(numbers).any()
            self.in_use = False if is_plain else self._are_words([one.strip() for one in first.distinct()[0]])
            if self.in_use is not False:  # the first may all be a word for unknown
                self.in_use = self._are_words([cell.strip() for cell in cells.distinct()[0][:_JUDGED]])
        return bool(self.in_use)

    def codes(self, cells: Text | Array) -> Array:
        """In the order of their first use, and NaN for a blank."""
        if self._are_actions and isinstance(cells, Text):
            distinct, positions = cells.distinct()
            is_blank = [
                own.strip().lower() in _NO_ACTION and self.labels.find(own) is None for own in distinct
            ]
            cells = cells.blanked(np.array(is_blank)[positions])
        codes = self.labels.codes(cells)
        if self._are_actions and (past := np.flatnonzero(codes >= (len(self.listed) or MAX_ACTIONS))).size:
            fault = f"which is not among the actions that were listed ({listing(self.listed)})"
            raise CellError(
                past[0], fault if self.listed else f"one past the limit of {MAX_ACTIONS:,} actions"
            )
        return np.where(codes == BLANK, np.nan, codes)

    @property
    def values(self) -> list[str]:
        """In the order of their positions."""
        names = self.labels.names
        return self.listed or (sorted(names, key=folded) if self._are_actions else in_order(names))

    def positions(self) -> Array:
        """That of each code, and NaN for BLANK. A category that is not listed comes after those that are."""
        known = {self.labels.find(name): at for at, name in enumerate(self.values)}
        return np.array([*(known.get(code, len(known)) for code in range(len(self.labels.names))), np.nan])
