"""Named arrays, as HDF5 and NumPy files and Python mappings hold them: one table, or one for each episode."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import Column
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import in_order, listing, usual
from peerpl.importers.readers.blocks import Block, check_width

_DEEPEST_GROUP = 3
_NUMBERED = re.compile(r"(.*?[^\W\d_])[_/ .-]?((?:ep|episode|traj|demo)?[_-]?\d+)")
_LEADING = re.compile(r"(\D*\d+)[_ .-](\D.*)")

Groups = dict[str, dict[str, str]]  # for each group, the key of each of its columns


def _grouped(keys: Sequence[str], split: Callable[[str], tuple[str, str] | None]) -> Groups:
    groups: Groups = defaultdict(dict)
    for key in keys:
        if parts := split(key):
            groups[parts[0]][parts[1]] = key
    return groups


def _by_folder(keys: Sequence[str], depth: int) -> Groups:
    def split(key: str) -> tuple[str, str] | None:
        *folders, rest = key.split("/", depth)
        return ("/".join(folders), rest) if len(folders) == depth else None

    return _grouped(keys, split)


def _groupings(keys: Sequence[str], open_key: Callable[[str], Column], draft: Draft) -> Iterator[Groups]:
    """The ways in which keys such as traj_0/obs, ep0_obs or obs_0 could make a table for each episode."""
    for depth in range(_DEEPEST_GROUP, 0, -1):
        yield _by_folder(keys, depth)
    if draft.config.layout == "steps":
        return
    leading = _grouped(keys, lambda key: (match := _LEADING.fullmatch(key)) and (match[1], match[2]))
    if len(leading) > 1:
        yield leading
    trailing = _grouped(keys, lambda key: (match := _NUMBERED.fullmatch(key)) and (match[2], match[1]))
    if len(trailing) > 1:
        # More often obs_0 and action_0 are the first coordinates of one table.
        first, config = next(iter(trailing.values())), draft.config
        seen = [open_key(first[name]) for name in usual("observations", list(first), config)]
        if usual("rewards", list(first), config) or any(len(column.shape) > 1 for column in seen):
            yield trailing


def _episode_groups(keys: Sequence[str], open_key: Callable[[str], Column], draft: Draft) -> Groups:
    config = draft.config
    for groups in _groupings(keys, open_key, draft):
        whole = {name: own for name, own in groups.items() if usual("actions", list(own), config)}
        seeing = [name for name, own in whole.items() if usual("observations", list(own), config)]
        # Without the usual names for observations, only folders are taken for episodes.
        in_folders = all(key.startswith(f"{name}/") for name, own in groups.items() for key in own.values())
        if not seeing and not (len(whole) > 1 and in_folders):
            continue
        kinds = {re.sub(r"\d+", "#", name) for name in whole}
        if odd := [name for name in groups if name not in whole and re.sub(r"\d+", "#", name) in kinds]:
            if not in_folders:
                continue
            raise PeerPLError(f"its group {odd[0]} has no actions, as the others have")
        taken = {key for own in whole.values() for key in own.values()}
        rest = [key for key in keys if key not in taken]
        if usual("actions", [key for key in rest if "/" not in key], config):
            break
        if rest:
            draft.decide(f"not read: {listing(draft.propose('unread', rest))}")
        return whole
    return {}


def _whole(column: Any) -> Any:
    return column[()]


def keyed_blocks(
    name: str, keys: Sequence[str], open_key: Callable[[str], Column], draft: Draft, lasting: bool
) -> Iterator[Block]:
    """Arrays are opened one group at a time, as a file may hold a great many."""
    groups = _episode_groups(keys, open_key, draft) or {"": {key: key for key in keys}}
    person = draft.config.demonstrator
    for index, group in enumerate(in_order(groups)):
        check_width(len(groups[group]))
        columns = {column: open_key(key) for column, key in groups[group].items()}
        if person and person in keys and person not in columns:  # one array names them for all the groups
            names = np.ravel(_whole(open_key(person)))
            columns[person] = names[index : index + 1] if len(names) == len(groups) else names
        elif person and person in columns and not columns[person].shape:
            columns[person] = np.ravel(_whole(columns[person]))
        yield Block(
            format=name,
            columns={name: column for name, column in columns.items() if column.shape},
            group=group if len(groups) > 1 else "",
            has_axes=True,
            lasting=lasting and len(groups) == 1,
        )
