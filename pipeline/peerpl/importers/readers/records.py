"""Records, as JSON and Arrow have them, that each hold a whole episode and not one step."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import Column, cells_of
from peerpl.importers.draft import Draft
from peerpl.importers.infer.motion import SMOOTH, roughness
from peerpl.importers.infer.names import OF_EPISODES, usual
from peerpl.importers.readers.blocks import Block, columns_of, flat_items

_MANY = 16  # steps in a list, where few actions have as many dimensions
_COMPARED = 32

Columns = dict[str, Column]


def _lists_steps(values: Mapping[str, Any], draft: Draft) -> bool:
    """Whether the record has a list for each key, with an entry for each step."""
    actions, seen, rewards, steps = (
        [values[name] for name in usual(role, list(values), draft.config)]
        for role in ("actions", "observations", "rewards", "step")
    )
    if not actions or not all(isinstance(one, list) and one for one in (*actions, *seen, *rewards, *steps)):
        return False
    are_vectors = bool(seen) and isinstance(seen[0][0], list | dict)
    if rewards:
        return are_vectors or len(rewards[0]) == len(actions[0]) > 1
    is_alike = bool(seen) and all(len(one) - len(actions[0]) in (0, 1) for one in seen)
    are_states = is_alike and len(actions[0]) >= _MANY and all(type(state) is int for state in seen[0])
    return are_states or (is_alike and are_vectors)


def episodes_in(record: Any, draft: Draft) -> Iterator[Columns]:
    """The columns of each episode in the record, however deep. Nothing if the record is one step."""
    if isinstance(record, list) and record and isinstance(first := record[0], dict | list):
        keys = list(dict(flat_items(first))) if isinstance(first, dict) else []
        if any(episodes_in(first, draft)):
            yield from (columns for item in record for columns in episodes_in(item, draft))
        elif usual("actions", keys, draft.config) and all(isinstance(step, dict) for step in record):
            yield columns_of(record)
    elif isinstance(record, dict):
        values = dict(flat_items(record))
        lists = {name: value for name, value in values.items() if isinstance(value, list) and value}
        others = [name for name in values if name not in lists]
        about = (name for role in OF_EPISODES for name in usual(role, others, draft.config))
        columns: Columns = {name: cells_of([values[name]]) for name in about}
        if _lists_steps(values, draft):
            for name, own in lists.items():
                columns |= (
                    columns_of([{name: one} for one in own])
                    if isinstance(own[0], dict)
                    else {name: cells_of(own)}
                )
            yield columns
        elif not usual("actions", list(values), draft.config):  # such as {"episodes": [{"steps": [...]}]}
            yield from (columns | found for own in lists.values() for found in episodes_in(own, draft))


def _are_vector_steps(tables: list[Columns], draft: Draft) -> bool:
    """Whether time runs from record to record, so that each is one step of parallel environments."""
    if draft.config.layout != "auto":
        return draft.config.layout == "steps-envs"
    try:
        key = usual("observations", list(tables[0]), draft.config)[0]
        seen = np.array([table[key][:].tolist() for table in tables], float)
    except (ValueError, TypeError, LookupError):  # they differ in length, as only episodes do
        return False
    return roughness(seen) < SMOOTH <= roughness(np.moveaxis(seen, 1, 0))


def episode_blocks(records: Iterable[tuple[int, Any]], name: str, noun: str, draft: Draft) -> Iterator[Block]:
    """`records` are numbered, and `noun` is what the user would call one."""

    def tables() -> Iterator[tuple[int, str, Columns]]:
        for number, record in records:
            if not (found := list(episodes_in(record, draft))):
                raise PeerPLError(f"{noun} {number} is not an episode with steps, as the first {noun} is")
            for index, columns in enumerate(found):
                yield number, f"{noun} {number}" + f", episode {index}" * (len(found) > 1), columns

    head = list(itertools.islice(rest := tables(), _COMPARED))
    is_parallel = _are_vector_steps([columns for *_, columns in head], draft)
    for index, (number, group, columns) in enumerate(itertools.chain(head, rest)):
        if not is_parallel:
            yield Block(format=name, columns=columns, group=group, wording="step {}")
            continue
        envs = np.arange(columns[usual("actions", list(columns), draft.config)[0]].shape[0])
        yield Block(
            format=name,
            columns={**columns, "env_index": envs},
            continues=index > 0,
            numbers=np.full_like(envs, number),
            wording=f"{noun} {{}}",
        )
