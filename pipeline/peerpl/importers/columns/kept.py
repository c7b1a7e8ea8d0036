"""The columns that a file keeps for `--measure`: those that the reward reads, and any that are named."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow

from peerpl.demos.columns import MAX_KEPT
from peerpl.envs.field_types import Field
from peerpl.envs.names import MAX_NAME_LENGTH
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import Spool, blocks
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import Roles, listing, plain

KEPT = "kept"  # their column in a table, and in a batch
_MOST_WORDS = 100  # more are free text or ids, which are private and measure nothing
_ID = re.compile(r"(.*_)?(uu)?id")


def kept_names(read: Roles, roles: Roles, draft: Draft) -> list[str]:
    """`read` has the columns that each setting reads. Observations and actions are in the file anyway."""
    if draft.config.keep_columns == "none":
        return []
    stored = {*roles.get("observations", ()), *roles["actions"]}
    paid_for = [name for name in read.get("rewards", ()) if not _ID.fullmatch(plain(name))]
    names = [name for name in dict.fromkeys([*paid_for, *read.get("keep_columns", ())]) if name not in stored]
    if len(names) > MAX_KEPT:
        raise PeerPLError(
            f"that keeps {len(names):,} columns; name at most {MAX_KEPT} in --keep-columns, or none"
        )
    return names


class Kept:
    """Makes numbers of them, through all the blocks of a table. A word becomes its position."""

    def __init__(self, names: Sequence[str], asked: Sequence[str]) -> None:
        self.names, self._asked = names, asked
        self._words: dict[str, dict[str, int]] = {name: {} for name in names}
        self._unfit = {name for name in names if len(name) > MAX_NAME_LENGTH}
        self._of_numbers: set[str] = set()

    def _numbers(self, name: str, operand: Any) -> Array:
        if pyarrow.types.is_temporal(operand.type):
            self._unfit.add(name)
        if name in self._unfit or operand.null_count == len(operand):
            return np.full(len(operand), np.nan)
        if pyarrow.types.is_string(operand.type):
            words, coded = self._words[name], operand.dictionary_encode()
            positions = [words.setdefault(word, len(words)) for word in coded.dictionary.to_pylist()]
            if len(words) > _MOST_WORDS or max(map(len, words)) > MAX_NAME_LENGTH:
                self._unfit.add(name)
            operand = pyarrow.array(positions).take(coded.indices)
        else:
            self._of_numbers.add(name)
        return np.asarray(operand.cast("float64", safe=False).to_numpy(zero_copy_only=False))

    def rows(self, operands: Mapping[str, Any], count: int) -> Array:
        """A later file may spell a name in another way, or lack it."""
        spelled, blank = {plain(name): own for name, own in operands.items()}, pyarrow.nulls(count)
        found = (operands.get(name, spelled.get(plain(name), blank)) for name in self.names)
        return np.column_stack(list(map(self._numbers, self.names, found)))

    def finished(self, rows: Spool, draft: Draft) -> tuple[Spool, tuple[Field, ...]]:
        """Without those that turned out to hold times, or words that hardly recur."""
        unfit = self._unfit | {
            name
            for name, words in self._words.items()
            if words and (2 * len(words) > rows.shape[0] or name in self._of_numbers)
        }
        if refused := [name for name in self._asked if name in unfit]:
            raise PeerPLError(
                f"--keep-columns takes numbers, or up to {_MOST_WORDS} words that recur, "
                f"and not {listing(refused)}"
            )
        fields = tuple(
            Field(name=name, type="category" if words else "number", values=tuple(words))
            for name, words in self._words.items()
            if name not in unfit
        )
        if not (unfit and fields):
            return rows, fields
        fit = draft.spool()
        for block in blocks(rows):
            fit.append(rows[block][:, [name not in unfit for name in self.names]])
        return fit, fields
