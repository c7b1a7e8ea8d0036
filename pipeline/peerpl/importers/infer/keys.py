"""The names of a table's coordinates, and the keys of the dictionary that they make up."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from peerpl.envs.names import MAX_NAME_LENGTH, parts_named
from peerpl.envs.spaces import Array, DictSpace
from peerpl.errors import PeerPLError
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import Roles, listing, plain

MAX_KEYS = 1000  # as DictSpace has
_MOST_NAMES = 100_000

Entries = Sequence[tuple[str, tuple[int, ...]]]  # each column's name, and the shape of a row


class Layout(NamedTuple):
    """`parts` has the coordinates and the shape of each key. It is empty unless there is a dictionary."""

    names: list[str]
    parts: dict[str, tuple[slice | Array, tuple[int, ...]]]

    def in_order(self, coordinates: Array) -> Array:
        """A value for each coordinate of the columns, in the order of the parts."""
        return np.concatenate([coordinates[own] for own, _ in self.parts.values()] or [coordinates])

    def split(self, rows: Array) -> dict[str, Array]:
        if not self.parts:
            return {"": rows}
        flat = rows.reshape(len(rows), math.prod(rows.shape[1:]))
        return {key: flat[:, own].reshape(len(rows), *shape) for key, (own, shape) in self.parts.items()}


def _coordinates(entries: Entries) -> list[str]:
    if sum(math.prod(shape) for _, shape in entries) > _MOST_NAMES:
        return []
    cut = [(name[: MAX_NAME_LENGTH - 8], math.prod(shape)) for name, shape in entries]
    return [name if size == 1 else f"{name}[{at}]" for name, size in cut for at in range(size)]


def names_of(entries: Entries) -> list[str]:
    """Nothing where the names say nothing: for one whole vector, or for columns that have only numbers."""
    is_one_vector = len(entries) == 1 and math.prod(entries[0][1]) > 1
    return [] if is_one_vector or all(name.isdecimal() for name, _ in entries) else _coordinates(entries)


def are_numbered(names: Sequence[str]) -> bool:
    """Whether names such as obs_0 give only positions."""
    stems = {re.sub(r"_?\d+$", "", plain(name)) for name in names}
    return len(stems) == 1


def _by_environment(entries: Entries, space: DictSpace, draft: Draft) -> Layout | None:
    names = _coordinates(entries)
    is_by_position = not names or (are_numbered(names) and len(names) == space.shape[0])
    found = {} if is_by_position else {part.key: np.array(own) for part, own in parts_named(names, space)}
    parts = [part for part in space.parts if part.key in found]
    if not parts:
        draft.decide(f"observations: by position, as {space}")
        return None
    draft.decide(f"observations: by name, as {listing([part.key for part in parts])}")
    order = np.concatenate([found[part.key] for part in parts])
    is_whole = all(not shape or math.prod(shape) == 1 for _, shape in entries)
    return Layout(
        [names[at] for at in order] if is_whole else [],
        {part.key: (found[part.key], part.shape) for part in parts},
    )


def _parent(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _is_dictionary(entries: Entries, action: str) -> bool:
    """Several keys make one, unless each is one number and none is nested deeper than the action's key."""
    is_nested = all("/" in name.removeprefix(_parent(action)) for name, _ in entries)
    return is_nested or (len(entries) > 1 and any(shape for _, shape in entries))


def check_keys(entries: Entries, action: str) -> None:
    if len(entries) > MAX_KEYS and _is_dictionary(entries, action):
        raise PeerPLError(
            f"its observations have {len(entries):,} keys, and a dictionary may have {MAX_KEYS:,}; "
            "choose some with --observations, or save them as one array"
        )


def _by_keys(entries: Entries, parent: str) -> Layout:
    keys = [name.removeprefix(parent) for name, _ in entries]
    if len({key.partition("/")[0] for key in keys}) == 1:
        keys = [key.partition("/")[2] or key for key in keys]
    edges = np.cumsum([0, *(math.prod(shape) for _, shape in entries)]).tolist()
    return Layout([], {key: (slice(*edges[at : at + 2]), entries[at][1]) for at, key in enumerate(keys)})


def observation_layout(entries: Entries, roles: Roles, has_keys: bool, draft: Draft) -> Layout:
    """`has_keys` is false for CSV, whose columns make one vector unless there are cameras beside them."""
    space, action, columns = draft.keyed_vectors, roles["actions"][0], [name for name, _ in entries]
    if not entries:
        return Layout([], {})
    if space and (named := _by_environment(entries, space, draft)):
        return named
    has_own_names = not columns[1:] or (len(columns) <= MAX_KEYS // 2 and not are_numbered(columns))
    if (has_keys and _is_dictionary(entries, action)) or ("cameras" in roles and has_own_names and not space):
        return _by_keys(entries, _parent(action))
    names = names_of(entries)
    if space and space.parts[1:] and names and not (are_numbered(names) or draft.config.observations):
        raise PeerPLError(
            f"none of {listing(names)} is named after a key of {space}; "
            "list them in the order of those keys with --observations"
        )
    return Layout(names, {})
