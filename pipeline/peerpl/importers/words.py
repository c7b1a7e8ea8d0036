"""Actions that are written as words. Their order in an environment is never guessed."""

import re

import numpy as np

from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.envs.spec import MAX_ACTIONS
from peerpl.errors import PeerPLError
from peerpl.importers.cells import CellError, is_number, text_of
from peerpl.importers.columns import Column, Spool, blocks
from peerpl.importers.labels import BLANK, Labels, folded
from peerpl.importers.roles import listing
from peerpl.importers.source import Context

_NO_WORD = ("", "nan", "<na>", "null", "n/a", "#n/a")  # but `none` is a common action


def _is_word(cell: object) -> bool:
    """A vector that cannot be read is a fault, and no word."""
    return (
        isinstance(cell, str | bytes)
        and not is_number(cell)
        and not re.match(r"\s*[\w.]*[\[(]\W*\d", text_of(cell))
    )


def action_names(context: Context) -> list[str]:
    """Those that the user gave."""
    names = [name.strip() for name in (context.config.action_names or "").split(",")]
    if names != [""] and ("" in names or len({folded(name) for name in names}) < len(names)):
        raise PeerPLError("--action-names has a name twice, or an empty one")
    return names if names != [""] else []


class Words:
    """The first actions that are not blank show whether an import's are words."""

    def __init__(self, context: Context) -> None:
        self._context, self._given, self._labels = context, action_names(context), Labels(folded)
        self.are_used: bool | None = None
        self.are_given = bool(self._given)
        for name in self._given:
            self._labels.code(name)

    def are_in(self, cells: Array) -> bool:
        if cells.dtype.kind not in "OUS":
            if self.are_used:
                raise CellError(0, "and the actions before it are words")
            self.are_used = False
        elif self.are_used is None:
            sample = [cell for cell in cells.flat[:1000] if text_of(cell).strip().lower() not in _NO_WORD]
            words = [text_of(cell).strip() for cell in sample if _is_word(cell)]
            is_named = any(self._labels.find(word) is not None for word in words)
            self.are_used = (is_named or len(words) == len(sample)) if sample else None
        return bool(self.are_used)

    def codes(self, cells: Array) -> Array:
        texts = [text_of(cell) for cell in cells.flat]
        codes = {}
        for text in dict.fromkeys(texts):
            is_blank = text.strip().lower() in _NO_WORD and self._labels.find(text.strip()) in (None, BLANK)
            codes[text] = np.nan if is_blank else self._labels.code(text)
            if self._given and len(self._labels.names) > len(self._given):
                raise CellError(
                    texts.index(text), f"which is not among --action-names ({listing(self._given)})"
                )
            if len(self._labels.names) > MAX_ACTIONS:
                raise CellError(texts.index(text), f"one word past the limit of {MAX_ACTIONS:,} actions")
            if not self._given and not is_blank and is_number(text):
                raise CellError(
                    texts.index(text), "and the other actions are words; list all with --action-names"
                )
        return np.array([codes[text] for text in texts], float).reshape(cells.shape)

    def add(self, name: str) -> str:
        """An action that the log never takes. Gives the spelling under which it is known."""
        return self._labels.names[self._labels.code(name)]

    @property
    def names(self) -> list[str]:
        """In the order of their numbers."""
        return self._given or sorted(self._labels.names, key=folded)

    def numbered(self, codes: Column) -> Column:
        """The actions that the codes stand for."""
        if not self.are_used:
            return codes
        space = self._context.env and self._context.env.action_space
        if self._context.env and not self._given:
            raise PeerPLError(
                f"its actions are the words {listing(self.names)}, and {self._context.env.name} has {space}; "
                "list the words in the environment's order with --action-names"
            )
        self._context.decide(f"actions as words: {listing(self.names)}")
        start = space.start if isinstance(space, DiscreteSpace) else 0
        position = {name: at for at, name in enumerate(self.names, start)}
        numbers = np.array([*(position[name] for name in self._labels.names), np.nan])
        actions = Spool(self._context, numbers.dtype, codes.shape[1:])
        for rows in blocks(codes):
            actions.append(numbers[np.nan_to_num(codes[rows], nan=BLANK).astype(int)])
        return actions
