"""Demonstrations that are already in Python: a table of arrays, or a sequence of episodes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from peerpl.demos.episode import Ending, Episode
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.blanks import is_blank, without_blank_final
from peerpl.importers.blocks import Block, cells_of, check_width, columns_of, repeated
from peerpl.importers.columns import side_by_side
from peerpl.importers.demonstrators import main_demonstrator
from peerpl.importers.infos import masks_in_infos, stacked_masks
from peerpl.importers.keyed import keyed_blocks
from peerpl.importers.roles import asked_for, in_order, keys_of, usual
from peerpl.importers.source import Context, RawEpisode, Source, ending_of, steps_of
from peerpl.importers.tables import table_source


def _arrays(value: Any, path: str = "") -> dict[str, Array]:
    """The arrays in nested mappings, by their paths."""
    if hasattr(value, "unwrap"):  # imitation's DictObs
        value = value.unwrap()
    if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):  # one for each step
        value = {name: [step[name] for step in value] for name in value[0]}
    if not isinstance(value, Mapping):
        try:
            return {path.rstrip("/"): np.asarray(value)}
        except ValueError:  # rows of different lengths, whose fault is named with its row
            return {path.rstrip("/"): cells_of(value)}
    return {
        key: leaf for name, child in value.items() for key, leaf in _arrays(child, f"{path}{name}/").items()
    }


def _field(episode: Any, *names: str) -> Any:
    values = (
        episode.get(name) if isinstance(episode, Mapping) else getattr(episode, name, None) for name in names
    )
    return next((value for value in values if value is not None), None)


def _flagged_ending(episode: Any, context: Context) -> Ending | None:
    """From the last step's flags, under the names that a table has for them."""
    names = tuple(
        name
        for name in (episode if isinstance(episode, Mapping) else dir(episode))
        if isinstance(name, str) and name[:1].isalpha()
    )
    # imitation's lone `terminal` is true wherever an episode ended.
    names = tuple(name for name in names if name != "terminal" or np.ndim(_field(episode, name)))
    found = {role: usual(role, names, context.config) for role in ("terminated", "truncated", "done")}
    last = {
        role: np.ravel(flags)[-1:]
        for role, own in found.items()
        if (flags := _field(episode, *own)) is not None
    }
    if found["terminated"] == ["terminals"] and len(last) == 1:  # often set at time limits too
        return None
    terminated, truncated, done = (last.get(role, np.zeros(0)).sum() for role in found)
    if done and len(last) == 2 and not (terminated or truncated):  # which leaves the third
        return "truncated" if "terminated" in last else "terminated"
    return ending_of(terminated == 1, truncated or terminated == 2)


def _masks(episode: Any, steps: int, context: Context) -> Array | None:
    if (key := context.mask_key) is None:
        return None
    if (own := _field(episode, key, f"{key}s")) is not None:
        return stacked_masks(own)
    if isinstance(infos := _field(episode, "infos"), Mapping):  # Minari's, with an array for each key
        parts = _arrays(infos.get(key, {}))
        return side_by_side([parts[name] for name in in_order(parts)]) if parts else None
    masks = [_field(info, key) for info in infos] if np.iterable(infos) else []
    return masks_in_infos(masks, steps, context)


def _raw(episode: Any, index: int, context: Context) -> RawEpisode:
    by_keys = episode.parts if isinstance(episode, Episode) else None
    observations, actions = (
        by_keys or _field(episode, "observations", "obs"),
        _field(episode, "actions", "acts"),
    )
    if observations is None or actions is None:
        raise PeerPLError(f"episode {index} needs observations (or obs) and actions (or acts)")
    parts, rewards = _arrays(observations), _field(episode, "rewards", "rews")
    if np.ndim(actions) and all(part.shape[:1] == (len(actions) + 1,) for part in parts.values()):
        parts = without_blank_final(parts)
    ending = _field(episode, "ending") or _flagged_ending(episode, context)
    if ending not in (None, "terminated", "truncated"):
        raise PeerPLError(f"the ending of episode {index} should be terminated, truncated or None")
    wanted = asked_for("demonstrator", (), context.config) or "demonstrator"
    person = None if wanted == "none" else _field(episode, wanted)
    return RawEpisode(
        observations=parts[""] if "" in parts else {key: parts[key] for key in keys_of(list(parts), context)},
        actions=np.asarray(actions),
        rewards=None if rewards is None or is_blank(np.asarray(rewards)) else np.asarray(rewards),
        action_masks=_masks(episode, len(np.atleast_1d(actions)), context),
        ending=ending,
        name=name if isinstance(name := _field(episode, "name"), str) else None,
        demonstrator=None if person is None else main_demonstrator(person, f"episode {index}", context),
        episode_index=episode.episode_index if isinstance(episode, Episode) else None,
        place=steps_of(f"episode {index}"),
    )


def _column(values: Any) -> Array:
    """Of a DataFrame, whose cells may be whole vectors, words or pandas' own missing value."""
    array = np.asarray(values)
    return values.to_numpy(object, na_value=None) if array.dtype.kind == "O" else array


def _blocks(data: Any, context: Context) -> Iterator[Block] | None:
    """Those of a table, or None for anything else."""
    if hasattr(data, "iloc"):
        if any(name is not None for name in data.index.names):  # such as an index of episode and step
            data = data.reset_index(allow_duplicates=True)
        check_width(len(names := [str(name) for name in data.columns]))
        columns = {name: _column(values) for name, (_, values) in zip(names, data.items(), strict=True)}
        if nested := [name for name, own in columns.items() if len(own) and isinstance(own[0], Mapping)]:
            columns |= columns_of([{name: columns[name][row] for name in nested} for row in range(len(data))])
        columns = {name: column for name, column in columns.items() if name not in nested}
        return iter([Block(format="DataFrame", columns=columns, twice=repeated(names))])
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow

        from peerpl.importers.arrow_table import read_batches

        return read_batches(pyarrow.RecordBatchReader.from_stream(data), "Arrow", context)
    if isinstance(data, Mapping):
        arrays = _arrays(data)
        return keyed_blocks("arrays", list(arrays), arrays.__getitem__, context, lasting=True)
    return None


def read_memory(data: Any, context: Context) -> Source:
    if (blocks := _blocks(data, context)) is not None:
        return table_source(blocks, context)
    held = list(data) if isinstance(data, Iterator) else data  # it is read twice
    if (
        isinstance(held, list | tuple)
        and held
        and not isinstance(held[0], Mapping)
        and _blocks(held[0], context)
    ):
        tables = ((index, _blocks(one, context) or ()) for index, one in enumerate(held))
        parts = (replace(block, file=f"table {index}") for index, blocks in tables for block in blocks)
        return table_source(parts, context)

    def episodes() -> Iterator[RawEpisode]:
        return (_raw(episode, index, context) for index, episode in enumerate(held))

    has_keys = (first := next(episodes(), None)) and isinstance(first.observations, dict)
    return Source(
        format="episodes",
        episodes=episodes,
        settings=("demonstrator", "action_mask", *["observations"] * bool(has_keys)),
    )
