"""Records, as JSON and Arrow have them, that each hold a whole episode and not one step."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.blocks import Block, cells_of, columns_of, flat_items
from peerpl.importers.motion import SMOOTH, roughness
from peerpl.importers.roles import usual
from peerpl.importers.source import Context

_MANY = 16  # steps in a list, where few actions have as many dimensions
_COMPARED = 32

Columns = dict[str, Array]


def _lists_steps(values: Mapping[str, Any], context: Context) -> bool:
    """Whether the record has a list for each key, with an entry for each step."""
    actions, seen, rewards, steps = (
        [values[name] for name in usual(role, list(values), context.config)]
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


def episodes_in(record: Any, context: Context) -> Iterator[Columns]:
    """The columns of each episode in the record, however deep. Nothing if the record is one step."""
    if isinstance(record, list) and record and isinstance(first := record[0], dict | list):
        keys = list(dict(flat_items(first))) if isinstance(first, dict) else []
        if any(episodes_in(first, context)):
            yield from (columns for item in record for columns in episodes_in(item, context))
        elif usual("actions", keys, context.config) and all(isinstance(step, dict) for step in record):
            yield columns_of(record)
    elif isinstance(record, dict):
        values = dict(flat_items(record))
        lists = {name: value for name, value in values.items() if isinstance(value, list) and value}
        people = usual("demonstrator", [name for name in values if name not in lists], context.config)
        columns: Columns = {name: cells_of([values[name]]) for name in people}
        if _lists_steps(values, context):
            for name, own in lists.items():
                columns |= (
                    columns_of([{name: one} for one in own])
                    if isinstance(own[0], dict)
                    else {name: cells_of(own)}
                )
            yield columns
        elif not usual("actions", list(values), context.config):  # such as {"episodes": [{"steps": [...]}]}
            yield from (columns | found for own in lists.values() for found in episodes_in(own, context))


def _are_vector_steps(tables: list[Columns], context: Context) -> bool:
    """Whether time runs from record to record, so that each is one step of parallel environments."""
    if context.config.layout != "auto":
        return context.config.layout == "steps-envs"
    try:
        key = usual("observations", list(tables[0]), context.config)[0]
        seen = np.array([table[key].tolist() for table in tables], float)
    except (ValueError, TypeError, LookupError):  # they differ in length, as only episodes do
        return False
    return roughness(seen) < SMOOTH <= roughness(np.moveaxis(seen, 1, 0))


def episode_blocks(
    records: Iterable[tuple[int, Any]], name: str, noun: str, context: Context
) -> Iterator[Block]:
    """`records` are numbered, and `noun` is what the user would call one."""

    def tables() -> Iterator[tuple[int, str, Columns]]:
        for number, record in records:
            if not (found := list(episodes_in(record, context))):
                raise PeerPLError(f"{noun} {number} is not an episode with steps, as the first {noun} is")
            for index, columns in enumerate(found):
                yield number, f"{noun} {number}" + f", episode {index}" * (len(found) > 1), columns

    head = list(itertools.islice(rest := tables(), _COMPARED))
    is_parallel = _are_vector_steps([columns for *_, columns in head], context)
    for index, (number, group, columns) in enumerate(itertools.chain(head, rest)):
        if not is_parallel:
            yield Block(format=name, columns=columns, group=group, wording="step {}")
            continue
        envs = np.arange(len(columns[usual("actions", list(columns), context.config)[0]]))
        yield Block(
            format=name,
            columns={**columns, "env_index": envs},
            continues=index > 0,
            numbers=np.full_like(envs, number),
            wording=f"{noun} {{}}",
        )
