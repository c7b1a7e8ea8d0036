"""Once a table is whole, its words become positions among the values that the schema will list."""

import json
import math
import re
from collections.abc import Sequence

import numpy as np

from peerpl.envs.field_types import MAX_CATEGORIES
from peerpl.envs.names import MAX_NAME_LENGTH
from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.envs.spec import MAX_ACTIONS
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import Column, as_matrix, blocks
from peerpl.importers.columns.cells import Cells
from peerpl.importers.columns.labels import BLANK, Labels
from peerpl.importers.columns.words import Words
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import listing
from peerpl.importers.source import Entry
from peerpl.importers.table import Table

LEAST_IDS = 20  # among fewer rows, honest categories may not repeat
DISTINCT = 0.9  # of its cells. Times and ids of visitors repeat now and then.


def words_of(cells: Cells) -> Words | None:
    return cells.words if cells.words and cells.words.in_use else None


def is_id(cells: Sequence[Cells], at: int, table: Table) -> bool:
    """Whether a column of the observation has words that hardly repeat, among rows or among episodes."""
    if not (words := words_of(cells[at])) or words.listed or (count := len(words.labels.names)) < LEAST_IDS:
        return False
    column, first = table.columns["observations"], sum(math.prod(one.shape or ()) for one in cells[:at])
    codes = np.concatenate([as_matrix(column[rows])[:, first] for rows in blocks(column)])
    if count > DISTINCT * np.sum(is_filled := ~np.isnan(codes)):
        return True
    if (ids := table.columns.get("episode_id")) is None:
        return False
    pairs = np.unique((ids[is_filled] << 32) + codes[is_filled].astype(int))
    return bool(min(count, len(np.unique(ids[is_filled]))) > DISTINCT * len(pairs))


def entry_of(name: str, cells: Cells, draft: Draft) -> Entry:
    if not (words := words_of(cells)):
        return Entry(name, cells.shape or (), is_flag=cells.is_flag)
    if len(values := words.values) > MAX_CATEGORIES:
        raise PeerPLError(
            f"'{name}' has {len(values):,} values, and a category may have {MAX_CATEGORIES:,}; "
            "leave it out of --observations"
        )
    if long := next((value for value in values if len(value) > MAX_NAME_LENGTH), None):
        raise PeerPLError(
            f"'{name}' has the text '{long:.40}', and a category's values have at most {MAX_NAME_LENGTH} "
            "characters; leave it out"
        )
    if unseen := words.labels.names[len(values) :]:
        draft.decide(
            f"values of {name:.40} that are not listed, and so unseen ({len(unseen):,}): {listing(unseen)}"
        )
    return Entry(name, (), tuple(values))


def first_choice(words: Words, draft: Draft) -> int:
    """The number of the action that the first word stands for."""
    if not (env := draft.env):
        return 0
    if not words.listed or not all(one.ordered for one in draft.given.actions or ()):
        raise PeerPLError(
            f"its actions are the words {listing(words.values)}, and {env.name} has {env.action_space}; "
            "list the words in the environment's order with --action-names"
        )
    return env.action_space.start if isinstance(env.action_space, DiscreteSpace) else 0


def coded(
    column: Column, cells: Sequence[Cells], is_kept: Sequence[bool], draft: Draft, start: int = 0
) -> Column:
    """With each word's position, counted from `start`, and only the kept of its parts."""
    sizes = [math.prod(one.shape or ()) for one in cells]
    firsts = np.cumsum([0, *sizes]).tolist()
    lookups = {
        firsts[at]: words.positions() + start for at, one in enumerate(cells) if (words := words_of(one))
    }
    if not lookups:
        return column
    spool, kept = draft.spool(), np.repeat(is_kept, sizes)
    for rows in blocks(column):
        values = as_matrix(column[rows]).astype(float)
        for at, lookup in lookups.items():
            values[:, at] = lookup[np.nan_to_num(values[:, at], nan=BLANK).astype(int)]
        spool.append(values[:, kept] if column.shape[1:] or not kept.any() else values[:, 0])
    return spool


def _members(cell: str) -> list[str]:
    """Of a list as Python or JSON prints it, or as a person types it."""
    try:
        return list(map(str, json.loads(cell.replace("'", '"'))))
    except (ValueError, TypeError):
        return re.findall(
            r"[^\s,;|'\"\[\]()]+" if not re.search("[,;|]", cell) else r"\w[^,;|'\"\[\]()]*", cell
        )


def masks_of_lists(lists: Labels, actions: Cells, draft: Draft) -> Array:
    """A mask for each list of legal actions, and then one of NaN for a blank."""
    members = list(map(_members, lists.names))
    names = list(dict.fromkeys(name for own in members for name in own))
    if words := words_of(actions):
        for name in names if not words.listed else ():
            words.labels.code(name)
        size, positions = len(words.values), words.positions()
        numbers = {
            name: positions[BLANK if (code := words.labels.find(name)) is None else code] for name in names
        }
    else:
        numbers = {name: float(name) if name.isdecimal() else np.nan for name in names}
        space, stated = draft.env and draft.env.action_space, draft.given.actions
        known = space.n if isinstance(space, DiscreteSpace) else len(stated[0].values) if stated else 0
        size = known or int(min(np.fmax.reduce([0, *numbers.values()]) + 1, MAX_ACTIONS))
    if odd := [name for name, number in numbers.items() if not number < size]:
        raise PeerPLError(f"its lists of legal actions name '{odd[0]:.40}', which is none of its actions")
    masks = np.zeros((len(members) + 1, size), np.float16)
    for row, own in enumerate(members):
        masks[row, [int(numbers[name]) for name in own]] = 1
    masks[BLANK] = np.nan
    return masks
