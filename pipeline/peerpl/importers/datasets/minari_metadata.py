"""The spaces and the environment that a Minari dataset declares. Nothing that it names is imported."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pydantic import TypeAdapter, ValidationError

from peerpl.envs.atari import atari_ids
from peerpl.envs.gym_spaces import describe_actions, describe_observations
from peerpl.envs.names import Names
from peerpl.envs.spaces import ActionSpace, DictSpace, ObservationSpace
from peerpl.envs.spec import Registration, Wrapper
from peerpl.envs.wrappers import recorded
from peerpl.errors import UnplayableError

_ATARI_KWARGS = ("repeat_action_probability", "full_action_space", "max_num_frames_per_episode")
# A package and its versions. Anything longer may hold a path or a login.
_REQUIREMENT = re.compile(r"[-\w.,\[\] <>=!~*]{1,200}")

Description = dict[str, Any]


def nested_json(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str | bytes) else value


def leaf_spaces(description: Description | None, prefix: str = "") -> dict[str, Description]:
    """The spaces within a Dict or Tuple, by their paths. Any other space has the one path ''."""
    if description is None:
        return {}
    children = description.get("subspaces")
    if children is None:
        return {prefix.removesuffix("/"): description}
    named = children.items() if isinstance(children, dict) else enumerate(children)
    return {
        path: leaf for key, child in named for path, leaf in leaf_spaces(child, f"{prefix}{key}/").items()
    }


def _gym_space(leaf: Description) -> spaces.Space[Any]:
    match leaf["type"]:
        case "Discrete":
            return spaces.Discrete(leaf["n"], start=leaf.get("start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(leaf["nvec"], leaf.get("dtype", "int64"), start=leaf.get("start"))
        case "MultiBinary":
            return spaces.MultiBinary(leaf["n"])
        case "Box":
            low, high = (np.array(leaf[end], leaf["dtype"]) for end in ("low", "high"))
            return spaces.Box(low, high, leaf["shape"], leaf["dtype"])
    return spaces.Space()


def observation_space(leaves: Mapping[str, Description], keys: Sequence[str]) -> ObservationSpace | None:
    """Our form of the chosen keys' space, if there is one."""
    if not leaves:
        return None
    chosen = [(key, _gym_space(leaves[key])) for key in keys]
    try:
        described = describe_observations(chosen[0][1] if "" in leaves else spaces.Dict(chosen))
        space: ObservationSpace = TypeAdapter(ObservationSpace).validate_python(described)
    except ValidationError:
        return None
    # A lone image under a key is read as a plain observation.
    return None if isinstance(space, DictSpace) and len(space.cameras) == len(keys) == 1 else space


def action_space(description: Description | None) -> ActionSpace | None:
    described = description and describe_actions(_gym_space(description))
    return TypeAdapter(ActionSpace).validate_python(described) if described else None


def is_kept_exactly(description: Description | None) -> bool:
    """Whether an export would give this space back. A Tuple, or a key with a slash, would be a Dict."""
    if description is None or description["type"] == "Tuple":
        return False
    children = description.get("subspaces", {})
    return all("/" not in key and is_kept_exactly(child) for key, child in children.items())


def _atari_kwargs(spec: Description, wrappers: Sequence[Wrapper]) -> Description:
    """The frames of a step are the game's own times the wrapper's, so none is skipped twice."""
    kwargs = spec.get("kwargs") or {}
    own = kwargs.get("frameskip", 1 if "NoFrameskip" in spec["id"] else 4)
    if not isinstance(own, int):
        raise UnplayableError(f"it was recorded with a random frameskip, {own}, which PeerPL cannot play")
    for name in ("mode", "difficulty", "continuous"):  # ALE's vector interface has no such settings
        if kwargs.get(name):
            raise UnplayableError(f"it was recorded with {name}={kwargs[name]}, which PeerPL's Atari lacks")
    settings = {key: kwargs[key] for key in _ATARI_KWARGS if kwargs.get(key) is not None}
    if limit := spec.get("max_episode_steps"):
        frames = settings.get("max_num_frames_per_episode") or limit * own
        settings["max_num_frames_per_episode"] = min(frames, limit * own)
    settings |= {"frameskip": own, "noop_max": 0}
    for wrapper in wrappers:
        given: Description = wrapper.kwargs
        if wrapper.name == "AtariPreprocessing":
            if given.get("terminal_on_life_loss"):
                raise UnplayableError("its episodes end at each lost life, and PeerPL plays whole games")
            settings |= {"frameskip": own * given.get("frame_skip", 4), "noop_max": given.get("noop_max", 30)}
        elif wrapper.name != "FrameStackObservation":  # the observations show the stack
            raise UnplayableError(
                f"it was recorded through the wrapper {wrapper.name}, which PeerPL's Atari lacks"
            )
    return settings


def _registration(spec: Description, metadata: Mapping[str, Any]) -> Registration | None:
    requirements = [one for one in metadata.get("requirements", ()) if _REQUIREMENT.fullmatch(one)]
    try:
        return Registration(
            entry_point=spec.get("entry_point", ""),
            max_episode_steps=spec.get("max_episode_steps"),
            requirements=tuple(requirements),
        )
    except ValidationError:
        return None


def _own_environment(record: Description, metadata: Mapping[str, Any]) -> Description:
    """The first exports have only the id and the arguments."""
    registration = record.get("registration")
    return {
        "env": record["id"],
        "env_kwargs": record["kwargs"],
        "wrappers": tuple(map(Wrapper.model_validate, record.get("wrappers", ()))),
        "unplayable": record.get("unplayable"),
        "inferred": record.get("inferred", "env_spec" not in metadata),
        "names": Names.model_validate(record.get("names", {})),
        "registration": registration and Registration.model_validate(registration),
    }


def environment(metadata: Mapping[str, Any]) -> Description:
    """The fields of a source that describe its environment."""
    if ours := nested_json(metadata.get("peerpl_env")):
        return _own_environment(ours, metadata)
    if not (spec := nested_json(metadata.get("env_spec"))):
        return {}
    name, kwargs = spec["id"], dict(spec.get("kwargs") or {})
    wrappers = recorded(spec.get("additional_wrappers") or ())
    if name in atari_ids():
        try:
            return {"env": name, "env_kwargs": _atari_kwargs(spec, wrappers)}
        except UnplayableError as error:
            return {"env": name, "unplayable": str(error)}
    kwargs.pop("render_mode", None)
    registered, limit = gymnasium.registry.get(name), spec.get("max_episode_steps")
    if limit is not None and (registered is None or registered.max_episode_steps != limit):
        kwargs["max_episode_steps"] = limit
    return {
        "env": name,
        "env_kwargs": kwargs,
        "wrappers": wrappers,
        "registration": _registration(spec, metadata),
    }
