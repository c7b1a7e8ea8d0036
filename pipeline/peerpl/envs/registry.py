"""From an environment's name to its EnvSpec, and from an EnvSpec to a simulator."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import get_env_id

from peerpl.envs.atari import STICKY, AtariSimulator, atari_ids, atari_spec
from peerpl.envs.gym import GymSimulator, gym_spec
from peerpl.envs.random_mdp import register
from peerpl.envs.simulator import Simulator
from peerpl.envs.spaces import DictSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import NotInstalledError, PeerPLError, did_you_mean
from peerpl.runtime.progress import warn


def _full_id(name: str) -> str:
    """The id that `name` stands for. Without a version, that is the latest."""
    register()
    if name in atari_ids():
        return atari_ids()[name].id
    if (legacy := re.fullmatch(r"(\w+)-v[04]", name)) and legacy[1] in atari_ids():
        raise PeerPLError(
            f"{name} skips a random number of frames; use {legacy[1]} (the paper's) or ALE/{legacy[1]}-v5"
        )
    if name in gymnasium.registry:
        return name
    versions = [s for s in gymnasium.registry.values() if get_env_id(s.namespace, s.name, None) == name]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0).id
    raise NotInstalledError(
        f"unknown environment '{name}'{did_you_mean(name, [*gymnasium.registry, *atari_ids()])}. "
        "For your own, name the module that registers it with --import MODULE or PEERPL_IMPORT"
    )


def _full_id_if_known(name: str) -> str:
    try:
        return _full_id(name)
    except PeerPLError:
        return name


def resolve(name: str, kwargs: Mapping[str, Any]) -> EnvSpec:
    """Describe the environment called `name`."""
    env_id = _full_id(name)
    for key, value in kwargs.items():
        if isinstance(value, str) and value.lower() in ("no", "off"):
            warn(f"{key} is the text '{value}', which Python takes as true; write false if that is meant")
    return atari_spec(env_id, kwargs) if env_id in atari_ids() else gym_spec(env_id, kwargs)


def with_sticky(name: str, kwargs: Mapping[str, Any], sticky: bool) -> Mapping[str, Any]:
    if sticky and name not in atari_ids():
        raise PeerPLError(f"sticky actions are an Atari setting, and {name} is not an Atari game")
    return {**kwargs, "repeat_action_probability": STICKY} if sticky else kwargs


def environment_for(
    trained_in: EnvSpec, name: str | None, kwargs: Mapping[str, Any], sticky: bool, what: str = "the policy"
) -> EnvSpec:
    """Where a policy will play: its own environment unless `name` is another, with `kwargs` changed."""
    name = name or trained_in.id
    if name is None:
        raise PeerPLError(f"{what} comes from data with no environment; name one with --env")
    if trained_in.id and _full_id(name) == _full_id_if_known(trained_in.id):
        kwargs = {**trained_in.kwargs, **kwargs}
    spec = resolve(name, with_sticky(name, kwargs, sticky))
    ours, theirs = trained_in.observation_space, spec.observation_space
    if isinstance(ours, DictSpace) and isinstance(theirs, DictSpace):
        # The policy may have learnt from some of the keys, in any order.
        offered = {part.key: part for part in theirs.parts}
        if all(part.key in offered for part in ours.parts):
            chosen = DictSpace(parts=tuple(offered[part.key] for part in ours.parts))
            spec = spec.model_copy(update={"observation_space": chosen})
    trained_in.check_fits(spec, what)
    return spec


def common_environment(
    name: str | None, kwargs: Mapping[str, Any], carried: Sequence[EnvSpec], what: str = "--init or --demos"
) -> EnvSpec:
    """The environment called `name`, or else the first `carried` by the input files. All must fit."""
    if not carried:
        if name is None:
            raise PeerPLError("give --env, or --demos or --init to take the environment from")
        return resolve(name, kwargs)
    env = environment_for(carried[0], name, kwargs, sticky=False, what=what)
    for other in carried[1:]:
        other.check_fits(env, "--demos")
    for one in carried:
        if one.inferred and one.action_space != env.action_space:
            raise PeerPLError(
                f"the data showed only the actions {one.action_space}, and {env.name} has "
                f"{env.action_space}; import it again with --env"
            )
    return env


def make_simulator(spec: EnvSpec, *, render: bool = False) -> Simulator:
    return AtariSimulator(spec.atari, render=render) if spec.atari else GymSimulator(spec, render=render)
