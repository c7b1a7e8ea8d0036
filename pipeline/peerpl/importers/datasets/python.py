"""Episodes that are already in Python: mappings, or objects such as imitation's trajectories."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from peerpl.demos.episode import Ending, Episode
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import RawEpisode, ending_of, steps_of
from peerpl.importers.columns.arrays import cells_of, side_by_side
from peerpl.importers.datasets.blanks import is_blank, without_blank_final
from peerpl.importers.datasets.infos import masks_in_infos, stacked_masks
from peerpl.importers.draft import Draft
from peerpl.importers.infer.demonstrators import main_label
from peerpl.importers.infer.names import OF_EPISODES, asked_for, in_order, usual
from peerpl.importers.infer.roles import keys_of
from peerpl.importers.source import Source

_OF_STEPS = {"propensity": "propensities", "intervention": "interventions"}


def arrays_in(value: Any, path: str = "") -> dict[str, Array]:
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
        key: leaf for name, child in value.items() for key, leaf in arrays_in(child, f"{path}{name}/").items()
    }


def _field(episode: Any, *names: str) -> Any:
    values = (
        episode.get(name) if isinstance(episode, Mapping) else getattr(episode, name, None) for name in names
    )
    return next((value for value in values if value is not None), None)


def _flagged_ending(episode: Any, draft: Draft) -> Ending | None:
    """From the last step's flags, under the names that a table has for them."""
    names = tuple(
        name
        for name in (episode if isinstance(episode, Mapping) else dir(episode))
        if isinstance(name, str) and name[:1].isalpha()
    )
    # imitation's lone `terminal` is true wherever an episode ended.
    names = tuple(name for name in names if name != "terminal" or np.ndim(_field(episode, name)))
    found = {role: usual(role, names, draft.config) for role in ("terminated", "truncated", "done")}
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


def _masks(episode: Any, steps: int, draft: Draft) -> Array | None:
    if (key := draft.mask_key) is None:
        return None
    if (own := _field(episode, key, f"{key}s")) is not None:
        return stacked_masks(own)
    if isinstance(infos := _field(episode, "infos"), Mapping):  # Minari's, with an array for each key
        parts = arrays_in(infos.get(key, {}))
        return side_by_side([parts[name] for name in in_order(parts)]) if parts else None
    masks = [_field(info, key) for info in infos] if np.iterable(infos) else []
    return masks_in_infos(masks, steps, draft)


def _raw(episode: Any, index: int, draft: Draft) -> RawEpisode:
    by_keys = episode.parts if isinstance(episode, Episode) else None
    observations, actions = (
        by_keys or _field(episode, "observations", "obs"),
        _field(episode, "actions", "acts"),
    )
    if observations is None or actions is None:
        raise PeerPLError(f"episode {index} needs observations (or obs) and actions (or acts)")
    parts, rewards = arrays_in(observations), _field(episode, "rewards", "rews")
    if np.ndim(actions) and all(part.shape[:1] == (len(actions) + 1,) for part in parts.values()):
        parts = without_blank_final(parts)
    ending = _field(episode, "ending") or _flagged_ending(episode, draft)
    if ending not in (None, "terminated", "truncated"):
        raise PeerPLError(f"the ending of episode {index} should be terminated, truncated or None")
    said = {role: _field(episode, asked_for(role, (), draft.config) or role) for role in OF_EPISODES}
    success, where = said.pop("success"), f"episode {index}"
    labels = {
        role: main_label(role, cells, where, draft) for role, cells in said.items() if cells is not None
    }
    others = {role: _field(episode, name) for role, name in _OF_STEPS.items()}
    others["success"] = (
        success if success is None or np.ndim(success) else np.full(np.shape(actions)[:1], success)
    )
    return RawEpisode(
        observations=parts[""] if "" in parts else {key: parts[key] for key in keys_of(list(parts), draft)},
        actions=np.asarray(actions),
        rewards=None if rewards is None or is_blank(np.asarray(rewards)) else np.asarray(rewards),
        action_masks=_masks(episode, len(np.atleast_1d(actions)), draft),
        ending=ending,
        name=name if isinstance(name := _field(episode, "name"), str) else None,
        others={role: np.asarray(values) for role, values in others.items() if values is not None},
        demonstrator=labels.get("demonstrator"),
        task=labels.get("task"),
        episode_index=episode.episode_index if isinstance(episode, Episode) else None,
        place=steps_of(where),
    )


def read_episodes(held: Iterable[Any], draft: Draft) -> Source:
    def episodes() -> Iterator[RawEpisode]:
        return (_raw(episode, index, draft) for index, episode in enumerate(held))

    has_keys = (first := next(episodes(), None)) and isinstance(first.observations, dict)
    settings = ("demonstrator", "action_mask", "task", "success", *["observations"] * bool(has_keys))
    return Source(format="episodes", episodes=episodes, settings=settings)
