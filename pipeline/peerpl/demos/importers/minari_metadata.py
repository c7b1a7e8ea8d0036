"""The spaces and the environment that a Minari dataset declares. Nothing that it names is imported."""

import json
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from peerpl.demos.importers.source import Context
from peerpl.envs.atari import atari_ids
from peerpl.envs.spaces import ActionSpace, BoxSpace, DiscreteSpace, MultiDiscreteSpace, bound_of
from peerpl.errors import PeerPLError

# These leave observations and actions as they are, or change them in a way that their shapes show.
_UNDERSTOOD = {
    "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "Monitor",
    "DataCollector", "FlattenObservation", "ClipAction",
}  # fmt: skip
_UNDERSTOOD_FOR_ATARI = {"AtariPreprocessing", "FrameStack", "FrameStackObservation"}
_ATARI_KWARGS = ("repeat_action_probability", "full_action_space", "max_num_frames_per_episode")

Description = dict[str, Any]


def nested_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str | bytes) else value


def leaf_spaces(description: Description | None, prefix: str = "") -> dict[str, Description]:
    """The spaces within a Dict or Tuple, by their paths. Any other space has the one path ''."""
    if description is None:
        return {}
    children = description.get("subspaces")
    if children is None:
        return {prefix.rstrip("/"): description}
    named = children.items() if isinstance(children, dict) else enumerate(children)
    return {
        path: leaf for key, child in named for path, leaf in leaf_spaces(child, f"{prefix}{key}/").items()
    }


def plain_space(description: Description | None) -> ActionSpace | None:
    """Our form of a space that has no parts, if there is one."""
    if description is None:
        return None
    if description["type"] == "Discrete":
        return DiscreteSpace(n=description["n"], start=description.get("start", 0))
    if description["type"] == "MultiDiscrete" and np.ndim(nvec := description["nvec"]) == 1:
        return MultiDiscreteSpace(nvec=nvec, start=description.get("start", [0] * len(nvec)))
    if description["type"] == "Box":
        low, high = (bound_of(np.array(description[end], float)) for end in ("low", "high"))
        return BoxSpace(shape=description["shape"], dtype=description["dtype"], low=low, high=high)
    return None


def _atari_kwargs(name: str, kwargs: Description, wrappers: dict[str, Description]) -> Description:
    """The frames of a step are the game's own times the wrapper's, so none is skipped twice."""
    own = kwargs.get("frameskip", 1 if "NoFrameskip" in name else 4)
    if not isinstance(own, int):
        raise PeerPLError(f"it was recorded with a random frameskip, {own}, which PeerPL cannot play")
    settings = {key: kwargs[key] for key in _ATARI_KWARGS if kwargs.get(key) is not None}
    if (preprocessing := wrappers.get("AtariPreprocessing")) is None:
        return {**settings, "frameskip": own, "noop_max": 0}
    skip, noops = preprocessing.get("frame_skip", 4), preprocessing.get("noop_max", 30)
    return {**settings, "frameskip": own * skip, "noop_max": noops}


def environment(metadata: Mapping[str, Any], context: Context) -> tuple[str | None, Description]:
    """The id, and our arguments for it."""
    if ours := nested_json(metadata.get("peerpl_env")):
        return ours["id"], ours["kwargs"]
    if not (spec := nested_json(metadata.get("env_spec"))):
        return None, {}
    name, kwargs = spec["id"], dict(spec.get("kwargs") or {})
    wrappers = {one["name"]: one.get("kwargs") or {} for one in spec.get("additional_wrappers") or ()}
    known = _UNDERSTOOD | (_UNDERSTOOD_FOR_ATARI if name in atari_ids() else set())
    if unknown := [wrapper for wrapper in wrappers if wrapper not in known]:
        context.warn(
            f"it was recorded through the wrappers {', '.join(unknown)}, which rollouts will not apply"
        )
    if name in atari_ids():
        return name, _atari_kwargs(name, kwargs, wrappers)
    kwargs.pop("render_mode", None)
    registered, limit = gymnasium.registry.get(name), spec.get("max_episode_steps")
    if limit is not None and (registered is None or registered.max_episode_steps != limit):
        kwargs["max_episode_steps"] = limit
    return name, kwargs
