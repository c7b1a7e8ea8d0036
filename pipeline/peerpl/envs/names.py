"""What a log called its columns and its actions, and matching those names with an environment's."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from peerpl.envs.spaces import DictSpace, Part
from peerpl.errors import PeerPLError
from peerpl.runtime.records import Record

MAX_NAME_LENGTH = 200
Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
_ABOUT_OBSERVATIONS = {"observation", "observations", "obs", "state", "states"}


class Names(Record):
    """Each list is whole or empty.

    Attributes:
        observations: one for each coordinate of the flattened observation.
        actions: one for each dimension of the action.
        choices: one for each value of a Discrete action, from the first.
        ordered: false where `choices` were only sorted, so that their numbers fit no environment.
    """

    observations: tuple[Name, ...] = ()
    actions: tuple[Name, ...] = ()
    choices: tuple[Name, ...] = ()
    ordered: bool = True


def words_of(name: str) -> list[str]:
    """`Arm/heatLevel[2]` is arm, heat, level and 2."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _spellings(name: str) -> list[tuple[tuple[str, ...], tuple[int, ...]]]:
    """The keys that a column's name could stand for, each with the index that would follow it."""
    words, found = words_of(name), []
    for start in range(1 + (len(words) > 1 and words[0] in _ABOUT_OBSERVATIONS)):
        for end in range(len(words), start, -1):
            found.append((tuple(words[start:end]), tuple(map(int, words[end:]))))
            if not words[end - 1].isdecimal():
                break
    return found


def keys_named(columns: Sequence[str], space: DictSpace) -> dict[int, tuple[str, tuple[int, ...]]]:
    """For each column that is named after a key, by its position: the key, and the index that follows it."""
    keys = {tuple(words_of(part.key)): part.key for part in space.parts}
    exact, found = {part.key for part in space.parts}, {}
    for column, name in enumerate(columns):
        readings: list[tuple[str, tuple[int, ...]]] = [(name, ())] if name in exact else []
        readings += [(keys[key], index) for key, index in _spellings(name) if key in keys]
        readings += [(keys[key[:-1]], ()) for key, _ in _spellings(name) if key[:-1] in keys]
        if readings:
            found[column] = readings[0]
    return found


def parts_named(columns: Sequence[str], space: DictSpace) -> list[tuple[Part, list[int]]]:
    """Each key that the columns name, with the columns of its entries in order. Empty if they name none.

    A key of several numbers has the columns KEY_0, KEY_1 and so on, or KEY_x, KEY_y in their own order. It
    is an error for only some of the columns to name keys.
    """
    exact, named = {part.key: part for part in space.parts}, keys_named(columns, space)
    entries: dict[str, list[tuple[tuple[int, ...], int]]] = defaultdict(list)
    for column, (key, index) in named.items():
        entries[key].append((index, column))
    strangers = [name for column, name in enumerate(columns) if column not in named]
    if not entries:
        return []
    if strangers:
        missing = [part.key for part in space.parts if part.key not in entries]
        raise PeerPLError(
            f"some columns are named after the keys of {space}, but '{strangers[0]}' is not"
            + (f", and no column is named '{missing[0]}'" if missing else "")
        )
    for key, found in entries.items():
        if len(found) != (size := math.prod(exact[key].shape)):
            raise PeerPLError(
                f"the key '{key}' holds {size} numbers, and {len(found)} columns are named after it"
            )
    return [(exact[key], [column for _, column in sorted(found)]) for key, found in entries.items()]
