"""What a Minari dataset says about its environment, with nothing in it that belongs to this machine."""

import dataclasses
import json
import re
import sys
import warnings
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec as GymSpec

from peerpl.envs.gym import make_env
from peerpl.envs.gym_spaces import describe_actions, describe_observations
from peerpl.envs.random_mdp import register
from peerpl.envs.spaces import DictSpace
from peerpl.envs.spec import EnvSpec
from peerpl.envs.wrappers import still_needed
from peerpl.errors import PeerPLError
from peerpl.runtime.env_kwargs import NOT_STORED, without_secrets

Spaces = tuple[spaces.Space[Any], spaces.Space[Any]]

LOCAL_PATH = re.compile(r"/[^/]|~\w*/|[A-Za-z]:[\\/]|\\\\|file:")


def own_record(env: EnvSpec) -> dict[str, Any]:
    """What our import needs, and Minari has no place for."""
    kept = {"id", "kwargs", "wrappers", "unplayable", "inferred", "names", "registration"}
    record = env.model_dump(mode="json", include=kept)
    if isinstance(env.observation_space, DictSpace):
        record["keys"] = [part.key for part in env.observation_space.parts]
    return record


def _entry_point(entry: Any) -> str:
    """Where another process finds what builds the environment."""
    if not isinstance(entry, str):
        module, name = getattr(entry, "__module__", ""), getattr(entry, "__qualname__", "")
        if getattr(sys.modules.get(module), name, None) is not entry:
            raise PeerPLError("what builds it has no name that can be imported")
        entry = f"{module}:{name}"
    if entry.partition(":")[0] in ("__main__", "__mp_main__"):
        raise PeerPLError("it is defined in a script, which cannot be imported")
    return str(entry)


def _as_stored(spec: GymSpec, env: EnvSpec) -> GymSpec:
    """The spec with the data's arguments, as it will be after a stay in JSON."""
    kwargs: dict[str, Any] = {**spec.kwargs, **env.kwargs}
    limit = kwargs.pop("max_episode_steps", spec.max_episode_steps)
    for wrapper in spec.additional_wrappers:
        _entry_point(wrapper.entry_point)
    spec = dataclasses.replace(
        spec,
        entry_point=_entry_point(spec.entry_point),
        vector_entry_point=None,
        kwargs=kwargs,
        max_episode_steps=limit,
    )
    try:
        text = spec.to_json()
    except (TypeError, ValueError):
        raise PeerPLError("its arguments cannot be written as JSON") from None
    stored = GymSpec.from_json(text)
    owners: list[Any] = [stored, *stored.additional_wrappers]
    if NOT_STORED in json.dumps([without_secrets(one.kwargs or {}) for one in owners]):
        raise PeerPLError("its arguments may hold a secret or a path on this machine")
    return stored


def _essentials(env: EnvSpec) -> tuple[object, ...]:
    """What the values depend on. Older files lack some bounds of observations, and keys have any order."""
    seen, actions = env.observation_space, env.action_space
    parts = {part.key: part for part in seen.parts} if isinstance(seen, DictSpace) else {"": seen}
    limits = [bound.tolist() for bound in actions.limits()]
    return {key: str(part) for key, part in parts.items()}, str(actions), limits


def _tried(spec: GymSpec, env: EnvSpec) -> Spaces:
    """The spaces of what `recover_environment` will build, if they are the data's."""
    try:
        with warnings.catch_warnings(action="ignore"), gymnasium.make(spec) as built:
            found = built.observation_space, built.action_space
            theirs = EnvSpec.model_validate(
                {
                    "id": env.id,
                    "observation_space": describe_observations(found[0]),
                    "action_space": describe_actions(found[1]),
                }
            )
    except Exception as error:
        raise PeerPLError(f"it cannot be built from its spec: {type(error).__name__}: {error}") from error
    if _essentials(theirs) != _essentials(env):
        raise PeerPLError("its spaces are not those of the data")
    return found


def recoverable(env: EnvSpec) -> tuple[GymSpec, Spaces | None]:
    """The spec that builds the data's environment, and its spaces if it is installed. Fails if none does."""
    if env.unplayable:
        raise PeerPLError(env.unplayable)
    if env.atari:
        raise PeerPLError("Gymnasium's game lacks PeerPL's preprocessing")
    register()
    if registered := gymnasium.registry.get(env.name):
        _as_stored(registered, env)  # refuses before anything is started
        with make_env(env.name, env.kwargs) as bare:
            own = bare.spec.additional_wrappers if bare.spec else ()
        added = still_needed(own, env.wrappers)
        wrappers = (*own, *added) if added else registered.additional_wrappers
        spec = _as_stored(dataclasses.replace(registered, additional_wrappers=wrappers), env)
        return spec, _tried(spec, env)
    if (origin := env.registration) is None:
        raise PeerPLError("it is not registered here")
    # Passed on as the source gave it, and never built: a file must not make us import a module.
    wrappers = tuple(still_needed((), env.wrappers))
    try:
        declared = GymSpec(
            env.name,
            origin.entry_point,
            max_episode_steps=origin.max_episode_steps,
            additional_wrappers=wrappers,
        )
    except gymnasium.error.Error:
        raise PeerPLError("its id is not one that Gymnasium accepts") from None
    return _as_stored(declared, env), None
