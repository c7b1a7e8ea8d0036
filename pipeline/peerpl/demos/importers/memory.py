"""Demonstrations that are already in Python: a table of arrays, or a sequence of episodes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from peerpl.demos.importers.keyed import keyed_source
from peerpl.demos.importers.roles import keys_of
from peerpl.demos.importers.source import Context, RawEpisode, Source, ending_of, steps_of
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError


def _arrays(value: Any, path: str = "") -> dict[str, Array]:
    """The arrays in nested mappings, by their paths."""
    if hasattr(value, "unwrap"):  # imitation's DictObs
        value = value.unwrap()
    if isinstance(value, list | tuple) and value and isinstance(value[0], Mapping):  # one for each step
        value = {name: [step[name] for step in value] for name in value[0]}
    if not isinstance(value, Mapping):
        return {path.rstrip("/"): np.asarray(value)}
    return {
        key: leaf for name, child in value.items() for key, leaf in _arrays(child, f"{path}{name}/").items()
    }


def _field(episode: Any, *names: str) -> Any:
    values = (
        episode.get(name) if isinstance(episode, Mapping) else getattr(episode, name, None) for name in names
    )
    return next((value for value in values if value is not None), None)


def _raw(episode: Any, index: int, context: Context) -> RawEpisode:
    observations, actions = _field(episode, "observations", "obs"), _field(episode, "actions", "acts")
    if observations is None or actions is None:
        raise PeerPLError(f"episode {index} needs observations (or obs) and actions (or acts)")
    parts, rewards = _arrays(observations), _field(episode, "rewards", "rews")
    flags = (
        _field(episode, *names) for names in (("terminations", "terminated"), ("truncations", "truncated"))
    )
    ending = _field(episode, "ending") or ending_of(*(np.ravel(values)[-1:].any() for values in flags))
    if ending not in (None, "terminated", "truncated"):
        raise PeerPLError(f"the ending of episode {index} should be terminated, truncated or None")
    return RawEpisode(
        observations=parts[""] if "" in parts else {key: parts[key] for key in keys_of(list(parts), context)},
        actions=np.asarray(actions),
        rewards=None if rewards is None else np.asarray(rewards),
        ending=ending,
        place=steps_of(f"episode {index}"),
    )


def read_memory(data: Mapping[str, Any] | Iterable[Any], context: Context) -> Source:
    if hasattr(data, "columns"):  # a DataFrame, whose cells may be whole vectors
        frame: Any = data
        data = {str(name): np.array(frame[name].tolist()) for name in frame.columns}
    if isinstance(data, Mapping):
        return keyed_source("arrays", _arrays(data), context)
    held = list(data) if isinstance(data, Iterator) else data  # it is read twice

    def episodes() -> Iterator[RawEpisode]:
        return (_raw(episode, index, context) for index, episode in enumerate(held))

    has_keys = (first := next(episodes(), None)) and isinstance(first.observations, dict)
    return Source(format="episodes", episodes=episodes, settings=("observations",) if has_keys else ())
